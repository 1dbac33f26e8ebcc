// The OpenMP workloads of bench. One binary runs on any libomptarget. Each checks its result.
#include "harness.h"
#include "kernels.h"
#include "resident.h"
#include "shapes.h"

// NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): it does not see the uses in clauses

enum { TREE = 1000, WALKERS = 64 };

static long length(struct thread *t) {
  return options.least == options.most ? options.least : options.least + draw(t, options.most - options.least + 1);
}

// Each input of a region is the thread's own, or with the given chance the one that all threads have.
static long *input(struct thread *t, long **own, int i) {
  return options.shared > 0 && (double)draw(t, 1 << 20) < options.shared * (1 << 20) ? common[i] : own[i];
}

static void present(struct thread *t) {
  long n = options.most, *a = ones(n), *own[INPUTS] = {ones(n), ones(n), ones(n)};
  for (int i = 0; i < INPUTS; i++) {
    long *mine = own[i], *ours = common[i];
#pragma omp target enter data map(to : mine[0 : n], ours[0 : n])
  }
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
    long *b = input(t, own, 0), *c = input(t, own, 1), *d = input(t, own, 2), m = length(t);
#pragma omp target map(tofrom : a[0 : m]) map(to : b[0 : m], c[0 : m], d[0 : m])
    a[0] += b[0] + c[0] + d[0];
  }
  check(a[0] == 1 + 3 * t->ops, "present");
  for (int i = 0; i < INPUTS; i++) {
    long *mine = own[i], *ours = common[i];
#pragma omp target exit data map(release : mine[0 : n], ours[0 : n])
    free(mine);
  }
  free(a);
}

static void churn(struct thread *t) {
  long n = options.most, *a = ones(n), *own = ones(n);
  while (more(t)) {
    long *b = input(t, &own, 0), m = length(t);
#pragma omp target map(tofrom : a[0 : m]) map(to : b[0 : n])
    a[0] += b[n - 1];
  }
  check(a[0] == 1 + t->ops, "churn");
  free(a), free(own);
}

static void scatter(struct thread *t) {
  long starts = 1 << 16, *pool = zeroed(starts + options.most, sizeof *pool);
  while (more(t)) {
    long *p = pool + draw(t, starts), n = length(t);
#pragma omp target map(tofrom : p[0 : n])
    p[n - 1]++;
  }
  check(total_of(pool, starts + options.most) == t->ops, "scatter");
  free(pool);
}

static void crowd(struct thread *t) {
  long *word = page + t->number;
  for (*word = 0; more(t);) {
#pragma omp target map(tofrom : word[0 : 1])
    ++*word;
  }
  check(*word == t->ops, "crowd");
}

static void look_up(struct thread *t, long offset, long wanted) {
  long found = 0;
  while (more(t)) found += omp_target_is_present(table + 8 * draw(t, options.table) + offset, options.device) != 0;
  require(found == wanted * t->ops, "lookup");
}

static void lookup(struct thread *t) { look_up(t, 2, 1); }
static void miss(struct thread *t) { look_up(t, 6, 0); }

static void devices(struct thread *t) {
  long n = options.most, *a = ones(n);
  for (int count = omp_get_num_devices(); more(t);) {
#pragma omp target map(tofrom : a[0 : n]) device(t -> ops % count)
    a[0]++;
  }
  check(a[0] == 1 + t->ops, "devices");
  free(a);
}

typedef struct {
  long value, *data;
} node;
#pragma omp declare mapper(whole : node n) map(n, n.data[0 : 4])

static node *new_nodes(long count) {
  node *nodes = zeroed(count, sizeof *nodes);
  long *data = zeroed(6 * count, sizeof *data);
  for (long i = 0; i < count; i++) nodes[i].data = data + 6 * i;
  return nodes;
}

static node *attached;

static void map_attached(void) {
  node *all = attached = new_nodes(options.table + MAX_THREADS);
#pragma omp target enter data map(mapper(whole), to : all[0 : options.table + MAX_THREADS])
}

static void update(struct thread *t) {
  node *mine = attached + options.table + t->number;
  uintptr_t data = (uintptr_t)mine->data;
  long seen = 0;
  while (more(t)) {
    mine->value = t->ops;
#pragma omp target update to(mine[0 : 1])
  }
  if (on_null_gpu()) return;  // the region below is part of no operation
#pragma omp target map(from : seen)
  seen = mine->value + ((uintptr_t)mine->data != data);
  check(seen == t->ops + 1 && (uintptr_t)mine->data == data, "update");
}

static void deep(struct thread *t) {
  node *tree = new_nodes(TREE);
  while (more(t)) {
#pragma omp target map(mapper(whole), tofrom : tree[0 : TREE])
    for (long i = 0; i < TREE; i++) tree[i].data[0]++;
  }
  check(tree[0].data[0] == t->ops && tree[TREE - 1].data[0] == t->ops, "deep");
  // The tree is not freed: LLVM leaves it mapped, and would crash on the next at its address.
}

static void bulk(struct thread *t) {
  long n = options.most, *a = ones(n);
  while (more(t)) {
#pragma omp target map(tofrom : a[0 : n])
    a[n - 1]++;
  }
  check(a[n - 1] == 1 + t->ops, "bulk");
  free(a);
}

static void nothing(void) {}

static long *field;

static void map_field(void) {
  map_table();
  long n = options.most, *f = field = ones(n);
  for (long i = 0; i < n; i++) f[i] = i * 2654435761 % n;
#pragma omp target enter data map(to : f[0 : n])
}

// One step of a Monte Carlo code: new moves go in, the walkers stay, and a sum comes out.
static void walkers(struct thread *t) {
  long n = options.most, *f = field, places[WALKERS] = {0}, moves[WALKERS], energy = 0;
#pragma omp target data map(to : places)
  while (more(t)) {
    long before = energy, first = places[0];
    for (int i = 0; i < WALKERS; i++) moves[i] = t->ops + i;
#pragma omp target map(alloc : f[0 : n], places) map(to : moves) map(tofrom : energy)
    for (int i = 0; i < WALKERS; i++) energy += 1 + (places[i] = f[(places[i] + moves[i]) % n]) / n;
#pragma omp target update from(places[0 : 1])
    check(energy == before + WALKERS && places[0] == f[(first + moves[0]) % n], "walkers");
  }
}

int main(int argc, char **argv) {
  static const struct workload all[] = {{"present", present, map_table, 1, false},
                                        {"shared", present, map_table, 1, false},
                                        {"churn", churn, map_table, 1, false},
                                        {"scatter", scatter, map_table, 1, false},
                                        {"crowd", crowd, map_table, 1, false},
                                        {"lookup", lookup, map_table, 0, false},
                                        {"miss", miss, map_table, 0, false},
                                        {"wide", wide, map_table, 1, false},
                                        {"devices", devices, map_table, 1, false},
                                        {"update", update, map_attached, 0, false},
                                        {"deep", deep, map_table, 1, false},
                                        {"nowait", nowait, map_table, BATCH, true},
                                        {"bulk", bulk, nothing, 1, false},
                                        {"walkers", walkers, map_field, 1, false},
                                        {"loop", loop, nothing, 1, false},
                                        {"sum", sum, nothing, 1, false},
                                        {"heavy", heavy, nothing, 1, false},
                                        {"steps", steps, nothing, STEPS, true},
                                        {"staging", staging, nothing, 0, true},
                                        {"result", result, map_table, 1, false},
                                        {"sections", sections, map_numbered, 1, false},
                                        {"tiles", tiles, map_table, 1, false},
                                        {"implicit", implicit, map_table, 1, false},
                                        {"single", single, map_table, 1, false},
                                        {"widest", widest, map_table, 1, false},
                                        {"data", data_region, map_table, 1, false},
                                        {"halves", halves, map_parts, 0, false}};
  for (size_t i = 0; argc == 8 && i < sizeof all / sizeof *all; i++)
    if (!strcmp(argv[1], all[i].name)) workload = &all[i];
  require(workload, "the arguments: bench starts this program");
  serve(argv + 2);
}

// NOLINTEND(clang-analyzer-deadcode.DeadStores)
