// Rule: the entry points of older compilers map data and launch kernels, which take no
// leading argument.
// flags: -O0
// since-clang: 21 it reads the table of entries
// until-clang: 22 it calls a kernel that takes its arguments one by one
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

#define MAPS int32_t, void **, void **, int64_t *, int64_t *
void __tgt_target_data_begin(int64_t, MAPS), __tgt_target_data_update(int64_t, MAPS);
void __tgt_target_data_end_nowait(int64_t, MAPS, int32_t, void *, int32_t, void *);
int __tgt_target_teams(int64_t, void *, MAPS, int32_t, int32_t);

struct entry { uint64_t reserved, kind; void *address; char *name; uint64_t size, data, aux; };
extern struct entry __start_llvm_offload_entries[];

int main(void) {
  int x = 1, *p = &x;
  if (x == 0) {
#pragma omp target is_device_ptr(p)
    *p += 10;
  }
  void *items[] = {&x};
  int64_t size[] = {sizeof x}, to[] = {1}, from[] = {2};
  __tgt_target_data_begin(-1, 1, items, items, size, to);
  // The kernel above does take a leading argument, so a literal stands in for it.
  void *args[] = {NULL, &x};
  CHECK(!__tgt_target_teams(-1, __start_llvm_offload_entries[0].address, 2, args, args, (int64_t[]){8, sizeof x},
                            (int64_t[]){0x120, 0x23}, 1, 0), "the launch fell back");
  CHECK(x == 1, "the kernel wrote to host storage");
  __tgt_target_data_update(-1, 1, items, items, size, from);
  CHECK(x == 11, "the update did not copy");
  __tgt_target_data_end_nowait(-1, 1, items, items, size, from, 0, NULL, 0, NULL);
  CHECK(!omp_target_is_present(&x, 0), "still mapped");
  return 0;
}
