! Rule: the allocatable and pointer components of a derived type are mapped with their
! bounds, and the host's descriptors are intact afterwards.
! llvm22: fails
program fortran_derived_types
  implicit none
  type :: mesh
    integer :: steps
    real(8), allocatable :: field(:, :)
    integer, pointer :: marks(:)
  end type
  type(mesh) :: m
  integer, target :: marks(20)
  integer :: i, j
  real(8) :: peak

  allocate(m%field(-2:5, 3))
  m%field = 1
  m%steps = 4
  marks = 0
  m%marks => marks(6:15)
  peak = 0
  !$omp target teams distribute parallel do collapse(2) reduction(max: peak) map(tofrom: m%steps, m%field, peak)
  do j = 1, 3
    do i = -2, 5
      m%field(i, j) = m%field(i, j) + i * j * m%steps
      peak = max(peak, m%field(i, j))
    end do
  end do
  !$omp target map(tofrom: m%marks)
  m%marks(size(m%marks)) = 7
  !$omp end target
  if (m%field(-2, 3) /= -23 .or. peak /= 61) error stop "the allocatable component is wrong"
  if (marks(15) /= 7 .or. .not. associated(m%marks, marks(6:15))) error stop "the pointer component is wrong"
  deallocate(m%field)
end program
