! Rule: Fortran target regions, combined loop constructs and reductions run on a device
! over an allocatable array, and the host copy changes only when it is copied back.
! llvm22: fails
program fortran_regions
  implicit none
  integer, parameter :: n = 10000
  integer, allocatable :: a(:)
  integer :: i, total

  allocate(a(n))
  a = 1
  total = 0
  !$omp target enter data map(to: a)
  !$omp target teams distribute parallel do
  do i = 1, n
    a(i) = a(i) + i
  end do
  if (any(a /= 1)) error stop "the region wrote to host storage"
  !$omp target parallel do reduction(+: total) map(tofrom: total)
  do i = 1, n
    total = total + a(i)
  end do
  !$omp target exit data map(from: a)
  if (a(n) /= n + 1) error stop "the array was not copied back"
  if (total /= n + n * (n + 1) / 2) error stop "the reduction is wrong"
end program
