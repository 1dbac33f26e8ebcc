// go:build linux && amd64

// A system call fails on a closed page, where an instruction would fault. So Linux is asked to turn every call into
// a SIGSYS (syscall user dispatch), whose handler makes it. That also shows the program's threads, signals and unmaps.
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "parts.h"

bool ferry_dispatches;

// A call that makes a thread or a process cannot be made in a handler, whose frame the child would lack. The
// handler returns to a stub instead, which faults after the call, in both the parent and the child.
#define STUBS 16
#define QUOTE(text) #text
#define TEXT(number) QUOTE(number)
enum { STUB_SIZE = 3 };

enum child { NO_CHILD, THREAD, PROCESS };

static struct {
  uintptr_t next;  // the address after the program's call
  enum child child;
} stubs[STUBS];

// The child of vfork must not fault, as it may have no handlers. It has its parent's variables.
FERRY_THREAD_LOCAL uintptr_t ferry_after_vfork;

extern const char ferry_exempt_begin[], ferry_exempt_end[], ferry_clone_stubs[], ferry_vfork_stub[], ferry_vfork_end[];

// Only the calls in here reach the system. Unwinders know a signal's frame by the bytes of its return, and gdb by
// "sigaction" in their name.
__asm__(
    "  .text\n"
    "  .hidden ferry_exempt_begin, ferry_exempt_end, ferry_clone_stubs, ferry_vfork_stub, ferry_vfork_end\n"
    "  .globl ferry_syscall, ferry_sigaction_return\n"
    "  .hidden ferry_syscall, ferry_sigaction_return\n"
    "ferry_exempt_begin:\n"
    "  .type ferry_syscall, @function\n"
    "ferry_syscall:\n"
    "  .cfi_startproc\n"
    "  mov %rdi, %rax\n"
    "  mov %rsi, %rdi\n"
    "  mov %rdx, %rsi\n"
    "  mov %rcx, %rdx\n"
    "  mov %r8, %r10\n"
    "  mov %r9, %r8\n"
    "  mov 8(%rsp), %r9\n"
    "  syscall\n"
    "  ret\n"
    "  .cfi_endproc\n"
    "  .size ferry_syscall, .-ferry_syscall\n"
    "  nop\n"
    "ferry_sigaction_return:\n"
    "  movq $15, %rax\n"
    "  syscall\n"
    "ferry_clone_stubs:\n"
    "  .rept " TEXT(STUBS) "\n"
    "  syscall\n"
    "  hlt\n"
    "  .endr\n"
    "ferry_vfork_stub:\n"
    "  syscall\n"
    "  test %rax, %rax\n"
    "  jnz ferry_vfork_end\n"
    "  mov ferry_after_vfork@gottpoff(%rip), %rcx\n"
    "  jmp *%fs:(%rcx)\n"
    "ferry_vfork_end:\n"
    "  hlt\n"
    "ferry_exempt_end:\n");

static bool set_dispatch(bool is_on) {
  long begin = is_on ? (long)ferry_exempt_begin : 0, size = is_on ? (long)ferry_exempt_end - begin : 0;
  return !ferry_syscall(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, is_on, begin, size, 0, 0);
}

bool ferry_start_dispatch(void) {
  if (!set_dispatch(false)) return false;
  stack_t stack = ferry_prepare_thread();
  ferry_syscall(SYS_sigaltstack, (long)&stack, 0, 0, 0, 0, 0);
  ferry_take_over_signals();
  return ferry_dispatches = set_dispatch(true);
}

static enum child child_of(long number, const long *args) {
  uint64_t flags = number == SYS_fork ? 0 : number == SYS_vfork ? CLONE_VM | CLONE_VFORK : args[0];
  if (number == SYS_clone3) flags = args[0] ? ((const struct clone_args *)args[0])->flags : 0;
  if (flags & (CLONE_VFORK | CLONE_CLEAR_SIGHAND)) return NO_CHILD;
  return !(flags & CLONE_VM) ? PROCESS : flags & CLONE_SETTLS ? THREAD : NO_CHILD;
}

static const char *stub_for(uintptr_t next, enum child child) {
  for (size_t i = 0; child != NO_CHILD && i < STUBS; i++) {
    ferry_lock_pages();
    if (!stubs[i].next) stubs[i].child = child, stubs[i].next = next;
    ferry_unlock_pages();
    if (stubs[i].next == next && stubs[i].child == child) return ferry_clone_stubs + i * STUB_SIZE;
  }
  if (child != NO_CHILD) ferry_die("ferry check follows threads and processes from %d places only", STUBS);
  ferry_after_vfork = next;
  return ferry_vfork_stub;
}

// What the system reads and writes to make a thread: its arguments, and the thread's number.
enum { THREADS_PARTS = 2 };
static FERRY_THREAD_LOCAL struct range held_for_thread[THREADS_PARTS];

static void hold_for_thread(long number, const long *args) {
  enum { SIGNAL_FRAME = 4 * PAGE };
  const struct clone_args *list = (struct clone_args *)args[0];
  uintptr_t id = number == SYS_clone3 ? list->parent_tid : (uintptr_t)args[2];
  uintptr_t stack = number == SYS_clone3 ? list->stack + list->stack_size : (uintptr_t)args[1];
  struct range parts[] = {{args[0], args[0] + sizeof *list}, {id, id + sizeof(int)}};
  ferry_lose_range(stack - SIGNAL_FRAME, stack, false);  // the stub faults there, before there is a signal stack
  for (int i = 0; i < THREADS_PARTS; i++)
    held_for_thread[i] = ferry_hold(parts[i].begin, parts[i].end) ? parts[i] : (struct range){0};
}

// Another process may use any memory before it has the watcher, or without it.
static void begin_clone(long number, const long *args, greg_t *registers) {
  enum child child = child_of(number, args);
  if (child == THREAD)
    hold_for_thread(number, args);
  else
    ferry_suspend();
  registers[REG_RIP] = (greg_t)stub_for(registers[REG_RIP], child);
}

static void end_clone_in_parent(enum child child) {
  if (child != THREAD) ferry_resume();
  for (int i = 0; child == THREAD && i < THREADS_PARTS; i++)
    ferry_release(held_for_thread[i].begin, held_for_thread[i].end);
}

bool ferry_finish_clone(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  size_t stub = ((uintptr_t)registers[REG_RIP] - (uintptr_t)ferry_clone_stubs) / STUB_SIZE;
  if (stub >= STUBS && registers[REG_RIP] != (greg_t)ferry_vfork_end) return false;
  registers[REG_RIP] = (greg_t)(stub < STUBS ? stubs[stub].next : ferry_after_vfork);
  if (registers[REG_RAX] || stub >= STUBS)
    return end_clone_in_parent(stub < STUBS ? stubs[stub].child : NO_CHILD), true;
  if (stubs[stub].child == PROCESS) ferry_reset_pages_in_child();
  context->uc_stack = ferry_prepare_thread();  // the return from the handler sets it
  set_dispatch(true);
  return true;
}

static void note_remapping(long number, const long *args) {
  uintptr_t begin = args[0], end = begin + ((args[1] + PAGE - 1) & -PAGE);
  if (number == SYS_mmap && !(args[3] & MAP_FIXED)) return;
  ferry_lose_range(begin, end, number == SYS_munmap);
  ferry_forget_block(begin);
}

void ferry_dispatch(ucontext_t *context) {
  greg_t *r = context->uc_mcontext.gregs;
  long number = r[REG_RAX], args[] = {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]};
  switch (number) {
    case SYS_rt_sigreturn:
      r[REG_RIP] = (greg_t)ferry_sigaction_return;
      return;
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
      begin_clone(number, args, r);
      return;
    case SYS_rt_sigaction:
      r[REG_RAX] = ferry_set_action(args[0], (void *)args[1], (void *)args[2], args[3]);
      return;
    case SYS_rt_sigprocmask:
      r[REG_RAX] = ferry_set_mask(args, context);
      return;
    case SYS_sigaltstack:
      r[REG_RAX] = ferry_set_signal_stack((stack_t *)args[0], (stack_t *)args[1], context);
      return;
    case SYS_exit:
      ferry_end_thread();
      break;
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      note_remapping(number, args);
      break;
    default:
      break;
  }
  r[REG_RAX] = ferry_call_with_buffers(number, args, context);
}
