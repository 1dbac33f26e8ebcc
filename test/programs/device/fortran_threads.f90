! Rule: a Fortran kernel's loops are shared among teams and threads, each iteration runs
! once, and the queries answer for the device.
! env: OMP_NUM_THREADS=3
! env: KMP_TEAMS_THREAD_LIMIT=8
! llvm22: fails
program fortran_threads
  use omp_lib
  implicit none
  integer, parameter :: n = 1001
  integer :: who(n), runs(n), i
  integer(8) :: k, total

  runs = 0
  !$omp target parallel do map(tofrom: who, runs)
  do i = 1, n
    who(i) = omp_get_thread_num()
    runs(i) = runs(i) + 1
  end do
  if (maxval(who) /= 2) error stop "the loop did not run on three threads"

  total = 0
  !$omp target teams distribute parallel do num_teams(2) reduction(+: total) map(tofrom: who, runs, total)
  do k = 1, n
    who(k) = omp_get_team_num()
    runs(k) = runs(k) + 1
    total = total + k
  end do
  if (maxval(who) /= 1) error stop "the loop did not run on two teams"
  if (total /= n * (n + 1) / 2) error stop "the reduction over teams is wrong"

  total = 0
  !$omp target teams distribute reduction(+: total) map(tofrom: runs, total)
  do i = 1, n
    runs(i) = runs(i) + 1
    total = total + 2
  end do
  if (any(runs /= 3) .or. total /= 2 * n) error stop "an iteration did not run once"

  !$omp parallel num_threads(2)
  call ask_the_device()
  !$omp end parallel
contains
  recursive subroutine ask_the_device()
    integer :: device
    logical :: on_host
    !$omp target device(2) map(from: device, on_host)
    device = omp_get_device_num() + 100 * omp_get_level()
    on_host = omp_is_initial_device()
    !$omp end target
    if (device /= 2 .or. on_host) error stop "the queries answer for the host"
  end subroutine
end program
