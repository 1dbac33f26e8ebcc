// go:build linux && amd64

// libomp comes before ferry in a program's link order, so to export one of its routines is not enough.
// Each file with device code has its imports of a few of them changed as it registers.
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libomp.h"
#include "shim.h"

// The header of one version of LLVM may be paired with the libomp of another, as Debian 12 does.
static uintptr_t init_allocator(uintptr_t space, int count, void *traits) {
  return omp_init_allocator(ferry_memory_space(space), count, traits);
}

static const void *replacement_for(const char *name) {
  return strcmp(name, "omp_init_allocator") ? ferry_tasking_routine(name) : (const void *)init_allocator;
}

static void store(const void **slot, const void *code) {
  bool is_writable = ferry_file_at((uintptr_t)slot).is_writable;
  size_t size = getpagesize();
  void *page = (void *)((uintptr_t)slot & -size);
  if (!is_writable && mprotect(page, size, PROT_READ | PROT_WRITE)) return;  // then libomp serves the call
  *slot = code;
  if (!is_writable) mprotect(page, size, PROT_READ);
}

void ferry_rebind_imports(const void *address_in_file) {
  Dl_info info;
  struct link_map *file;
  if (!dladdr1(address_in_file, &info, (void **)&file, RTLD_DL_LINKMAP)) return;
  uintptr_t values[DT_NUM] = {0};
  for (const ElfW(Dyn) *entry = file->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
  // The loader has added the file's base to the addresses, unless their segment is read-only.
  uintptr_t base = values[DT_SYMTAB] < file->l_addr ? file->l_addr : 0;
  const ElfW(Sym) *symbols = (ElfW(Sym) *)(base + values[DT_SYMTAB]);
  const char *names = (char *)(base + values[DT_STRTAB]);

  const int tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
  for (int t = 0; t < 2; t++) {
    const ElfW(Rela) *relocations = (ElfW(Rela) *)(base + values[tables[t][0]]);
    for (size_t i = 0; i < values[tables[t][1]] / sizeof *relocations; i++) {
      const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
      int type = ELF64_R_TYPE(relocations[i].r_info);
      if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) || symbol->st_shndx != SHN_UNDEF) continue;
      const void *code = replacement_for(names + symbol->st_name);
      if (code) store((const void **)(file->l_addr + relocations[i].r_offset), code);
    }
  }
}
