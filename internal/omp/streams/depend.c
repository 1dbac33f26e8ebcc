// The depend clauses of streamed directives. They count across all threads, as a scheduler moves its tasks among those.
#include <search.h>
#include <stdlib.h>

#include "graph.h"

// An address that some unfinished directive names.
struct item {
  uintptr_t address;
  size_t users;
  struct ferry_future *writer;   // the last, or null
  struct ferry_future *readers;  // open, and follows those since; or null
};

static void *items;  // a tree of tsearch

// omp_all_memory writes this item, and every other clause reads it.
#define ALL_MEMORY UINTPTR_MAX

static bool is_all_memory(const struct dependence *dependence) {
  return dependence->kind == DEPENDS_ON_ALL || dependence->address == ALL_MEMORY;
}

// To run the members of an inoutset or a mutexinoutset in order is one of the ways that they allow.
static bool is_write(const struct dependence *dependence) { return dependence->kind != DEPENDS_IN; }

static bool names_all_memory(int32_t count, const struct dependence *list) {
  for (int i = 0; i < count; i++)
    if (is_all_memory(&list[i])) return true;
  return false;
}

static int compare(const void *a, const void *b) {
  uintptr_t first = ((const struct item *)a)->address, second = ((const struct item *)b)->address;
  return (first > second) - (first < second);
}

static struct item *find_locked(uintptr_t address) {
  struct item **found = tfind(&(struct item){.address = address}, &items, compare);
  return found ? *found : NULL;
}

static struct item *use_locked(uintptr_t address) {
  struct item *item = find_locked(address);
  if (!item) {
    item = ferry_allocate(sizeof *item);
    *item = (struct item){.address = address};
    if (!tsearch(item, &items, compare)) ferry_die("out of host memory");
  }
  item->users++;
  return item;
}

static void close_readers_locked(struct item *item) {
  if (!item->readers) return;
  ferry_close_locked(item->readers);
  ferry_drop_locked(item->readers);
  item->readers = NULL;
}

static void open_readers_locked(struct item *item) {
  struct ferry_future *readers = ferry_open_future(sizeof *readers);
  ferry_order_locked(item->readers, readers);
  close_readers_locked(item);
  item->readers = readers;
}

static void follow_locked(struct item *item, bool writes, struct ferry_future *successor) {
  if (!item) return;
  ferry_order_locked(item->writer, successor);
  if (!writes || !item->readers) return;
  ferry_order_locked(item->readers, successor);
  open_readers_locked(item);  // the successor must not wait for later ones
}

static void follow_all_locked(int32_t count, const struct dependence *list, struct ferry_future *successor) {
  follow_locked(find_locked(ALL_MEMORY), names_all_memory(count, list), successor);
  for (int i = 0; i < count; i++)
    if (list[i].address) follow_locked(find_locked(list[i].address), is_write(&list[i]), successor);
}

static struct item *record_locked(uintptr_t address, bool writes, struct ferry_future *directive) {
  struct item *item = use_locked(address);
  if (writes) {
    close_readers_locked(item);
    ferry_drop_locked(item->writer);
    item->writer = hold_locked(directive);
  } else {
    if (!item->readers) open_readers_locked(item);
    ferry_order_locked(directive, item->readers);
  }
  return item;
}

// All its edges come before any record of it, as it may name an item twice.
struct item **ferry_add_dependences_locked(struct ferry_future *directive, int32_t count,
                                           const struct dependence *list) {
  follow_all_locked(count, list, directive);
  struct item **used = ferry_allocate((count + 2) * sizeof(void *)), **end = used;
  *end++ = record_locked(ALL_MEMORY, names_all_memory(count, list), directive);
  for (int i = 0; i < count; i++)
    if (list[i].address) *end++ = record_locked(list[i].address, is_write(&list[i]), directive);
  *end = NULL;
  return used;
}

void ferry_remove_dependences_locked(struct item **used) {
  for (struct item **next = used, *item; (item = *next); next++) {
    if (--item->users > 0) continue;
    tdelete(item, &items, compare);
    close_readers_locked(item);
    ferry_drop_locked(item->writer);
    free(item);
  }
  free(used);
}

void ferry_await_streamed(int32_t count, const struct dependence *list) {
  if (!ferry_submitter.unawaited || count <= 0) return;
  struct ferry_future *predecessors = ferry_open_future(sizeof *predecessors);
  ferry_lock_graph();
  bool has_unfinished = ferry_submitter.unawaited->awaited > 1;
  if (has_unfinished) follow_all_locked(count, list, predecessors);
  ferry_unlock_graph();
  ferry_finish_open(predecessors);
}
