// go:build linux && amd64

// The entry points that only LLVM's own library can serve. Go finds its function, and translates the arguments.
#include <string.h>

#include "_cgo_export.h"

// Their parameters differ between versions of LLVM, but each is passed as one or two integers. Words
// beyond the real ones are whatever the caller's stack holds.
struct on_stack {
  uint64_t words[14];
};

#define WORDS uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, struct on_stack rest

static int forward(const char *name, WORDS) {
  uint64_t words[6 + sizeof rest / sizeof(uint64_t)] = {a, b, c, d, e, f};
  memcpy(words + 6, &rest, sizeof rest);
  ferry_enter();
  GoUintptr function = ferryForward((char *)name, (GoUint64 *)words);
  return function ? (int)ferry_call_words(function, words, sizeof words / sizeof *words) : -1;
}

int __tgt_activate_record_replay(WORDS) { return forward(__func__, a, b, c, d, e, f, rest); }
int __tgt_target_kernel_replay(WORDS) { return forward(__func__, a, b, c, d, e, f, rest); }
int llvmLaunchKernel(WORDS) { return forward(__func__, a, b, c, d, e, f, rest); }

// The callback serves the calls that GPU code makes to the host.
void __tgt_register_rpc_callback(unsigned (*callback)(void *port, unsigned lanes)) {
  ferry_enter();
  ferryServeRPC((uintptr_t)callback);
}

struct dim3 {
  unsigned x, y, z;
};

// What stands between <<< and >>>, on its way to the compiler's stub for the kernel.
static _Thread_local struct configuration {
  struct dim3 grid, block;
  size_t shared_bytes;
  void *stream;
} pushed;

unsigned __llvmPushCallConfiguration(struct dim3 grid, struct dim3 block, size_t shared_bytes, void *stream) {
  pushed = (struct configuration){grid, block, shared_bytes, stream};
  return 0;
}

unsigned __llvmPopCallConfiguration(struct dim3 *grid, struct dim3 *block, size_t *shared_bytes, void **stream) {
  *grid = pushed.grid, *block = pushed.block, *shared_bytes = pushed.shared_bytes, *stream = pushed.stream;
  return 0;
}
