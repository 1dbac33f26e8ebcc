// Replays a kernel as LLVM 22's tool does, on memory of its own.
#include <stddef.h>
#include <stdint.h>

int __tgt_target_kernel_replay(void *ident, int64_t device, void *id, void *memory, int64_t size, void **args, ptrdiff_t *offsets,
                               int32_t count, int32_t teams, int32_t threads, uint64_t trips);

extern struct {
  uint64_t head[2];
  void *address;
} __start_llvm_offload_entries[];

void add(long *sum, long term) {
#pragma omp target is_device_ptr(sum)
  *sum += term;
}

int main(void) {
  long sum = 1, memory = 0;
  void *args[] = {&sum, (void *)4};
  int status = __tgt_target_kernel_replay(NULL, 2, __start_llvm_offload_entries[0].address, &memory, sizeof memory, args,
                                          (ptrdiff_t[]){0, 0}, 2, 1, 1, 0);
  return status || sum != 5;
}
