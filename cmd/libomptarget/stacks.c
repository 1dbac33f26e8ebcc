// go:build linux && amd64

// Unwinds the program's stack for ferry check and ferry profile.
#include <dlfcn.h>
#include <unwind.h>

#include "_cgo_export.h"

// libgcc is opened here, so that a program without a tool does not load it.
static __typeof__(_Unwind_Backtrace) *backtrace_with;
static __typeof__(_Unwind_GetIP) *code_of;
static __typeof__(_Unwind_GetCFA) *stack_pointer_of;
static __typeof__(_Unwind_GetGR) *register_of;

static uintptr_t stack_here(void *caller) {
  return ferry_forked ? 0 : ferryStackHere(ferry_enter()->number, (uintptr_t)(&(struct ferry_caller){caller, 0}));
}

void ferry_keep_stacks(void) {
  void *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!libgcc) {
    (void)dlerror();  // each stack will have only its first call
    return;
  }
  code_of = dlsym(libgcc, "_Unwind_GetIP");
  stack_pointer_of = dlsym(libgcc, "_Unwind_GetCFA");
  register_of = dlsym(libgcc, "_Unwind_GetGR");
  backtrace_with = dlsym(libgcc, "_Unwind_Backtrace");
  ferry_marks_calls = true;
  ferry_stack_here = stack_here;
}

struct room {
  struct ferry_frame *next, *end;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  enum { RBP = 6 };
  struct room *room = argument;
  if (room->next == room->end || !code_of(context)) return _URC_END_OF_STACK;
  *room->next++ = (struct ferry_frame){code_of(context), stack_pointer_of(context), register_of(context, RBP)};
  return _URC_NO_REASON;
}

size_t ferry_unwind(struct ferry_frame *frames, size_t room) {
  struct room rest = {frames, frames + room};
  if (backtrace_with) ferry_call_past_go((uintptr_t)add_frame, (uintptr_t)&rest, 0, backtrace_with);
  return rest.next - frames;
}
