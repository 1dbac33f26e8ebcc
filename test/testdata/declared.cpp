namespace grid {
#pragma omp begin declare target
int sizes[3];
#pragma omp end declare target
}  // namespace grid

int main() {
#pragma omp target
  grid::sizes[0] = 1;
}
