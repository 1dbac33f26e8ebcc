// The same small region in the many shapes that applications give it, so that no one shape is tuned for.
#pragma once

#include "harness.h"
#include "resident.h"

// NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): it does not see the uses in clauses

enum { TILES = 256 };

static void result(struct thread *t) {
  long n = options.most, *a = ones(n), *b = ones(n), total = 0;
#pragma omp target data map(to : a[0 : n], b[0 : n])
  while (more(t)) {
#pragma omp target map(to : a[0 : n], b[0 : n]) map(tofrom : total)
    total += a[0] + b[0];
  }
  check(total == 2 * t->ops, "result");
  free(a), free(b);
}

// Each word of the common arrays holds its index, so a section at the wrong place shows.
static void map_numbered(void) {
  map_table();
  for (int i = 0; i < INPUTS; i++) {
    long n = options.most, *p = common[i];
    for (long k = 0; k < n; k++) p[k] = k;
#pragma omp target enter data map(to : p[0 : n])
  }
}

static void sections(struct thread *t) {
  long n = options.most, *a = zeroed(n, sizeof *a), *b = common[0], *c = common[1], wanted = 0;
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
    long m = 1 + draw(t, n), i = draw(t, n - m + 1), j = draw(t, n - m + 1), k = draw(t, n - m + 1);
#pragma omp target map(tofrom : a[i : m]) map(to : b[j : m], c[k : m])
    a[i] += b[j] + c[k];
    wanted += j + k;
  }
  check(total_of(a, n) == wanted, "sections");
  free(a);
}

static void tiles(struct thread *t) {
  long n = options.most, *a = zeroed(TILES * n, sizeof *a);
  while (more(t)) {
    long first = t->ops % TILES * n;
#pragma omp target map(tofrom : a[first : n])
    a[first]++;
  }
  check(total_of(a, TILES * n) == t->ops, "tiles");
  free(a);
}

static void implicit(struct thread *t) {
  long n = options.most, *a = zeroed(n, sizeof *a), *b = ones(n);
#pragma omp target data map(tofrom : a[0 : n]) map(to : b[0 : n])
  while (more(t)) {
    long *to = a + draw(t, n), *from = b + draw(t, n), step = t->ops;
#pragma omp target firstprivate(step)
    *to += *from * step;
  }
  check(total_of(a, n) == t->ops * (t->ops + 1) / 2, "implicit");
  free(a), free(b);
}

static void single(struct thread *t) {
  long n = options.most, *a = ones(n);
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
#pragma omp target map(tofrom : a[0 : n])
    a[0]++;
  }
  check(a[0] == 1 + t->ops, "single");
  free(a);
}

#define EIGHT(DO, I) DO(I##0) DO(I##1) DO(I##2) DO(I##3) DO(I##4) DO(I##5) DO(I##6) DO(I##7)
#define EACH_OF_16(DO) EIGHT(DO, 0) EIGHT(DO, 1)
#define EACH_OF_39(DO) EACH_OF_16(DO) EIGHT(DO, 2) EIGHT(DO, 3) DO(40) DO(41) DO(42) DO(43) DO(44) DO(45) DO(46)
#define DECLARE(I) long *p##I = ones(n);
#define SECTION(I) , p##I [0:n]
#define ADD(I) sum += p##I[0];
#define FREE(I) free(p##I);

static void wide(struct thread *t) {
  long n = options.most, sum = 0;
  EACH_OF_16(DECLARE)
#pragma omp target data map(tofrom : sum EACH_OF_16(SECTION))
  while (more(t)) {
#pragma omp target map(tofrom : sum EACH_OF_16(SECTION))
    {
      EACH_OF_16(ADD)
    }
  }
  check(sum == 16 * t->ops, "wide");
  EACH_OF_16(FREE)
}

static void widest(struct thread *t) {
  long n = options.most, sum = 0;
  EACH_OF_39(DECLARE)
#pragma omp target data map(tofrom : sum EACH_OF_39(SECTION))
  while (more(t)) {
#pragma omp target map(tofrom : sum EACH_OF_39(SECTION))
    {
      EACH_OF_39(ADD)
    }
  }
  check(sum == 39 * t->ops, "widest");
  EACH_OF_39(FREE)
}

static void data_region(struct thread *t) {
  long n = options.most, *a = ones(n), *b = ones(n);
  while (more(t)) {
#pragma omp target data map(tofrom : a[0 : n]) map(to : b[0 : n])
    {
#pragma omp target
      a[0] += b[n - 1];
    }
  }
  check(a[0] == 1 + t->ops, "data");
  free(a), free(b);
}

// Parts that touched would share a cache line, on the host and on the device, whatever the runtime did.
enum { GAP = 64 };
static long *all_parts;

static void map_parts(void) {
  map_table();
  long n = MAX_THREADS * (options.most + GAP), *p = all_parts = ones(n);
#pragma omp target enter data map(to : p[0 : n])
}

static void halves(struct thread *t) {
  long n = options.most, *mine = all_parts + t->number * (n + GAP);
  while (more(t)) {
    mine[n - 1] = t->ops;
#pragma omp target update to(mine[0 : n])
  }
  mine[n - 1] = 0;
#pragma omp target update from(mine[0 : n])
  check(mine[n - 1] == t->ops, "halves");
}

// NOLINTEND(clang-analyzer-deadcode.DeadStores)
