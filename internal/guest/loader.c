// go:build linux && amd64

// glibc has no call that takes the dynamic loader's lock, but dlsym holds it while it runs
// the resolver of an indirect function.
#include <dlfcn.h>

#include "guest.h"

static FERRY_THREAD_LOCAL struct errand {
  void (*work)(uintptr_t);
  uintptr_t argument;
} next;

static void nothing(void) {}

static void (*run_errand(void))(void) {
  struct errand errand = next;
  next.work = NULL;
  if (errand.work) errand.work(errand.argument);
  return nothing;
}

void __tgt_ferry_loader_lock(void) __attribute__((ifunc("run_errand")));

void ferry_with_loader_lock(void (*work)(uintptr_t), uintptr_t argument) {
  next = (struct errand){work, argument};
  if (!dlsym(RTLD_DEFAULT, "__tgt_ferry_loader_lock")) ferry_die("the dynamic loader cannot find ferry's own symbols");
}
