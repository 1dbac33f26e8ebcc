! Maps each kind of variable. Each has a size of its own, by which a log tells them apart.
module store
  implicit none
  real(8), allocatable :: shared(:)
  real(8) :: table(7)
  !$omp declare target(table)
  type grid
    real(8), allocatable :: u(:), v(:)
  end type
  type boxed
    real(8), allocatable :: w(:)
  end type
  !$omp declare mapper(boxed :: b) map(b, b%w)
contains
  subroutine explicit(assumed)
    real(8) :: assumed(:)
    !$omp target enter data map(to: assumed)
    !$omp target update from(assumed)
    !$omp target exit data map(delete: assumed)
  end subroutine

  subroutine implicit(n, shaped, assumed)
    integer :: n
    real(8) :: shaped(n), assumed(:)
    !$omp target
    shaped(1) = assumed(1) + shared(1)
    !$omp end target
  end subroutine
end module

program names
  use store
  implicit none
  type(grid) :: g, whole
  type(boxed) :: box
  real(8), allocatable :: plain(:), first(:), second(:), third(:)
  real(8), pointer :: pointed(:)
  real(8) :: static(109)
  allocate(g%u(101), g%v(102), plain(103), pointed(208), shared(105), first(106), second(107), third(108), whole%u(110), box%w(111))
  !$omp target enter data map(to: g%u, g%v, plain, pointed(1:208/2), box)
  !$omp target update to(table)
  call explicit(first)
  call implicit(107, second, third)
  !$omp target
  static(1) = whole%u(1)
  !$omp end target
  if (command_argument_count() == 2) call extend(pointed)
  !$omp target exit data map(from: g%u, g%v, plain, pointed(1:208/2), box)
  if (command_argument_count() > 0) then
    !$omp target map(present, to: plain)
    plain(1) = 0
    !$omp end target
  end if
contains
  subroutine extend(pointed)
    real(8), pointer :: pointed(:)
    !$omp target enter data map(to: pointed)
  end subroutine
end program
