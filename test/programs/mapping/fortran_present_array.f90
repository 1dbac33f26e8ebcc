! Rule: present asks for an assumed-shape array's elements, and not for the descriptor that each call makes anew.
program present_array
  implicit none
  real :: a(4)
  a = 1
  !$omp target enter data map(to: a)
  call double(a)
  !$omp target exit data map(from: a)
  if (any(a /= [2, 1, 1, 1])) error stop 'the kernel missed the array'
contains
  subroutine double(x)
    real :: x(:)
    !$omp target map(present, alloc: x)
    x(1) = 2 * x(1)
    !$omp end target
  end subroutine
end program
