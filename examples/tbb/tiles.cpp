// oneTBB's workers fill tiles and check them, and the devices smooth them in between. No worker waits for a device.
// docs/streams.md has the commands that build and run it.
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <vector>

#include "offload_node.h"

constexpr int tile_count = 64, cells = 4096, round_trips = 4;

struct tile {
  int number = 0;
  std::vector<int> values, scratch;
};

static int first_value(const tile &t, int i) { return (t.number + 1) * i % 1000; }

static int smoothed(const int *values, int i) {
  return (values[(i + cells - 1) % cells] + 2 * values[i] + values[(i + 1) % cells]) / 4;
}

static int fill(tile &t, int number) {
  t.number = number;
  t.scratch.resize(cells);
  for (int i = 0; i < cells; i++) t.values.push_back(first_value(t, i));
  return number;
}

static void sweep(int device, const int *from, int *to) {
#pragma omp target teams distribute parallel for nowait device(device) map(alloc : from[0 : cells], to[0 : cells])
  for (int i = 0; i < cells; i++) to[i] = smoothed(from, i);
}

// The stream keeps these in order, so they need no depend clause.
static void smooth_on_a_device(tile &t) {
  int *values = t.values.data(), *scratch = t.scratch.data();
  int device = t.number % std::max(1, omp_get_num_devices());
#pragma omp target enter data nowait device(device) map(to : values[0 : cells]) map(alloc : scratch[0 : cells])
  for (int trip = 0; trip < round_trips; trip++) {
    sweep(device, values, scratch);
    sweep(device, scratch, values);
  }
#pragma omp target exit data nowait device(device) map(from : values[0 : cells]) map(release : scratch[0 : cells])
}

static bool is_right(const tile &t) {
  std::vector<int> expected(cells), next(cells);
  for (int i = 0; i < cells; i++) expected[i] = first_value(t, i);
  for (int pass = 0; pass < 2 * round_trips; pass++) {
    for (int i = 0; i < cells; i++) next[i] = smoothed(expected.data(), i);
    expected.swap(next);
  }
  return t.values == expected;
}

int main() {
  std::vector<tile> tiles(tile_count);
  std::atomic<int> right{0};

  tbb::flow::graph graph;
  tbb::flow::function_node<int, int> filling(graph, tbb::flow::unlimited, [&](int i) { return fill(tiles[i], i); });
  auto smoothing = offload_node<int>(graph, [&](int i) { smooth_on_a_device(tiles[i]); });
  tbb::flow::function_node<int> checking(graph, tbb::flow::unlimited, [&](int i) { right += is_right(tiles[i]); });
  tbb::flow::make_edge(filling, smoothing);
  tbb::flow::make_edge(smoothing, checking);

  for (int i = 0; i < tile_count; i++) filling.try_put(i);
  graph.wait_for_all();

  std::printf("%d of %d tiles are right\n", right.load(), tile_count);
  return right == tile_count ? 0 : 1;
}
