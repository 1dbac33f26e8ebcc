// go:build linux && amd64

// Interop objects, which hand a device's native context and a stream to the program.
#include <stdatomic.h>

#include "_cgo_export.h"
#include "libomp.h"

// The values of omp_interop_property_t and omp_interop_rc_t.
enum { TARGETSYNC = -9, CONTEXT, DEVICE, PLATFORM, DEVICE_NUM, VENDOR_NAME, VENDOR, RUNTIME_NAME, RUNTIME };
enum { OTHER = -6, TYPE_STR, TYPE_PTR, TYPE_INT, OUT_OF_RANGE, EMPTY, SUCCESS, NO_VALUE };

struct callback {
  void (*call)(void *object, void *data), *data;
  struct callback *next;
};

struct interop {
  struct ferry_interop native;
  _Atomic(struct callback *) callbacks;  // newest first
  struct interop *next_implicit;
};

struct context {
  uint32_t version, flags;
  int32_t gtid;
};

enum { IMPLICIT = 1 };

struct dependences {
  int32_t count, noalias_count;
  void *list, *noalias;
};

// The objects that the runtime owns on the thread's behalf, for a dispatch construct.
static _Thread_local struct interop *implicit;

static void wait_for(void *ident, const struct context *context, const struct dependences *d) {
  if (!d || d->count + d->noalias_count <= 0) return;
  ferry_await_streamed(d->count, d->list);
  __kmpc_omp_wait_deps(ident, context->gtid, d->count, d->list, d->noalias_count, d->noalias);
}

static void call_back(struct interop *object, struct callback *newest) {
  struct callback *oldest = NULL, *next;
  for (struct callback *c = newest; c; c = next) next = c->next, c->next = oldest, oldest = c;
  for (struct callback *c = oldest; c; c = next) {
    next = c->next;
    c->call(object, c->data);
    free(c);
  }
}

// Every object has a stream if its device has streams, whichever kind is asked for.
struct interop *__tgt_interop_get(void *ident, int32_t kind, int64_t device, int32_t preferences, void *preferred,
                                  const struct context *context, const struct dependences *dependences) {
  wait_for(ident, context, dependences);
  if (device == -1) device = omp_get_default_device();
  for (struct interop *object = implicit; object && context->flags & IMPLICIT; object = object->next_implicit)
    if (object->native.device == device) return object;

  struct ferry_interop native = {.device = device};
  ferry_enter();
  if (ferry_check(ferryOpenInterop(&native)) != FERRY_OK) return NULL;
  struct interop *object = calloc(1, sizeof *object);
  if (!object) ferry_die("out of host memory");
  object->native = native;
  if (context->flags & IMPLICIT) object->next_implicit = implicit, implicit = object;
  return object;
}

int __tgt_interop_use60(void *ident, struct interop *object, const struct context *context,
                        const struct dependences *dependences) {
  wait_for(ident, context, dependences);
  if (!object) return -1;
  ferry_enter();
  ferry_check(ferrySyncInterop(object->native.handle));
  call_back(object, atomic_exchange(&object->callbacks, NULL));
  return 0;
}

int __tgt_interop_release(void *ident, struct interop *object, const struct context *context,
                          const struct dependences *dependences) {
  if (__tgt_interop_use60(ident, object, context, dependences)) return -1;
  if (context->flags & IMPLICIT) return 0;
  ferry_check(ferryCloseInterop(object->native.handle));
  free(object);
  return 0;
}

// libomp 22 calls this at every taskwait and barrier.
void __tgt_target_sync(void *ident, int gtid, void *task, void *event) {
  for (struct interop *object = implicit; object; object = object->next_implicit)
    __tgt_interop_use60(ident, object, NULL, NULL);
}

int ompx_interop_add_completion_callback(struct interop *object, void (*call)(void *, void *), void *data) {
  struct callback *callback = object && call ? malloc(sizeof *callback) : NULL;
  if (!callback) return OTHER;
  *callback = (struct callback){call, data, object->callbacks};
  while (!atomic_compare_exchange_weak(&object->callbacks, &callback->next, callback)) continue;
  return SUCCESS;
}

#define CONSTRUCT int32_t device, int32_t count, void *list, int32_t nowait
#define CONSTRUCT_ARGUMENTS \
  &(struct context){.gtid = gtid}, &(struct dependences) { .count = count, .list = list }

void __tgt_interop_init(void *ident, int32_t gtid, struct interop **object, int32_t kind, CONSTRUCT) {
  *object = __tgt_interop_get(ident, kind, device, 0, NULL, CONSTRUCT_ARGUMENTS);
}

void __tgt_interop_use(void *ident, int32_t gtid, struct interop **object, CONSTRUCT) {
  __tgt_interop_use60(ident, *object, CONSTRUCT_ARGUMENTS);
}

void __tgt_interop_destroy(void *ident, int32_t gtid, struct interop **object, CONSTRUCT) {
  __tgt_interop_release(ident, *object, CONSTRUCT_ARGUMENTS);
  *object = NULL;
}

static const struct property {
  const char *name, *type_name;
  int type;
} properties[] = {
    [-RUNTIME] = {"fr_id", "omp_interop_fr_t", TYPE_INT},
    [-RUNTIME_NAME] = {"fr_name", "const char *", TYPE_STR},
    [-VENDOR] = {"vendor", "int", TYPE_INT},
    [-VENDOR_NAME] = {"vendor_name", "const char *", TYPE_STR},
    [-DEVICE_NUM] = {"device_num", "int", TYPE_INT},
    [-PLATFORM] = {"platform", "void *", TYPE_PTR},
    [-DEVICE] = {"device", "void *", TYPE_PTR},
    [-CONTEXT] = {"device_context", "void *", TYPE_PTR},
    [-TARGETSYNC] = {"targetsync", "void *", TYPE_PTR},
};

static bool is_property(int property) { return property >= TARGETSYNC && property <= RUNTIME; }

// These are in the order of their numbers in OpenMP's additional definitions.
static const char *const runtimes[] = {"none", "cuda", "cuda_driver", "opencl", "sycl", "hip", "level_zero", "hsa"};
static const char *const vendors[] = {"unknown", "amd",   "arm",  "bsc", "fujitsu", "gnu", "hpe",
                                      "ibm",     "intel", "llvm", "nec", "nvidia",  "ti"};
#define NAME_IN(NAMES, NUMBER) \
  (intptr_t)((uint64_t)(NUMBER) < sizeof(NAMES) / sizeof *(NAMES) ? (NAMES)[NUMBER] : "unknown")

static intptr_t value_of(const struct ferry_interop *native, int property) {
  switch (property) {
    case RUNTIME:
      return native->runtime;
    case RUNTIME_NAME:
      return NAME_IN(runtimes, native->runtime);
    case VENDOR:
      return native->vendor;
    case VENDOR_NAME:
      return NAME_IN(vendors, native->vendor);
    case DEVICE_NUM:
      return native->device;
    case PLATFORM:
      return (intptr_t)native->platform;
    case DEVICE:
      return (intptr_t)native->native_device;
    case CONTEXT:
      return (intptr_t)native->context;
    case TARGETSYNC:
      return (intptr_t)native->stream;
    default:
      return 0;
  }
}

static intptr_t get(const struct interop *object, int property, int type, int *code) {
  int outcome = SUCCESS;
  if (!object)
    outcome = EMPTY;
  else if (!is_property(property))
    outcome = OUT_OF_RANGE;
  else if (properties[-property].type != type)
    outcome = properties[-property].type;
  else if (type == TYPE_PTR && (!object->native.runtime || (property == PLATFORM && !object->native.platform)))
    outcome = NO_VALUE;
  if (code) *code = outcome;
  return outcome == SUCCESS ? value_of(&object->native, property) : 0;
}

intptr_t omp_get_interop_int(const void *object, int property, int *code) {
  return get(object, property, TYPE_INT, code);
}

void *omp_get_interop_ptr(const void *object, int property, int *code) {
  return (void *)get(object, property, TYPE_PTR, code);
}

const char *omp_get_interop_str(const void *object, int property, int *code) {
  return (const char *)get(object, property, TYPE_STR, code);
}

const char *omp_get_interop_name(const void *object, int property) {
  return is_property(property) ? properties[-property].name : NULL;
}

const char *omp_get_interop_type_desc(const void *object, int property) {
  return object && is_property(property) ? properties[-property].type_name : NULL;
}

const char *omp_get_interop_rc_desc(const void *object, int code) {
  static const char *const meanings[] = {"another error",
                                         "the property is a string",
                                         "the property is a pointer",
                                         "the property is an integer",
                                         "no such property",
                                         "the object is omp_interop_none",
                                         "success",
                                         "the property has no value"};
  return code >= OTHER && code <= NO_VALUE ? meanings[code - OTHER] : NULL;
}

// libomp forwards the routine above to this misspelt name.
const char *omp_get_interop_rec_desc(const void *object, int code) { return omp_get_interop_rc_desc(object, code); }

IN_LIBOMP_TOO(omp_get_interop_int);
IN_LIBOMP_TOO(omp_get_interop_ptr);
IN_LIBOMP_TOO(omp_get_interop_str);
IN_LIBOMP_TOO(omp_get_interop_name);
IN_LIBOMP_TOO(omp_get_interop_type_desc);
IN_LIBOMP_TOO(omp_get_interop_rc_desc);
