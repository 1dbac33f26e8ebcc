// go:build linux && amd64

// Go's code has no tables for C's unwinders, and runs on other stacks. So where C calls Go, a frame saves the
// registers, and where Go calls C again, a frame of the same layout borrows that one's frame pointer. An
// unwinder, by tables or by frame pointers, then steps from the second straight to the caller of the first.
#include "guest.h"

bool ferry_marks_calls;
// The frame pointer of the thread's innermost marked call into Go, or null.
__attribute__((visibility("hidden"))) FERRY_THREAD_LOCAL void *ferry_mark;

bool ferry_is_in_sight(void) { return ferry_mark; }

typedef void crossing(void (*function)(void *), void *arguments, int size, size_t context);
crossing __real_crosscall2, ferry_cross_with_mark;

__attribute__((noinline)) static void enter_in_sight(void (*function)(void *), void *arguments, int size,
                                                     size_t context) {
  ferry_order_with_go();
  ferry_cross_with_mark(function, arguments, size, context);
  ferry_order_with_go();
}

// The linker sends every call of an exported Go function here.
void __wrap_crosscall2(void (*function)(void *), void *arguments, int size, size_t context) {
  (ferry_marks_calls ? enter_in_sight : __real_crosscall2)(function, arguments, size, context);
}

__asm__(
    "  .macro begin_function name\n"
    "  .globl \\name\n"
    "  .hidden \\name\n"
    "  .type \\name, @function\n"
    "\\name:\n"
    "  .cfi_startproc\n"
    "  .endm\n"

    "  .macro open_frame\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  .cfi_offset %rbp, -16\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  .set .Lsaved, -16\n"
    "  .irp register, rbx, r12, r13, r14, r15\n"
    "  push %\\register\n"
    "  .set .Lsaved, .Lsaved - 8\n"
    "  .cfi_offset %\\register, .Lsaved\n"
    "  .endr\n"
    "  mov ferry_mark@gottpoff(%rip), %rbx\n"
    "  .endm\n"

    "  .macro close_frame name\n"
    "  mov -8(%rbp), %rbx\n"
    "  leave\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  .irp register, rbp, rbx, r12, r13, r14, r15\n"
    "  .cfi_restore %\\register\n"
    "  .endr\n"
    "  ret\n"
    "  .cfi_endproc\n"
    "  .size \\name, .-\\name\n"
    "  .endm\n"

    "  .text\n"
    "  begin_function ferry_cross_with_mark\n"
    "  open_frame\n"
    "  push %fs:(%rbx)\n"
    "  mov %rbp, %fs:(%rbx)\n"
    "  call __real_crosscall2\n"
    "  pop %fs:(%rbx)\n"
    "  close_frame ferry_cross_with_mark\n"

    "  begin_function ferry_call_past_go\n"
    "  open_frame\n"
    "  push %rbp\n"
    "  mov %fs:(%rbx), %rax\n"
    "  test %rax, %rax\n"
    "  cmovnz %rax, %rbp\n"
    "  call *%rcx\n"
    "  pop %rbp\n"
    "  close_frame ferry_call_past_go\n");
