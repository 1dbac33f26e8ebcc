// The workloads whose time goes to starting kernels and deferring directives, as that of a time-stepping code does.
#pragma once

#include "harness.h"

// NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): it does not see the uses in clauses

enum { BATCH = 64, STEPS = 16 };

static void loop(struct thread *t) {
  long n = options.most, *a = ones(n);
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
#pragma omp target teams distribute parallel for
    for (long i = 0; i < n; i++) a[i]++;
  }
  check(a[0] == 1 + t->ops && a[n - 1] == a[0], "loop");
  free(a);
}

static void sum(struct thread *t) {
  long n = options.most, *a = ones(n), total = 0;
#pragma omp target data map(to : a[0 : n])
  while (more(t)) {
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (long i = 0; i < n; i++) total += a[i];
  }
  check(total == n * t->ops, "sum");
  free(a);
}

// Each element takes eight divisions, which leave it as it was.
static void heavy(struct thread *t) {
  long n = options.most, *a = ones(n);
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
#pragma omp target teams distribute parallel for
    for (long i = 0; i < n; i++) {
      double x = (double)a[i];
      for (int k = 0; k < 8; k++) x = x * 3 / 3;
      a[i] = (long)x + 1;
    }
  }
  check(a[0] == 1 + t->ops && a[n - 1] == a[0], "heavy");
  free(a);
}

static void nowait(struct thread *t) {
  long n = options.most, *a = ones(n);
#pragma omp target data map(tofrom : a[0 : n])
  while (more(t)) {
    for (int i = 0; i < BATCH; i++) {
#pragma omp target nowait depend(inout : a[0]) map(tofrom : a[0 : n])
      a[0]++;
    }
#pragma omp taskwait
  }
  check(a[0] == 1 + BATCH * t->ops, "nowait");
  free(a);
}

// The two arrays swap roles, so no two neighbours have the same dependences.
static void steps(struct thread *t) {
  long n = options.most, *a = ones(n), *b = ones(n);
#pragma omp target data map(tofrom : a[0 : n], b[0 : n])
  while (more(t)) {
    for (int step = 0; step < STEPS; step++) {
      long *from = step % 2 ? b : a, *to = step % 2 ? a : b;
#pragma omp target teams distribute parallel for nowait depend(in : from[0]) depend(out : to[0])
      for (long i = 0; i < n; i++) to[i] = from[i] + 1;
    }
#pragma omp taskwait
  }
  check(a[0] == 1 + STEPS * t->ops && a[n - 1] == a[0], "steps");
  free(a), free(b);
}

static void staging(struct thread *t) {
  long n = options.most, *a = ones(n);
#pragma omp target data map(to : a[0 : n])
  while (more(t)) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp target enter data nowait map(to : a[0 : n]) depend(inout : a[0])
#pragma omp target exit data nowait map(release : a[0 : n]) depend(inout : a[0])
    }
#pragma omp taskwait
  }
  require(!omp_target_is_present(a, options.device), "staging");
  free(a);
}

// NOLINTEND(clang-analyzer-deadcode.DeadStores)
