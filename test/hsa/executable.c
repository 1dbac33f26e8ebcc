// Executables, from real code objects, and the launches of their kernels.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "simulator.h"

enum { MAX_WORDS = 512 };

struct reader {
  const char *bytes;
  size_t size;
};

struct symbol {
  char *name;
  bool kernel;
  void *address;  // of a variable, or of a kernel's twin
  uint32_t size;
  struct {
    uint32_t group, private, arguments;
  } segments;  // their sizes, with which a kernel's descriptor starts
  struct symbol *next;
};

struct executable {
  struct symbol *symbols;
};

hsa_status_t hsa_code_object_reader_create_from_memory(const void *bytes, size_t size,
                                                       hsa_code_object_reader_t *reader) {
  ENTER();
  struct reader *r = malloc(sizeof *r);
  *r = (struct reader){bytes, size};
  return reader->handle = (uintptr_t)r, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  ENTER();
  return free(record(reader.handle)), HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t profile, hsa_default_float_rounding_mode_t rounding,
                                       const char *options, hsa_executable_t *executable) {
  ENTER();
  return executable->handle = (uintptr_t)calloc(1, sizeof(struct executable)), HSA_STATUS_SUCCESS;
}

// Each code object loads a copy, so that it has variables of its own.
static void *load_twin(void) {
  const char *folder = getenv("SIMULATOR_TWINS");
  if (!folder) return NULL;
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/any.so", folder);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  int copy = memfd_create("twin", MFD_CLOEXEC);  // it stays open, so that no two twins have the same path
  sendfile(copy, file, NULL, INT32_MAX);
  close(file);
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
  void *twin = dlopen(path, RTLD_NOW);
  if (!twin) complain(dlerror(), "a twin loads");
  return twin;
}

// A kernel goes by its descriptor, an object named KERNEL.kd.
static void add_symbol(struct executable *e, void *twin, const char *name, const char *contents, size_t size) {
  const char *suffix = strrchr(name, '.');
  bool kernel = suffix && strcmp(suffix, ".kd") == 0;
  struct symbol *s = malloc(sizeof *s);
  *s = (struct symbol){
      .name = kernel ? strndup(name, suffix - name) : strdup(name), .kernel = kernel, .size = size, .next = e->symbols};
  e->symbols = s;
  s->address = twin ? dlsym(twin, s->name) : NULL;
  if (kernel) {
    memcpy(&s->segments, contents, sizeof s->segments);
    return;
  }
  if (!s->address) s->address = calloc(1, size);
  add_block(s->address, size, VARIABLE);
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char *options,
                                                   hsa_loaded_code_object_t *loaded) {
  ENTER();
  const struct reader *r = record(reader.handle);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)r->bytes;
  REQUIRE(r->size >= sizeof *header && header->e_machine == EM_AMDGPU, INVALID_CODE_OBJECT);
  const struct gpu *gpu = &gpus[agent.handle - FIRST_GPU];
  bool built_for_this_gpu = memmem(r->bytes, r->size, gpu->isa, strcspn(gpu->isa, ":"));  // its metadata names the ISA
  REQUIRE(built_for_this_gpu, INCOMPATIBLE_ARGUMENTS);
  log_line("load %s on GPU %td\n", gpu->processor, gpu - gpus);

  void *twin = load_twin();
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(r->bytes + header->e_shoff);
  for (const Elf64_Shdr *t = sections; t < sections + header->e_shnum; t++)
    for (size_t at = 0; t->sh_type == SHT_DYNSYM && at < t->sh_size; at += sizeof(Elf64_Sym)) {
      const Elf64_Sym *s = (const Elf64_Sym *)(r->bytes + t->sh_offset + at);
      if (ELF64_ST_TYPE(s->st_info) != STT_OBJECT || s->st_shndx >= header->e_shnum) continue;
      const Elf64_Shdr *home = &sections[s->st_shndx];
      add_symbol(record(executable.handle), twin, r->bytes + sections[t->sh_link].sh_offset + s->st_name,
                 r->bytes + home->sh_offset + (s->st_value - home->sh_addr), s->st_size);
    }
  if (loaded) loaded->handle = executable.handle;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *options) {
  ENTER();
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_validate(hsa_executable_t executable, uint32_t *result) {
  ENTER();
  return *result = 0, HSA_STATUS_SUCCESS;
}

// The records and the twin stay, but no copy may reach the variables.
hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  ENTER();
  const struct executable *e = record(executable.handle);
  for (const struct symbol *s = e->symbols; s; s = s->next) remove_block(s->address, VARIABLE);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char *name, const hsa_agent_t *agent,
                                               hsa_executable_symbol_t *symbol) {
  ENTER();
  const struct executable *e = record(executable.handle);
  for (const struct symbol *s = e->symbols; s; s = s->next)
    if (strncmp(name, s->name, strlen(s->name)) == 0 && strcmp(name + strlen(s->name), s->kernel ? ".kd" : "") == 0)
      return symbol->handle = (uintptr_t)s, HSA_STATUS_SUCCESS;
  return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute,
                                            void *value) {
  ENTER();
  const struct symbol *s = record(symbol.handle);
  switch (attribute) {
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_TYPE, hsa_symbol_kind_t,
           s->kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, uint64_t, (uintptr_t)s->address);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, uint32_t, s->size);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, uint64_t, symbol.handle);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, uint32_t, s->segments.arguments);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, uint32_t, s->segments.group);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, uint32_t, s->segments.private);
    ANSWER(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, bool, false);
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

// The hidden arguments follow the explicit ones, so the twin gets them too and never looks.
void launch(const hsa_kernel_dispatch_packet_t *packet) {
  typedef uint64_t word;
  struct {
    word first[6];
    struct rest {
      word words[MAX_WORDS];
    } rest;  // passed by value, these land where the arguments after the sixth do
  } a = {0};
  const struct symbol *s = record(packet->kernel_object);
  size_t size = s->segments.arguments;
  log_line("launch %s\n", s->name);
  INSIST(size <= sizeof a && (size == 0 || in_live_block(packet->kernarg_address, size)));
  if (size > 0) memcpy(&a, packet->kernarg_address, size);
  void (*twin)(word, word, word, word, word, word, struct rest) = s->address;
  if (twin) twin(a.first[0], a.first[1], a.first[2], a.first[3], a.first[4], a.first[5], a.rest);
}
