// go:build linux && amd64

// Tells which words point into the host's storage.
#include "parts.h"

struct ferry_storage ferry_storage_at(uintptr_t address, bool may_be_freed) {
  uintptr_t top = ferry_stack_above(address), end = ferry_statics_above(address);
  if (top) return (struct ferry_storage){FERRY_ON_STACK, address, top};
  return end ? (struct ferry_storage){FERRY_STATIC, address, end} : ferry_block_at(address, may_be_freed);
}

size_t ferry_find_pointers(uintptr_t begin, uintptr_t end, uintptr_t lowest_block, uintptr_t highest_block,
                           uint64_t *offsets, size_t room) {
  enum { LOWEST = 1 << 16, ADDRESS_BITS = 47 };
  size_t count = 0;
  for (uintptr_t at = (begin + 7) & -8UL; at + 8 <= end && count < room; at += 8) {
    uintptr_t word = *(const uintptr_t *)at;
    if (word >> ADDRESS_BITS || word < LOWEST) continue;
    if ((lowest_block <= word && word < highest_block) || ferry_storage_at(word, false).owner)
      offsets[count++] = at - begin;
  }
  return count;
}
