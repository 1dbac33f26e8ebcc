// Has an allocator and a copy of environ of its own, as programs that link jemalloc do. glibc's free rejects its blocks.
#include <omp.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

extern char **environ;
static _Alignas(4096) char arena[256 << 20];
static atomic_size_t used = 4096;

void *aligned_alloc(size_t align, size_t size) {
  size_t at = (atomic_fetch_add(&used, (size + align + 31) & ~(size_t)15) + 16 + align - 1) & -align;
  if (at + size > sizeof arena) return NULL;
  ((size_t *)(arena + at))[-2] = size;
  return arena + at;
}

void *malloc(size_t size) { return aligned_alloc(16, size); }
void *calloc(size_t count, size_t size) { return aligned_alloc(16, count * size); }
void free(void *block) {}

void *realloc(void *old, size_t size) {
  void *block = malloc(size);
  size_t had = old ? ((size_t *)old)[-2] : 0;
  return block && had ? memcpy(block, old, had < size ? had : size) : block;
}

int main(void) {
  char *block = omp_target_alloc(1 << 20, 0);
  int x = environ != NULL;
#pragma omp target map(tofrom: x)
  x++;
  return x != 2 || block < arena || block >= arena + sizeof arena;
}
