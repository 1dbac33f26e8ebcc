// A kernel in the CUDA language, for clang's -foffload-via-llvm.
extern "C" void *llvm_omp_target_alloc_device(size_t size, int device);
extern "C" int omp_target_memcpy(void *, const void *, size_t, size_t, size_t, int, int);

__global__ void scale(long *data, long factor) { *data *= factor; }

int main() {
  long value = 42, *data = (long *)llvm_omp_target_alloc_device(sizeof value, 0);
  if (omp_target_memcpy(data, &value, sizeof value, 0, 0, 0, 1)) return 1;
  scale<<<3, 32>>>(data, 7);
}
