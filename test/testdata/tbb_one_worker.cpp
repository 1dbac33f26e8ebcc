// oneTBB has one thread here, and no region can end until that thread has given out all the others and then run one
// more task. If the example's node held the thread for a region, this would hang.
#include <oneapi/tbb/global_control.h>
#include <semaphore.h>

#include <cstdio>
#include <thread>

#include "../../examples/tbb/offload_node.h"

constexpr int items = 6;

int main() {
  tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  const std::thread::id only = std::this_thread::get_id();
  sem_t started, gate;
  sem_init(&started, 0, 0), sem_init(&gate, 0, 0);
  int squares[items] = {}, submitted = 0, right = 0, elsewhere = 0;

  tbb::flow::graph graph;
  tbb::flow::function_node<int> opening(graph, tbb::flow::serial, [&](int) {
    elsewhere += std::this_thread::get_id() != only;
    for (int running = 0; running < items;) running += !sem_wait(&started);
    for (int i = 0; i < items; i++) sem_post(&gate);
  });
  auto squaring = offload_node<int>(graph, [&](int i) {
    elsewhere += std::this_thread::get_id() != only;
    sem_t *announce = &started, *held_at = &gate;
    int *square = &squares[i];
#pragma omp target nowait is_device_ptr(announce, held_at) map(from : square[0 : 1])
    {
      sem_post(announce);
      while (sem_wait(held_at)) continue;
      *square = i * i + 1;
    }
    if (++submitted == items) opening.try_put(0);
  });
  tbb::flow::function_node<int> checking(graph, tbb::flow::serial, [&](int i) { right += squares[i] == i * i + 1; });
  tbb::flow::make_edge(squaring, checking);
  for (int i = 0; i < items; i++) squaring.try_put(i);
  graph.wait_for_all();
  std::printf("%d right, %d on another thread\n", right, elsewhere);
}
