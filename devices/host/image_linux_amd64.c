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

bool ferry_library_holds(const char *name, uintptr_t address, const char *symbol) {
  void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD), *holder = NULL;
  if (!library) {
    (void)dlerror();
    return false;
  }
  if (symbol) address = ferry_find_symbol(library, symbol);
  Dl_info info;
  bool holds = dladdr1((void *)address, &info, &holder, RTLD_DL_LINKMAP) && holder == record_of(library);
  dlclose(library);
  return holds;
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
