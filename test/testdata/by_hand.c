// usage: by_hand SONAME IMAGE WRAPPER ENTRY LAUNCH [TEAM_BYTES FALLBACK]
// Does by hand what a compiler's code does, in the layouts that have the given versions, and prints
// what its kernel saw. An ENTRY of 0 is the short layout. by_hand_kernel.c is the other side.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TO = 0x1, FROM = 0x2, PARAM = 0x20, LITERAL = 0x100, VIRTUAL_TABLE = 0x20, WORDS = 8 };
static const int64_t strided = 1L << 44;

static void *library;
#define CALL(NAME, ...) ((__typeof__(NAME) *)dlsym(library, #NAME))(__VA_ARGS__)

typedef void data_directive(void *, int64_t, int32_t, void **, void **, int64_t *, int64_t *, void **, void **);
data_directive __tgt_target_data_begin_mapper, __tgt_target_data_update_mapper, __tgt_target_data_end_mapper;
void __tgt_register_lib(void *);
int __tgt_target_kernel(void *, int64_t, int32_t, int32_t, void *, void *), omp_target_is_present(const void *, int);
size_t omp_get_gprivate_limit(int, int);

// The wrapper's header, its entry and a string, and then the image.
static uint64_t wrapped[1 << 16] = {[2] = 32, [7] = 96};
static uint64_t table[4 * 7], *table_end = table;
static char region;
static long variable, virtual_table[3];

static void add_entry(int version, void *address, const char *name, uint64_t size, uint64_t flags) {
  uint64_t where = (uintptr_t)address, what = (uintptr_t)name;
  uint64_t brief[] = {where, what, size, flags}, versioned[] = {0, version | 1 << 16 | flags << 32, where, what, size, 0, 0};
  size_t bytes = version ? sizeof versioned : sizeof brief;
  table_end = (uint64_t *)memcpy(table_end, version ? versioned : brief, bytes) + bytes / 8;
}

static void register_image(const char *path, uint64_t wrapper, int entry) {
  char *image = (char *)wrapped + wrapped[7];
  wrapped[0] = wrapper << 32 | 0xad10ff10;
  wrapped[8] = fread(image, 1, sizeof wrapped - wrapped[7], fopen(path, "rb"));
  add_entry(entry, &region, "kernel", 0, 0);
  add_entry(entry, &variable, "variable", sizeof variable, 0);
  add_entry(entry, virtual_table, "table_address", sizeof virtual_table, VIRTUAL_TABLE);
  add_entry(entry, &region, "kernel", 0, 0);  // four long entries are also seven short ones
  static void *images[4], *descriptor[4];
  memcpy(images, (void *[]){image, image + wrapped[8], table, table_end}, sizeof images);
  memcpy(descriptor, (void *[]){(void *)1, images, table, table_end}, sizeof descriptor);
  CALL(__tgt_register_lib, descriptor);
}

static void launch(uint32_t version, uint32_t team_bytes, uint64_t fallback) {
  long seen[WORDS] = {0};
  void *items[] = {seen, (void *)1, (void *)2, (void *)3, (void *)4, (void *)5, (void *)6, NULL};
  int64_t sizes[8] = {sizeof seen}, types[8] = {TO | FROM | PARAM};
  for (int i = 1; i < 8; i++) types[i] = LITERAL | PARAM;
  struct {
    uint32_t version, count;
    void *bases, *begins, *sizes, *types, *names, *mappers;
    uint64_t trips, flags;
    uint32_t teams[3], threads[3], team_bytes;
  } args = {version, version < 4 ? 7 : 8, items, items, sizes, types, .flags = fallback << 2, .team_bytes = team_bytes};
  if (CALL(__tgt_target_kernel, NULL, 0, 3, 32, &region, &args)) abort();
  printf("digits %ld, variable %ld, environment %ld: buffer %ld, team bytes %ld, fallback %ld, its memory %ld\n", seen[0],
         seen[1], seen[2], seen[3], seen[4], seen[5], seen[6]);
}

// Fetches grid[1:2][1:2:2] of 4 rows of 4, whose elements have the given size.
static void update(uint64_t element, int in_bytes) {
  char grid[16 * element];
  uint64_t row = 4 * element, in_elements[] = {1, 2, row, 1, 2, 2 * element, 0, 1, element};
  uint64_t bytes[] = {row, 2, row, element, 2, 2 * element, 0, element, 1};
  void *base[] = {memset(grid, '#', sizeof grid)}, *records[] = {in_bytes ? bytes : in_elements};
  CALL(__tgt_target_data_begin_mapper, NULL, 0, 1, base, base, (int64_t[]){sizeof grid}, (int64_t[]){TO}, NULL, NULL);
  memset(grid, '.', sizeof grid);
  CALL(__tgt_target_data_update_mapper, NULL, 0, 1, base, records, (int64_t[]){3}, (int64_t[]){FROM | strided}, NULL, NULL);
  CALL(__tgt_target_data_end_mapper, NULL, 0, 1, base, base, (int64_t[]){sizeof grid}, (int64_t[]){0}, NULL, NULL);
  for (int i = 0; i < 16; i++) putchar(grid[i * element + element - 1]);
  putchar('\n');
}

int main(int argc, char **argv) {
  if (!(library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL))) return 1;
  register_image(argv[2], atoi(argv[3]), atoi(argv[4]));
  launch(atoi(argv[5]), argc > 6 ? atoi(argv[6]) : 0, argc > 7 ? atoi(argv[7]) : 0);
  update(1, atoi(argv[3]) > 1);
  update(8, atoi(argv[3]) > 1);
  printf("table mapped %d, team memory limit %zu\n", CALL(omp_target_is_present, virtual_table, 0),
         CALL(omp_get_gprivate_limit, 0, 0));
}
