// Modules, from real cubins and PTX, and the launches of their kernels.
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "simulator.h"

struct CUmod_st {
  CUcontext context;
  bool unloaded;
  const char *ptx, *cubin;
  const Elf64_Shdr *sections, *symbols;
  CUdeviceptr *addresses;  // by symbol
  void *twin;
};

struct CUfunc_st {
  CUmodule module;
  const char *name;
  int params, sizes[MAX_WORDS];
  int static_shared;
  atomic_int max_shared;  // dynamic
};

static const Elf64_Sym *symbol(CUmodule m, size_t i) {
  return (const Elf64_Sym *)(m->cubin + m->symbols->sh_offset) + i;
}

// Returns the symbol's index, or 0.
static size_t find_symbol(CUmodule m, const char *name, int type) {
  for (size_t i = 1; m->cubin && i < m->symbols->sh_size / sizeof(Elf64_Sym); i++)
    if (ELF64_ST_TYPE(symbol(m, i)->st_info) == type &&
        !strcmp(name, m->cubin + m->sections[m->symbols->sh_link].sh_offset + symbol(m, i)->st_name))
      return i;
  return 0;
}

// Returns the section whose name is the two parts, or NULL.
static const Elf64_Shdr *find_section(CUmodule m, const char *prefix, const char *suffix) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)m->cubin;
  for (const Elf64_Shdr *t = m->sections; t < m->sections + header->e_shnum; t++) {
    const char *name = m->cubin + m->sections[header->e_shstrndx].sh_offset + t->sh_name;
    if (!strncmp(name, prefix, strlen(prefix)) && !strcmp(name + strlen(prefix), suffix)) return t;
  }
  return NULL;
}

// An attribute has a format, a number, and a value or the length of one. Returns the one after it.
enum { SIZED = 4 };
static const uint16_t *next_attribute(const uint16_t *r) { return r + 2 + ((*r & 0xff) == SIZED ? r[1] / 2 : 0); }

// From version 8 of the ELF ABI, the flags are laid out anew, and CUDA 13 marks an "a" target with an attribute.
static int architecture(CUmodule m, bool *exact) {
  enum { WIDE_ABI = 8, BYTE = 2, ACCELERATOR_TARGET = 9 };
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)m->cubin;
  bool wide = header->e_ident[EI_ABIVERSION] >= WIDE_ABI;
  *exact = header->e_flags & (wide ? 0x8 : 0x800);
  const Elf64_Shdr *t = find_section(m, ".nv.compat", "");
  const uint16_t *first = t ? (const uint16_t *)(m->cubin + t->sh_offset) : NULL;
  for (const uint16_t *r = first; t && r < first + t->sh_size / 2; r = next_attribute(r))
    *exact |= *r == (ACCELERATOR_TARGET << 8 | BYTE) && r[1];
  return (int)(header->e_flags >> (wide ? 8 : 0) & 0xff);
}

// A relocated word gets the index of the symbol that it refers to.
static void place_variable(CUmodule m, size_t index) {
  const Elf64_Sym *s = symbol(m, index);
  char *bytes = device_bytes(m->context, m->addresses[index] = allocate(m->context, s->st_size), s->st_size);
  const Elf64_Shdr *home = &m->sections[s->st_shndx];
  if (home->sh_type == SHT_NOBITS)
    memset(bytes, 0, s->st_size);
  else
    memcpy(bytes, m->cubin + home->sh_offset + s->st_value, s->st_size);
  for (const Elf64_Shdr *t = m->sections; t < m->sections + ((const Elf64_Ehdr *)m->cubin)->e_shnum; t++)
    for (size_t at = 0; (t->sh_type == SHT_REL || t->sh_type == SHT_RELA) && at < t->sh_size; at += t->sh_entsize) {
      const Elf64_Rel *r = (const Elf64_Rel *)(m->cubin + t->sh_offset + at);
      if (t->sh_info == s->st_shndx && r->r_offset >= s->st_value && r->r_offset + 8 <= s->st_value + s->st_size)
        memcpy(bytes + r->r_offset - s->st_value, &(uint64_t){ELF64_R_SYM(r->r_info)}, 8);
    }
}

// Each module loads a copy, so that it has variables of its own.
static void *load_twin(void) {
  char path[PATH_MAX];
  int file = -1;
  for (int i = 0; i < 2 && file < 0 && getenv("SIMULATOR_TWINS"); i++) {
    snprintf(path, sizeof path, "%s/%s.so", getenv("SIMULATOR_TWINS"), i ? "any" : program_invocation_short_name);
    file = open(path, O_RDONLY);
  }
  if (file < 0) return NULL;
  int copy = memfd_create("twin", MFD_CLOEXEC);
  sendfile(copy, file, NULL, INT32_MAX);
  close(file);
  snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
  void *twin = dlopen(path, RTLD_NOW);
  if (!twin) refuse(CUDA_SUCCESS, dlerror(), "a twin loads");
  return twin;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned n, CUjit_option *options, void **values) {
  ENTER_CONTEXT();
  const Elf64_Ehdr *header = image;
  struct CUmod_st m = {.context = current};
  if (!strncmp(image, ELFMAG, SELFMAG)) {
    if (header->e_machine != EM_CUDA) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    m.cubin = memcpy(malloc(size), image, size);
    m.symbols = m.sections = (const Elf64_Shdr *)(m.cubin + header->e_shoff);
    bool exact;
    int sm = architecture(&m, &exact);
    if (sm / 10 != current->sm / 10 || sm > current->sm || (exact && sm != current->sm))
      return free((void *)m.cubin), CUDA_ERROR_NO_BINARY_FOR_GPU;
    while (m.symbols->sh_type != SHT_SYMTAB) m.symbols++;
    m.addresses = calloc(m.symbols->sh_size / sizeof(Elf64_Sym), sizeof *m.addresses);
    if (log_file) fprintf(log_file, "load sm_%d on GPU %d\n", sm, (int)(current - gpus));
  } else if (strstr(image, ".version")) {
    m.ptx = strdup(image);
  } else {
    if (n == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      snprintf(values[0], (size_t)values[1], "line 1; fatal   : Missing .version directive\n");
    return CUDA_ERROR_INVALID_PTX;
  }
  m.twin = load_twin();
  return *module = memcpy(malloc(sizeof m), &m, sizeof m), CUDA_SUCCESS;
}

#define ENTER_MODULE(M) \
  ENTER_CONTEXT();      \
  REQUIRE((M) && !(M)->unloaded && (M)->context == current, INVALID_HANDLE)

CUresult cuModuleUnload(CUmodule m) {
  ENTER_MODULE(m);
  for (size_t i = 0; m->cubin && i < m->symbols->sh_size / sizeof(Elf64_Sym); i++)
    if (m->addresses[i]) release(m->addresses[i]);
  return m->unloaded = true, CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule m, const char *name) {
  ENTER_MODULE(m);
  size_t i = find_symbol(m, name, STT_OBJECT);
  if (!i) return CUDA_ERROR_NOT_FOUND;
  if (!m->addresses[i] && m->twin && (m->addresses[i] = (CUdeviceptr)dlsym(m->twin, name)))
    adopt(current, (void *)m->addresses[i], symbol(m, i)->st_size);
  if (!m->addresses[i]) place_variable(m, i);
  if (address) *address = m->addresses[i];
  if (size) *size = symbol(m, i)->st_size;
  return CUDA_SUCCESS;
}

// A kernel's section of attributes has a record for each parameter.
static void read_params(CUfunction f, size_t index) {
  enum { NV_INFO = SHT_LOPROC, PARAM = 0x17 };
  CUmodule m = f->module;
  for (const Elf64_Shdr *t = m->sections; t < m->sections + ((const Elf64_Ehdr *)m->cubin)->e_shnum; t++) {
    if (t->sh_type != NV_INFO || t->sh_info != symbol(m, index)->st_shndx) continue;
    const uint16_t *r = (const uint16_t *)(m->cubin + t->sh_offset);
    for (const uint16_t *end = r + t->sh_size / 2; r < end; r = next_attribute(r))
      if (*r == (PARAM << 8 | SIZED)) f->sizes[r[4]] = r[7] >> 2, f->params++;
  }
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule m, const char *name) {
  ENTER_MODULE(m);
  struct CUfunc_st f = {.module = m, .name = strdup(name)};
  char entry[256];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  const char *at = m->ptx ? strstr(m->ptx, entry) : NULL;
  size_t index = find_symbol(m, name, STT_FUNC);
  if (!at && !index) return CUDA_ERROR_NOT_FOUND;
  if (index) read_params(&f, index);
  const Elf64_Shdr *shared = index ? find_section(m, ".nv.shared.", name) : NULL;
  f.static_shared = shared ? (int)shared->sh_size : 0;
  f.max_shared = BLOCK_SHARED - f.static_shared;
  for (const char *end = at ? strchr(at, ')') : NULL; at && (at = strstr(at + 1, ".param .")) && at < end;)
    f.sizes[f.params++] = (int)strtol(at + strlen(".param .u"), NULL, 10) / 8;
  return *function = memcpy(malloc(sizeof f), &f, sizeof f), CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f) {
  ENTER_MODULE(f->module);
  if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return *value = f->static_shared, CUDA_SUCCESS;
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, INVALID_VALUE);
  return *value = 896, CUDA_SUCCESS;  // registers keep most kernels below the device's limit
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
  ENTER_MODULE(f->module);
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
  if (value > MAX_BLOCK_SHARED - f->static_shared) return CUDA_ERROR_INVALID_VALUE;
  return f->max_shared = value, CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction f, size_t index, size_t *offset, size_t *size) {
  ENTER_MODULE(f->module);
  if (index >= (size_t)f->params) return CUDA_ERROR_INVALID_VALUE;
  return *offset = 8 * index, *size = f->sizes[index], CUDA_SUCCESS;
}

struct launch {
  struct work work;
  CUfunction function;
  unsigned shape[7];
  uint64_t first[6];
  struct rest {
    uint64_t words[MAX_WORDS];
  } rest;  // passed by value, these land where the arguments after the sixth do
};

static const uint64_t *words_at(CUcontext context, uint64_t address, size_t n) {
  return (const uint64_t *)device_bytes(context, address, 8 * n);
}

static const uint64_t *variable(CUmodule m, const char *name) {
  size_t i = find_symbol(m, name, STT_OBJECT);
  return i ? words_at(m->context, m->addresses[i], 1) : NULL;
}

// Addresses differ between runtimes, so a pointer is logged as the word that it points at.
static void log_word(CUcontext context, uint64_t word) {
  const uint64_t *pointee = words_at(context, word, 1);
  fprintf(log_file, pointee ? " ->%lx" : " %lx", pointee ? *pointee : word);
}

static void log_environments(const struct launch *l) {
  CUmodule m = l->function->module;
  const uint64_t *e = variable(m, "__omp_rtl_device_environment"), *leading = words_at(m->context, l->first[0], 2);
  if (leading)
    fprintf(log_file, "  counters %lx, buffer %s\n", leading[0],
            words_at(m->context, leading[1], 1024) ? "on the device" : "missing");
  if (e) fprintf(log_file, "  environment %lx %lx %lu %lu %lu\n", e[0], e[1], e[2], e[4], e[5]);
  const uint64_t *table = e ? words_at(m->context, e[3], 2 * e[4]) : NULL;
  for (size_t i = 0; table && i < e[4]; i++)
    fprintf(log_file, "  indirect +%lx %lx\n", table[2 * i] - table[0], table[2 * i + 1]);
  for (int kind = 0; kind < 2 && l->function->params == 0; kind++) {
    const uint64_t *begin = variable(m, kind ? "__fini_array_start" : "__init_array_start");
    const uint64_t *end = variable(m, kind ? "__fini_array_end" : "__init_array_end");
    if (!begin || !end || !strstr(l->function->name, kind ? "fini" : "init")) continue;
    for (uint64_t at = *begin; at < *end; at += 8) log_word(m->context, at);
    fprintf(log_file, " are called\n");
  }
}

static void run_launch(struct work *work) {
  const struct launch *l = (struct launch *)work;
  CUfunction f = l->function;
  const unsigned *s = l->shape;
  const uint64_t *a = l->first;
  if (log_file) {
    flockfile(log_file);
    fprintf(log_file, "launch %s %u,%u,%u x %u,%u,%u + %u:", f->name, s[0], s[1], s[2], s[3], s[4], s[5], s[6]);
    for (int i = 0; i < f->params; i++) log_word(work->context, i < 6 ? a[i] : l->rest.words[i - 6]);
    fprintf(log_file, "\n");
    log_environments(l);
    funlockfile(log_file);
  }
  if (!strcmp(f->name, "fault")) work->context->fault = (CUresult)atoi(setting("SIMULATOR_FAULT", "700"));
  typedef uint64_t w;
  void (*twin)(w, w, w, w, w, w, struct rest) = f->module->twin ? dlsym(f->module->twin, f->name) : NULL;
  if (!twin) return;
  expose_memory(true);
  twin(a[0], a[1], a[2], a[3], a[4], a[5], l->rest);
  expose_memory(false);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **params, void **extra) {
  ENTER_MODULE(f->module);
  if (!gx || gx > INT32_MAX || !gy || gy > 65535 || !gz || gz > 65535) return CUDA_ERROR_INVALID_VALUE;
  if (!bx || !by || !bz || (uint64_t)bx * by * bz > 896 || shared > (unsigned)f->max_shared)
    return CUDA_ERROR_INVALID_VALUE;
  REQUIRE(f->params == 0 || !params != !extra, INVALID_VALUE);
  struct launch *l = malloc(sizeof *l);
  *l = (struct launch){.work.run = run_launch, .function = f, .shape = {gx, gy, gz, bx, by, bz, shared}};
  for (int i = 0; i < f->params; i++)  // LLVM packs the words in the first extra
    memcpy(i < 6 ? &l->first[i] : &l->rest.words[i - 6], params ? params[i] : (uint64_t *)extra[1] + i, f->sizes[i]);
  return enqueue(stream, &l->work, __func__);
}
