// go:build linux && amd64

#include "loaded.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

static int find_file(struct dl_phdr_info *info, size_t size, void *data) {
  struct ferry_file *found = data, file = {.begin = UINTPTR_MAX, .path = info->dlpi_name};
  bool is_sealed = false;  // the loader has made it read-only after relocating it
  for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
    uintptr_t begin = info->dlpi_addr + part->p_vaddr, end = begin + part->p_memsz;
    bool holds = begin <= found->segment && found->segment < end;
    is_sealed |= holds && part->p_type == PT_GNU_RELRO;
    if (part->p_type != PT_LOAD) continue;
    if (begin < file.begin) file.begin = begin;
    if (end > file.end) file.end = end;
    if (holds && part->p_flags & PF_R) file.segment = begin, file.is_writable = part->p_flags & PF_W;
  }
  file.is_writable &= !is_sealed;
  if (file.segment) *found = file;
  return file.segment != 0;
}

struct ferry_file ferry_file_at(uintptr_t address) {
  struct ferry_file found = {address, address, address, false, ""};
  dl_iterate_phdr(find_file, &found);
  return found;
}

static void store(const void **slot, const void *code) {
  if (*slot == code) return;
  bool is_writable = ferry_file_at((uintptr_t)slot).is_writable;
  size_t size = getpagesize();
  void *page = (void *)((uintptr_t)slot & -size);
  if (!is_writable && mprotect(page, size, PROT_READ | PROT_WRITE)) return;
  *slot = code;
  if (!is_writable) mprotect(page, size, PROT_READ);
}

void ferry_rebind(const void *address_in_file, ferry_binder *binder, void *data) {
  Dl_info info;
  struct link_map *file;
  if (dladdr1(address_in_file, &info, (void **)&file, RTLD_DL_LINKMAP)) ferry_rebind_file(file, binder, data);
}

void ferry_rebind_file(const struct link_map *file, ferry_binder *binder, void *data) {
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
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      const void *own = symbol->st_shndx == SHN_UNDEF ? NULL : (void *)(file->l_addr + symbol->st_value);
      const void *code = binder(names + symbol->st_name, own, data);
      if (code) store((const void **)(file->l_addr + relocations[i].r_offset), code);
    }
  }
}
