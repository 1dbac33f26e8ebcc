#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../internal/loaded/loaded.h"
#include "library.h"

static atomic_int device_count;

void ferry_llvm_set_count(int devices) { device_count = devices; }

// The library would take a lock that all threads share to answer this, several times in each call.
static int count_devices(void) { return device_count; }

// The library calls some of its own entry points, for which the dynamic loader finds ferry's. RTLD_DEEPBIND would
// cure that, but would also part it from the program's malloc and environ, and AddressSanitizer refuses it.
static const void *keep_to_itself(const char *name, const void *own, void *data) {
  if (!strcmp(name, "omp_get_num_devices") || !strcmp(name, "omp_get_initial_device")) return count_devices;
  return strncmp(name, "_Z", 2) ? own : NULL;
}

// The library opens libomp by this name to find the program's tool, to which ferry reports already.
static void *open_all_but_libomp(const char *name, int flags) {
  return dlopen(name && !strcmp(name, "libomp.so") ? "/dev/null/libomp.so" : name, flags);
}

static const void *replace_dlopen(const char *name, const void *own, void *replacement) {
  return strcmp(name, "dlopen") ? NULL : replacement;
}

static void start(void *library) {
  const void *itself = dlsym(library, "__tgt_register_lib");
  ferry_rebind(itself, keep_to_itself, NULL);
  void (*init)(void) = (void (*)(void))dlsym(library, "__tgt_rtl_init");
  if (!init) return;  // 18 has started as it was opened

  // Its dlopen is in libLLVM, unless that was linked in.
  const void *opener = dlsym(library, "_ZN4llvm3sys14DynamicLibrary18getAddressOfSymbolEPKc");
  ferry_rebind(opener ? opener : itself, replace_dlopen, (void *)open_all_but_libomp);
  init();
  ferry_rebind(opener ? opener : itself, replace_dlopen, (void *)dlopen);
}

static char *open_and_start(const char *path, void **library) {
  *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!*library) return strdup(dlerror());
  start(*library);
  (void)dlerror();
  return NULL;
}

// ferry writes the timeline that this variable asks for, and the library reads it only as it starts.
char *ferry_llvm_open(const char *path, void **library) {
  static const char profile[] = "LIBOMPTARGET_PROFILE";
  const char *value = getenv(profile);
  char *hidden = value ? strdup(value) : NULL;
  if (hidden) unsetenv(profile);
  char *problem = open_and_start(path, library);
  if (hidden) setenv(profile, hidden, false);
  free(hidden);
  return problem;
}

static atomic_long calls;  // in progress, or negative once the library has ended
static void (*deinit)(void);
static pid_t owner;
static pthread_t ender;

// That runs the destructors of GPU code, and stops the vendor's runtime. It would crash a thread that is inside.
static void end(void) {
  long none = 0;
  ender = pthread_self();
  if (getpid() == owner && atomic_compare_exchange_strong(&calls, &none, LONG_MIN)) deinit();
}

void ferry_llvm_end_at_exit(void *library) {
  deinit = (void (*)(void))dlsym(library, "__tgt_rtl_deinit");
  owner = getpid();
  if (!deinit || atexit(end)) (void)dlerror();  // 18 ends in its own destructor
}

typedef uintptr_t word;

struct call {
  word function, args[9], result;
};

static void make_call(void *argument) {
  struct call *call = argument;
  const word *a = call->args;
  call->result = ((word (*)(word, word, word, word, word, word, word, word, word))call->function)(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
}

struct ferry_llvm_outcome ferry_llvm_call(word call_out, word function, word a, word b, word c, word d, word e, word f,
                                          word g, word h, word i) {
  struct call call = {function, {a, b, c, d, e, f, g, h, i}, 0};
  bool has_ended = calls++ < 0;
  if (has_ended)
    while (!pthread_equal(ender, pthread_self())) pause();  // the process is about to go
  else if (call_out)
    ((void (*)(void (*)(void *), void *))call_out)(make_call, &call);
  else
    make_call(&call);
  calls--;
  return (struct ferry_llvm_outcome){call.result, has_ended};
}
