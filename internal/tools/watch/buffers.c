// go:build linux && amd64

// Keeps open the memory that a system call uses, and judges what the call reads and writes.
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "parts.h"

enum { ARGUMENTS = 6 };
enum direction { UNJUDGED, IS_READ, IS_FILLED };

static long call(long number, const long *args) {
  return ferry_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

// What is behind a pointer that is not known here shows as a failure, before the call has had any effect.
static long call_until_it_reaches(long number, const long *args) {
  long result = call(number, args);
  if (result != -EFAULT) return result;
  ferry_suspend();
  result = call(number, args);
  ferry_resume();
  return result;
}

// The first few of the buffers have the direction, and the others are small parts of the call.
static long call_holding(long number, const long *args, const struct iovec *buffers, size_t count, size_t judged,
                         enum direction direction, ucontext_t *context) {
  struct {
    uintptr_t begin, end;
    bool is_held;
  } ranges[count + 1];
  for (size_t i = 0; i < count; i++) {
    uintptr_t begin = (uintptr_t)buffers[i].iov_base, end = begin + lower(buffers[i].iov_len, INT_MAX);
    ranges[i].begin = begin, ranges[i].end = end, ranges[i].is_held = ferry_hold(begin, end);
    if (ranges[i].is_held && i < judged && direction == IS_READ) ferry_judge_buffer(begin, end, false, context);
  }
  long result = call_until_it_reaches(number, args);
  size_t filled = direction == IS_FILLED && result > 0 ? result : 0;
  for (size_t i = 0; i < count; i++) {
    size_t part = i < judged ? lower(filled, ranges[i].end - ranges[i].begin) : 0;
    filled -= part;
    if (!ranges[i].is_held) continue;
    ferry_judge_buffer(ranges[i].begin, ranges[i].begin + part, true, context);
    ferry_release(ranges[i].begin, ranges[i].end);
  }
  return result;
}

static long call_with_one(long number, const long *args, long begin, size_t size, enum direction direction,
                          ucontext_t *context) {
  return call_holding(number, args, &(struct iovec){(void *)begin, size}, 1, 1, direction, context);
}

static long call_with_vector(long number, const long *args, const struct iovec *vector, size_t count,
                             const struct msghdr *message, enum direction direction, ucontext_t *context) {
  if (count > IOV_MAX || !vector) count = 0;
  struct iovec buffers[count + 4];
  for (size_t i = 0; i < count; i++) buffers[i] = vector[i];
  buffers[count] = (struct iovec){(void *)vector, count * sizeof *vector};
  if (!message) return call_holding(number, args, buffers, count + 1, count, direction, context);
  buffers[count + 1] = (struct iovec){(void *)message, sizeof *message};
  buffers[count + 2] = (struct iovec){message->msg_name, message->msg_namelen};
  buffers[count + 3] = (struct iovec){message->msg_control, message->msg_controllen};
  return call_holding(number, args, buffers, count + 4, count, direction, context);
}

// Any argument may be a pointer, and the next its length.
static long call_with_guesses(long number, const long *args, size_t judged, enum direction direction,
                              ucontext_t *context) {
  enum { LARGEST_GUESS = 1 << 26 };
  struct iovec buffers[ARGUMENTS + 1] = {{(void *)args[1], judged ? args[2] : 0}};
  for (int i = 0; i < ARGUMENTS; i++) {
    size_t next = i + 1 < ARGUMENTS ? args[i + 1] : 0;
    buffers[i + 1] = (struct iovec){(void *)args[i], next < LARGEST_GUESS ? higher(next, PAGE) : PAGE};
  }
  return call_holding(number, args, buffers, ARGUMENTS + 1, judged, direction, context);
}

long ferry_call_with_buffers(long number, const long *args, ucontext_t *context) {
  const struct msghdr *message = (struct msghdr *)args[1];
  long result;
  if (ferry_owns_code(context->uc_mcontext.gregs[REG_RIP]))
    return call_until_it_reaches(number, args);  // Go has memory of its own
  switch (number) {
    case SYS_sched_yield:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_exit:
      return call(number, args);
    case SYS_futex:  // it reads only as it starts. To hold the page for as long as it sleeps would hide that
      result = call(number, args);
      return result == -EFAULT ? call_with_guesses(number, args, 0, UNJUDGED, context) : result;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:  // it may write the time that is left
      return call_with_one(number, args, args[number == SYS_nanosleep ? 1 : 3], sizeof(struct timespec), UNJUDGED,
                           context);
    case SYS_poll:
      return call_with_one(number, args, args[0], args[1] * sizeof(struct pollfd), UNJUDGED, context);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return call_with_one(number, args, args[1], args[2] * sizeof(struct epoll_event), UNJUDGED, context);
    case SYS_read:
    case SYS_pread64:
      return call_with_one(number, args, args[1], args[2], IS_FILLED, context);
    case SYS_write:
    case SYS_pwrite64:
      return call_with_one(number, args, args[1], args[2], IS_READ, context);
    case SYS_recvfrom:
    case SYS_sendto:
      return call_with_guesses(number, args, 1, number == SYS_sendto ? IS_READ : IS_FILLED, context);
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_process_vm_readv:
      return call_with_vector(number, args, (struct iovec *)args[1], args[2], NULL, IS_FILLED, context);
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_process_vm_writev:
      return call_with_vector(number, args, (struct iovec *)args[1], args[2], NULL, IS_READ, context);
    case SYS_recvmsg:
    case SYS_sendmsg:
      if (!message) return call(number, args);
      return call_with_vector(number, args, message->msg_iov, message->msg_iovlen, message,
                              number == SYS_sendmsg ? IS_READ : IS_FILLED, context);
    case SYS_io_setup:  // the system will use the program's memory at any time, so this suspension never ends
    case SYS_io_uring_setup:
      ferry_suspend();
      ferry_is_blinded = true;
      return call(number, args);
    case SYS_recvmmsg:
    case SYS_sendmmsg:
    case SYS_vmsplice:
      ferry_suspend();
      result = call(number, args);
      ferry_resume();
      return result;
    default:
      return call_with_guesses(number, args, 0, UNJUDGED, context);
  }
}
