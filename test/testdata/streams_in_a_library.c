// usage: streams_in_a_library [LIBRARY [after libomp's start]]
// The library streams a region that must wait for the caller. Without an argument, it has been linked.
#include <dlfcn.h>
#include <semaphore.h>
#include <unistd.h>

#ifdef LIB
#include <ferry.h>

int streams_work(void) {
  sem_t gate_itself, *gate = &gate_itself;
  sem_init(gate, 0, 0);
  int has_run = 0;
  ferry_stream *stream = ferry_stream_create();
  ferry_stream_use(stream);
#pragma omp target nowait is_device_ptr(gate) map(from : has_run)
  {
    while (sem_wait(gate)) continue;
    has_run = 1;
  }
  ferry_future *done = ferry_stream_future(stream);
  int was_early = ferry_future_poll(done);
  sem_post(gate);
#pragma omp taskwait
  return !was_early && has_run && ferry_future_poll(done);
}
#else
int main(int argc, char **argv) {
  if (argc > 2) {
#pragma omp parallel
    getpid();
  }
  void *library = dlopen(argv[1], RTLD_NOW);
  return !library || !((int (*)(void))dlsym(library, "streams_work"))();
}
#endif
