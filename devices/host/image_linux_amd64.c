// go:build cgo

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include "image.h"

void *ferry_open_image(const char *path, char *problem, size_t capacity) {
  void *image = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!image) (void)snprintf(problem, capacity, "%s", dlerror());
  return image;
}

uintptr_t ferry_find_symbol(void *image, const char *name) {
  void *address = dlsym(image, name);
  if (!address) (void)dlerror();  // the program's next dlerror must not report ours
  return (uintptr_t)address;
}

int ferry_close_image(void *image) { return dlclose(image); }

static struct link_map *record_of(void *library) {
  struct link_map *record = NULL;
  (void)dlinfo(library, RTLD_DI_LINKMAP, (void *)&record);  // it fails only for a bad handle
  return record;
}

uintptr_t ferry_image_base(void *image) { return record_of(image)->l_addr; }

void *ferry_library_named(const char *name) {
  void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) {
    (void)dlerror();
    return NULL;
  }
  void *record = record_of(library);
  dlclose(library);
  return record;
}

void *ferry_library_at(uintptr_t address) {
  Dl_info info;
  void *record = NULL;
  return dladdr1((void *)address, &info, &record, RTLD_DL_LINKMAP) ? record : NULL;
}

uintptr_t ferry_find_in_library(void *library, const char *name) {
  void *handle = dlopen(((struct link_map *)library)->l_name, RTLD_LAZY | RTLD_NOLOAD);
  uintptr_t address = handle ? ferry_find_symbol(handle, name) : 0;
  if (handle) dlclose(handle);
  return address;
}

// C cannot make a call with a number of arguments that is known only at run
// time. The first six words go in registers, and the rest
// on the stack, which is 16-byte aligned at the call.
__asm__(
    "  .text\n"
    "  .globl ferry_call_words\n"
    "  .hidden ferry_call_words\n"
    "  .type ferry_call_words, @function\n"
    "ferry_call_words:\n"
    "  .cfi_startproc\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  .cfi_offset %rbp, -16\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  mov %rdi, %r11\n"
    // Push the words, last first, above padding that makes them six or an even number.
    "  mov $6, %eax\n"
    "  cmp %rax, %rdx\n"
    "  cmova %rdx, %rax\n"
    "  inc %rax\n"
    "  and $-2, %rax\n"
    "  sub %rdx, %rax\n"
    "  shl $3, %rax\n"
    "  sub %rax, %rsp\n"
    "  test %rdx, %rdx\n"
    "  jz 2f\n"
    "1:push -8(%rsi,%rdx,8)\n"
    "  dec %rdx\n"
    "  jnz 1b\n"
    "2:pop %rdi\n"
    "  pop %rsi\n"
    "  pop %rdx\n"
    "  pop %rcx\n"
    "  pop %r8\n"
    "  pop %r9\n"
    "  call *%r11\n"
    "  leave\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  ret\n"
    "  .cfi_endproc\n"
    "  .size ferry_call_words, .-ferry_call_words\n");
