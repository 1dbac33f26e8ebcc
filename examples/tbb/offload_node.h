// A node of a oneTBB flow graph whose work is done by nowait directives.
#pragma once

#include <ferry.h>
#include <oneapi/tbb/flow_graph.h>

// Returns a node that calls submit(item), and passes the item on once the directives of that call have ended.
// The worker goes back to oneTBB in between.
template <typename Item, typename Submit>
tbb::flow::async_node<Item, Item> offload_node(tbb::flow::graph &graph, Submit submit) {
  using gateway_type = typename tbb::flow::async_node<Item, Item>::gateway_type;
  struct in_flight {
    Item item;
    gateway_type &gateway;
  };
  // This runs on one of ferry's threads, so it only hands the item back.
  auto pass_on = [](void *data) {
    auto *flight = static_cast<in_flight *>(data);
    gateway_type &gateway = flight->gateway;
    gateway.try_put(flight->item);
    delete flight;
    gateway.release_wait();
  };
  auto start = [=](const Item &item, gateway_type &gateway) {
    ferry_stream *stream = ferry_stream_create();  // one for each item, so that they overlap
    ferry_stream *previous = ferry_stream_use(stream);
    submit(item);
    ferry_stream_use(previous);

    ferry_future *done = ferry_stream_future(stream);
    gateway.reserve_wait();
    ferry_future_on_done(done, pass_on, new in_flight{item, gateway});
    ferry_future_release(done);
    ferry_stream_destroy(stream);
  };
  return {graph, tbb::flow::unlimited, start};
}
