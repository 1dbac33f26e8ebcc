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

bool ferry_finish_clone(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  size_t stub = ((uintptr_t)registers[REG_RIP] - (uintptr_t)ferry_clone_stubs) / STUB_SIZE;
  if (stub >= STUBS && registers[REG_RIP] != (greg_t)ferry_vfork_end) return false;
  registers[REG_RIP] = (greg_t)(stub < STUBS ? stubs[stub].next : ferry_after_vfork);
  if (registers[REG_RAX] || stub >= STUBS) return ferry_resume(), true;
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
      ferry_suspend();
      r[REG_RIP] = (greg_t)stub_for(r[REG_RIP], child_of(number, args));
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
