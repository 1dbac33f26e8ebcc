// Rule: an absurd count of list items is refused before any of them is read.
// expect-abort: the limit is 32768
#include <stdint.h>

void __tgt_target_data_begin_mapper(void *, int64_t, int32_t, void *, void *, void *, void *, void *, void *);

int main(void) {
#pragma omp target
  ;
  __tgt_target_data_begin_mapper(0, 0, INT32_MAX, 0, 0, 0, 0, 0, 0);
}
