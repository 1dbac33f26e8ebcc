// go:build linux && amd64

// Registration of device images, and the device count that follows from it.
//
// Go hears of them only at the first use of a device. Until then they wait in a list, and the program may fork.
#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "_cgo_export.h"
#include "libomp.h"

// Kernels ask for the count too, so it is kept where no call into Go is needed.
atomic_int ferry_device_count;
atomic_bool ferry_exit_unwatched, ferry_has_registered;
static atomic_bool exiting, reports_exit;

// The start of what a file registers, which is the same in every version.
struct descriptor {
  int32_t image_count;
  const struct image {
    const char *begin, *end;
    const void *entries[2];
  } *images;
};

struct registration {
  const struct descriptor *descriptor;
  bool has_cuda_language;
  int policy;
  int64_t requirements;  // if not 0, all that there is
  struct registration *next;
};

// Whoever needs the dynamic loader's lock too takes that first. A tool may call back while this one is held.
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct registration *waiting;

static void unlock_in_child(void) { lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, unlock_in_child); }

static void pass_to_go(const struct registration *r) {
  ferry_enter();
  if (r->requirements) {
    ferry_check(ferryRequire(r->requirements));
    return;
  }
  ferry_announce_tool();
  ferry_check(ferryRegister((uintptr_t)r->descriptor, r->has_cuda_language, r->policy));
  ferry_device_count = (int)ferryDeviceCount();
  reports_exit = ferryWatchesExit();
}

static void pass_waiting(uintptr_t unused) {
  pthread_mutex_lock(&lock);
  for (struct registration *r; (r = waiting); free(r)) waiting = r->next, pass_to_go(r);
  ferry_has_registered = true;
  pthread_mutex_unlock(&lock);
}

// This opens drivers' libraries, and a thread that is in dlopen may be waiting for it, in a constructor.
void ferry_register_waiting(void) { ferry_with_loader_lock(pass_waiting, 0); }

static void submit(struct registration registration) {
  pthread_mutex_lock(&lock);
  bool waits = !ferry_has_registered;
  if (waits) {
    struct registration **end = &waiting;
    while (*end) end = &(*end)->next;
    *end = memcpy(ferry_allocate(sizeof registration), &registration, sizeof registration);
  }
  pthread_mutex_unlock(&lock);
  if (!waits) pass_to_go(&registration);
}

// Reports whether Go had not heard of the file.
static bool withdraw(const void *descriptor) {
  pthread_mutex_lock(&lock);
  struct registration **link = &waiting;
  while (*link && (*link)->descriptor != descriptor) link = &(*link)->next;
  struct registration *found = *link;
  if (found) *link = found->next;
  pthread_mutex_unlock(&lock);
  free(found);
  return found;
}

// Registration and unregistration bound the runtime's life, so nothing is left to end.
void __tgt_rtl_deinit(void) {}

void __tgt_register_lib(void *descriptor) {
  if (ferry_forked) return;
  __tgt_rtl_init();
  submit((struct registration){.descriptor = descriptor,
                               .has_cuda_language = ferry_rebind_imports(descriptor),
                               .policy = __kmpc_get_target_offload()});
  ferry_exit_unwatched = true;
}

void __tgt_register_requires(int64_t flags) {
  if (!ferry_forked && flags) submit((struct registration){.requirements = flags});
}

static void note_exit(void) { exiting = true; }

// The caller of __tgt_register_lib goes on to queue the unregistration with atexit.
// A handler that the next directive queues runs before that, but not at dlclose.
void ferry_watch_exit(void) {
  if (atomic_exchange(&ferry_exit_unwatched, false) && atexit(note_exit)) ferry_die("out of host memory");
}

// These two want a report even of a program that has used no device.
static bool owes_report(void) { return ferry_is_set("_FERRY_CHECK_DIR") || ferry_is_set("_FERRY_PROFILE_DIR"); }

// At exit the images stay: other threads may be running them, and this one may be
// in a signal handler that has interrupted Go.
void __tgt_unregister_lib(void *descriptor) {
  if (ferry_forked || (!ferry_has_registered && !owes_report() && withdraw(descriptor))) return;
  if (exiting && !reports_exit) return;
  ferry_enter();
  ferryUnregister((uintptr_t)descriptor, exiting);
}

static bool is_for_the_host(const struct image *image) {
  Elf64_Ehdr header;
  if (!image->begin || image->end - image->begin < (ptrdiff_t)sizeof header) return false;
  memcpy(&header, image->begin, sizeof header);
  return !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_X86_64;
}

enum { UNKNOWN = -1 };

// Programs often ask for the count before they fork. It is known without Go if all the code is for
// host devices, and no setting has a say.
static int foreseen_count(void) {
  enum { DISABLED = 0, USUAL_HOST_DEVICES = 4 };
  int count = 0;
  for (const struct registration *r = waiting; r; r = r->next) {
    if (r->requirements || r->policy == DISABLED) continue;
    if (!r->descriptor || r->descriptor->image_count != 1 || !is_for_the_host(r->descriptor->images)) return UNKNOWN;
    count = USUAL_HOST_DEVICES;
  }
  bool is_set = count && (ferry_is_set("FERRY_HOST_DEVICES") || ferry_is_set("FERRY_DRIVER") ||
                          ferry_is_set("LIBOMPTARGET_RECORD"));
  return is_set ? UNKNOWN : count;
}

int ferry_count_devices(void) {
  if (ferry_has_registered || ferry_self) return ferry_device_count;
  pthread_mutex_lock(&lock);
  int count = ferry_has_registered ? ferry_device_count : foreseen_count();
  pthread_mutex_unlock(&lock);
  if (count != UNKNOWN) return count;
  ferry_enter();
  return ferry_device_count;
}

int __tgt_get_num_devices(void) {
  if (!ferry_is_seen_by_libomp) ferry_is_seen_by_libomp = true;
  return ferry_count_devices();
}

int omp_get_num_devices(void) { return ferry_count_devices(); }
int omp_get_initial_device(void) { return ferry_count_devices(); }
int omp_get_device_num(void) { return ferry_count_devices(); }
