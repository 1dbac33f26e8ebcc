// go:build linux && amd64

// Starts the watcher as the library is loaded, and makes every file in the process call heap.c.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

#include "../../loaded/loaded.h"
#include "parts.h"

bool ferry_is_watching, ferry_knows_heap;
_Atomic bool ferry_is_blinded;
struct range ferry_libc_code, ferry_memmove_code;

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

bool ferry_owns_code(uintptr_t address) { return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_DYNAMIC; }

// glibc has this from 2.35 on. It knows a file only once that is relocated.
struct found_file {
  uint64_t flags;
  void *begin, *end;
  struct link_map *map;
  uint64_t rest[8];
};

static int (*find_file)(const void *address, struct found_file *);

// The static data of the files with directives.
enum { MAX_STATICS = 64 };
static struct range statics[MAX_STATICS];
static _Atomic int static_count;

uintptr_t ferry_statics_above(uintptr_t address) {
  for (int i = 0; i < static_count; i++)
    if (statics[i].begin <= address && address < statics[i].end) return statics[i].end;
  return 0;
}

static const void *bind(const char *name, const void *own, void *has_directives) {
  if (!strncmp(name, "__tgt_", strlen("__tgt_"))) *(bool *)has_directives = true;
  if (!own && (!strcmp(name, "__kmpc_omp_target_task_alloc") || !strcmp(name, "omp_target_memcpy_async")))
    ferry_delays_frees = true;
  return ferry_knows_heap ? ferry_heap_routine(name) : NULL;
}

// dl_iterate_phdr admits one thread at a time.
static int scan_file(struct dl_phdr_info *file, size_t size, void *data) {
  static uint64_t scanned_changes;
  bool *has_begun = data;
  if (!*has_begun) {
    if (scanned_changes == file->dlpi_adds + file->dlpi_subs) return 1;
    scanned_changes = file->dlpi_adds + file->dlpi_subs, *has_begun = true, static_count = 0;
  }
  struct found_file found;
  if (find_file(file->dlpi_phdr, &found)) {
    scanned_changes = 0;
    return 0;
  }
  bool has_directives = !*file->dlpi_name, is_own = found.begin <= (void *)statics && (void *)statics < found.end;
  if (!is_own) ferry_rebind_file(found.map, bind, &has_directives);
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
    uintptr_t begin = file->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_GNU_STACK && part->p_flags & PF_X) ferry_open_protection |= PROT_EXEC;
    if (part->p_type == PT_LOAD && part->p_flags & PF_W && has_directives && static_count < MAX_STATICS)
      statics[static_count] = (struct range){begin, begin + part->p_memsz}, static_count++;
  }
  return 0;
}

void ferry_rescan_files(void) {
  if (ferry_dispatches && find_file) dl_iterate_phdr(scan_file, &(bool){false});
}

// Another allocator calls itself in ways that no import shows.
static bool has_glibcs_heap(void) {
  Dl_info info;
  const ElfW(Sym) *symbol = NULL;
  void *routine = dlsym(RTLD_DEFAULT, "free");
  return routine == dlsym(RTLD_DEFAULT, "__libc_free") ||
         (dladdr1(routine, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol && symbol->st_shndx == SHN_UNDEF);
}

static void find_libc(void) {
  enum { LONGEST = 16 << 10 };
  char *copy = dlsym(RTLD_NEXT, "memmove"), *end = copy + 1;
  struct ferry_file libc = ferry_file_at((uintptr_t)dlsym(RTLD_NEXT, "gnu_get_libc_version"));
  backtrace(&(void *){NULL}, 1);  // the first call loads the unwinder, which a handler must not
  void *unwinder = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_NOLOAD);
  char *(*function_at)(char *) = unwinder ? (char *(*)(char *))dlsym(unwinder, "_Unwind_FindEnclosingFunction") : NULL;
  while (function_at && end < copy + LONGEST && function_at(end + 1) == copy) end++;
  ferry_memmove_code = (struct range){(uintptr_t)copy, (uintptr_t)end};
  ferry_libc_code = (struct range){libc.begin, libc.end};
}

// Threads inherit the dispatch of their system calls, so there must be no other yet.
__attribute__((constructor)) static void start(void) {
  const char *folder = getenv("_FERRY_CHECK_DIR");
  ferry_is_watching = folder && *folder;
  if (!ferry_is_watching) return;
  find_libc();
  if (!__libc_single_threaded || ferry_is_sanitized || ferry_is_under_valgrind() || !ferry_start_dispatch()) return;
  ferry_allocation_unit = PAGE;
  find_file = (int (*)(const void *, struct found_file *))dlsym(RTLD_DEFAULT, "_dl_find_object");
  ferry_knows_heap = find_file && has_glibcs_heap();
  (void)dlerror();
  ferry_rescan_files();
}

struct ferry_storage ferry_code_around(uintptr_t address) {
  struct found_file found;
  if (!find_file || find_file((void *)address, &found)) return (struct ferry_storage){0};
  return (struct ferry_storage){FERRY_STATIC, (uintptr_t)found.begin, (uintptr_t)found.end};
}
