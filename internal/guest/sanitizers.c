// go:build linux && amd64

// What the sanitizers and valgrind need to be told. They see nothing that Go does, or misread it.
#include <stdlib.h>
#include <string.h>

#include "guest.h"

__attribute__((weak)) void __asan_poison_memory_region(const void *begin, size_t size);
__attribute__((weak)) void __lsan_register_root_region(const void *begin, size_t size);
__attribute__((weak)) void __tsan_acquire(void *place), __tsan_release(void *place), __tsan_init(void);

enum { IS_RUNNING = 0x1001, REGISTER_STACK = 0x1501, FORBID = 'M' << 24 | 'C' << 16 };

// Valgrind recognises these instructions. Anywhere else they do nothing, and the answer is 0.
static uintptr_t ask_valgrind(uintptr_t request, uintptr_t first, uintptr_t second) {
  uintptr_t words[6] = {request, first, second}, answer = 0;
  __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                   : "+d"(answer)
                   : "a"(words)
                   : "cc", "memory");
  return answer;
}

bool ferry_is_sanitized;

bool ferry_has_compiled_sanitizer(void) { return __lsan_register_root_region || __tsan_init; }

__attribute__((constructor(101))) static void find_sanitizer(void) {
  // Of valgrind's tools, only memcheck answers this. Its profilers should see ferry as it is.
  ferry_is_sanitized = ferry_has_compiled_sanitizer() || ask_valgrind(FORBID, 0, 0);
  ferry_marks_calls = ferry_is_sanitized;
}

bool ferry_is_under_valgrind(void) { return ask_valgrind(IS_RUNNING, 0, 0); }

bool ferry_races_are_watched(void) { return __tsan_init; }

// Go keeps pointers to C's blocks there, and stacks, to which valgrind would take a switch for an overflow.
void ferry_announce_go_memory(void *begin, size_t size) {
  if (__lsan_register_root_region) __lsan_register_root_region(begin, size);
  ask_valgrind(REGISTER_STACK, (uintptr_t)begin, (uintptr_t)begin + size - 1);
}

// ThreadSanitizer is told that all work in Go is ordered, as it would see of a runtime with one lock.
void ferry_order_with_go(void) {
  static char lock;
  if (__tsan_init) __tsan_acquire(&lock), __tsan_release(&lock);
}

static uintptr_t call_in_sight(void *function, uintptr_t a, uintptr_t b, uintptr_t c) {
  ferry_order_with_go();
  uintptr_t result = ferry_call_past_go(a, b, c, function);
  ferry_order_with_go();
  return result;
}

uintptr_t ferry_watched_alloc(size_t size, size_t align) {
  uintptr_t block = 0;
  return (int)call_in_sight(posix_memalign, (uintptr_t)&block, align, size) ? 0 : block;
}

void ferry_watched_free(uintptr_t block) { call_in_sight(free, block, 0, 0); }
void ferry_watched_copy(uintptr_t to, uintptr_t from, size_t size) { call_in_sight(memmove, to, from, size); }
void ferry_watched_fill(uintptr_t to, int value, size_t size) { call_in_sight(memset, to, value, size); }

void ferry_forbid(uintptr_t begin, size_t size) {
  if (__asan_poison_memory_region) __asan_poison_memory_region((void *)begin, size);
  ask_valgrind(FORBID, begin, size);
}
