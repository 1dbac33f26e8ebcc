// Reaches one directive by many ways. Each leaves a block of its own size mapped, so that a report tells them apart.
#include <alloca.h>
#include <dlfcn.h>
#include <omp.h>

#include <cstdlib>

#define APART __attribute__((noinline))

static volatile int returns;  // counting them prevents tail calls

namespace pool {
template <typename T>
inline __attribute__((always_inline)) void offer(T *block, int count) {
#pragma omp target enter data map(to : block[ : count])
}

APART void allocate(int count) {
  offer(static_cast<char *>(calloc(count, 1)), count);
  returns = returns + 1;
}
}  // namespace pool

#ifdef LIB
extern "C" void LIB() {
  pool::allocate(sizeof __func__);
  returns = returns + 1;
}
#else
// These two have frames of one size.
APART void left() {
  pool::allocate(1);
  returns = returns + 1;
}

APART void right() {
  pool::allocate(2);
  returns = returns + 1;
}

// Its callee's frame is always at one address, and the block may keep an earlier call's return addresses.
APART void levelled(int count) {
  static char *level = static_cast<char *>(__builtin_frame_address(0)) - 4096;
  void *volatile block = alloca(static_cast<char *>(__builtin_frame_address(0)) - level);
  pool::allocate(count);
  returns = returns + !!block;
}

APART void deep() {
  volatile char room[1024];
  room[0] = 3;
  levelled(room[0]);
  returns = returns + 1;
}

APART void defer(char *block) {
#pragma omp target enter data map(to : block[ : 5]) nowait
  returns = returns + 1;
}

APART void copy_later(char *block) {
  void *there = omp_target_alloc(8, 0);
  omp_target_memcpy_async(there, block, 8, 0, 0, 0, omp_get_initial_device(), 0, nullptr);
#pragma omp taskwait
  omp_target_free(there, 0);
  returns = returns + 1;
}

int main(int count, char **libraries) {
  for (volatile int i = 0; i < 2; i = i + 1) {
    left();
    right();
    deep();
    levelled(4);
  }
  static char block[8];
  defer(block);
#pragma omp taskwait
  copy_later(block);
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) {
    pool::allocate(6);
    returns = returns + 1;
  }
  for (int i = 1; i < count; i += 2) {  // each is followed by the name of its function
    void *library = dlopen(libraries[i], RTLD_NOW);
    reinterpret_cast<void (*)()>(dlsym(library, libraries[i + 1]))();
    dlclose(library);
  }
}
#endif
