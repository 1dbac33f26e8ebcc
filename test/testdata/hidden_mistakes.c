// usage: hidden_mistakes NAME [fixed]
// Mistakes that no directive shows by itself. The line that the finding must name ends in a comment with the name.
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { N = 3000 };
static int fixed;
static volatile double sink;

static double *zeros(void) { return calloc(N, sizeof(double)); }

static void fill(double *a) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) a[i] = i + 1;
}

static double sum_of(const double *a) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += a[i];  // stale-in-a-team, stale-with-a-handler, stale-after-results, dropped-then-uploaded
  return sum;
}

static void scalar_on_the_stack(void) {
  double error = 0;
#pragma omp target data map(error)
  for (int step = 0; step < 3; step++) {
#pragma omp target map(error)
    error += 1;
#pragma omp target update from(error) if (fixed)
    printf("%g\n", error);  // scalar-on-the-stack
  }
}

static void short_update(void) {
  double *a = zeros(), sum = 0;
#pragma omp target data map(a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : N - !fixed])
    for (int i = 0; i < N; i++) sum += a[i];  // short-update
  }
  sink = sum;
}

static void written_to_a_file(void) {
  double *a = zeros();
  FILE *file = tmpfile();
#pragma omp target data map(a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : N]) if (fixed)
    if (write(fileno(file), a, N * sizeof *a) < 0) abort();  // written-to-a-file
  }
}

static void *stay(void *has_begun) {
  sem_post(has_begun);
  for (;;) sleep(1);
}

// A large array and a thread's stack are often neighbours.
static void after_a_threads_stack(void) {
  enum { STACK = 1 << 20 };
  char *stack = memset(aligned_alloc(4096, 2 * STACK), 0, 2 * STACK);
  double *a = (double *)(stack + STACK);
  pthread_t thread;
  pthread_attr_t attributes;
  static sem_t has_begun;
  sem_init(&has_begun, 0, 0), pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stack, STACK);
  if (pthread_create(&thread, &attributes, stay, &has_begun) || sem_wait(&has_begun)) abort();
#pragma omp target data map(a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : 1]) if (fixed)
    sink = a[0];  // after-a-threads-stack
  }
}

static void dropped_then_read(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : N]) if (fixed)
  }
  sink = a[N / 2];  // dropped-then-read
}

static void dropped_then_uploaded(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : N]) if (fixed)
  }
#pragma omp target data map(to : a[0 : N])
  sink = sum_of(a);
}

static void stale_in_a_team(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N])
  for (int step = 0; step < 40; step++) {
    a[N - 2] = step >= 30;
#pragma omp target update to(a[N - 2 : 1]) if (fixed)
    sink = sum_of(a);
  }
}

static void stale_after_many_reads(void) {
  _Alignas(4096) static double a[2];
#pragma omp target data map(to : a)
  {
    a[1] = 1;
#pragma omp target
    for (int i = 0; i <= 40000; i++) (void)((volatile double *)a)[i == 40000];
  }
}

static void give_up(int signal) { _exit(3); }

static void stale_with_a_handler(void) {
  sigset_t all;
  signal(SIGSEGV, give_up);
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  stale_in_a_team();
}

// The host writes the value that it had, so only the write itself shows the change.
static void stale_after_results(void) {
  double *a = zeros();
#pragma omp target data map(a[0 : N])
  {
    fill(a);
    ((volatile double *)a)[7] = 0;
#pragma omp target update to(a[7 : 1]) if (fixed)
    sink = sum_of(a);
  }
}

static void results_overwritten(void) {
  double *a = zeros();
#pragma omp target data map(a[0 : N])
  {
    fill(a);
    a[0] = -1;
#pragma omp target update to(a[0 : fixed ? 1 : N])  // results-overwritten
    sink = sum_of(a);
  }
}

static void wrong_direction(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N])
  {
    fill(a);
#pragma omp target update from(a[0 : N]) if (fixed)
#pragma omp target update to(a[0 : N]) if (!fixed)
    sink = a[1];  // wrong-direction
  }
}

static void fetched_from_an_idle_device(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N]) device(1)
#pragma omp target data map(to : a[0 : N]) device(0)
  {
    fill(a);
#pragma omp target update from(a[0 : N]) device(!fixed)
    sink = a[1];  // fetched-from-an-idle-device
  }
}

static void entered_at_each_step(void) {
  double *a = zeros();
  for (volatile int step = 0; step < 3; step++) {
    a[0] = step;
#pragma omp target enter data map(to : a[0 : N])  // entered-at-each-step
    sink = sum_of(a);
#pragma omp target exit data map(release : a[0 : N]) if (fixed)
  }
}

double factor = 1;
#pragma omp declare target enter(factor)

static void stale_global(void) {
  double result;
  factor = 2;
#pragma omp target update to(factor) if (fixed)
#pragma omp target  // each call reads a table that shares the variable's page, until the checker tires
  for (int i = 0; i < 100000; i++) (void)rand();
#pragma omp target map(from : result)
  result = factor;  // stale-global
  sink = result;
}

static void unfilled_last_element(void) {
  int *counts = malloc(N * sizeof *counts), sum = 0, filled = N - !fixed;
#pragma omp target data map(alloc : counts[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < filled; i++) counts[i] = i;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += counts[i];  // unfilled-last-element
  }
  sink = sum;
}

static void unfilled_counter(void) {
  int counts[8] = {0};
#pragma omp target data map(to : counts) if (fixed)
#pragma omp target map(always, from : counts)
#pragma omp atomic
  counts[3]++;  // unfilled-counter
}

struct matrix {
  int rows;
  double **row;
};

static void inner_rows_unmapped(void) {
  double *rows[2] = {zeros(), zeros()}, *second = rows[1];
  struct matrix m = {2, rows};
#pragma omp target enter data map(to : m, m.row[0 : 2])
#pragma omp target enter data map(to : m.row[1][0 : N]) if (fixed)
#pragma omp target
  m.row[1][N - 1] = 1;  // inner-rows-unmapped
#pragma omp target exit data map(from : second[0 : N]) if (fixed)
#pragma omp target exit data map(delete : m.row[0 : 2], m)
}

static void pointer_to_the_stack(void) {
  double local[16] = {0}, result;
  struct {
    long length;
    double *first;
  } view = {16, local};
#pragma omp target data map(to : view, view.first[0 : 16]) if (fixed)
#pragma omp target map(to : view) map(from : result)
  result = view.first[9];  // pointer-to-the-stack
  sink = result;
}

static void section_too_long(void) {
  double *a = zeros();
#pragma omp target map(to : a[0 : N + !fixed])  // section-too-long
  (void)a[0];
}

static void static_section_too_long(void) {
  static int table[10];
#pragma omp target map(to : table[0 : 10 + !fixed])  // static-section-too-long
  (void)table[0];
}

static void read_just_beyond(void) {
  double *a = zeros(), sum = 0;
  int mapped = 5, read = mapped + !fixed;
#pragma omp target map(to : a[0 : mapped]) map(sum)
  for (int i = 0; i < read; i++) sum += a[i];  // read-just-beyond
  sink = sum;
}

static void freed_while_mapped(void) {
  double *a = zeros();
#pragma omp target data map(to : a[0 : N])
  if (!fixed) free(a);  // freed-while-mapped
  if (fixed) free(a);
}

static void freed_before_it_runs(void) {
  double *a = zeros(), sum = 0;
  omp_event_handle_t gate = 0;
#pragma omp parallel num_threads(1)
  {
#pragma omp task depend(out : sum) detach(gate)
    sink = 0;
#pragma omp target map(to : a[0 : N]) map(sum) depend(inout : sum) nowait  // freed-before-it-runs
    sum = a[5];
    if (!fixed) free(a);
    omp_fulfill_event(gate);
#pragma omp taskwait
  }
}

#pragma omp begin declare target
static long descend(long depth) {
  volatile char frame[512] = {1};                   // deep-recursion
  return depth ? descend(depth - 1) + frame[0] : 0;  // deep-recursion
}
#pragma omp end declare target

static void deep_recursion(void) {
  long depth = fixed ? 10 : 1L << 40, sum = 0;
#pragma omp target parallel num_threads(2) reduction(+ : sum)
  if (omp_get_thread_num() == 1) sum += descend(depth);
  sink = (double)sum;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {
      {"scalar-on-the-stack", scalar_on_the_stack},   {"short-update", short_update},
      {"written-to-a-file", written_to_a_file},       {"dropped-then-read", dropped_then_read},
      {"stale-in-a-team", stale_in_a_team},           {"dropped-then-uploaded", dropped_then_uploaded},
      {"stale-with-a-handler", stale_with_a_handler}, {"stale-after-results", stale_after_results},
      {"stale-global", stale_global},                 {"unfilled-last-element", unfilled_last_element},
      {"unfilled-counter", unfilled_counter},         {"inner-rows-unmapped", inner_rows_unmapped},
      {"pointer-to-the-stack", pointer_to_the_stack}, {"section-too-long", section_too_long},
      {"read-just-beyond", read_just_beyond},         {"freed-while-mapped", freed_while_mapped},
      {"freed-before-it-runs", freed_before_it_runs}, {"deep-recursion", deep_recursion}, {"stale-after-many-reads", stale_after_many_reads},
      {"wrong-direction", wrong_direction}, {"fetched-from-an-idle-device", fetched_from_an_idle_device},
      {"entered-at-each-step", entered_at_each_step}, {"after-a-threads-stack", after_a_threads_stack},
      {"results-overwritten", results_overwritten},   {"static-section-too-long", static_section_too_long}};
  fixed = argc > 2;
  for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
    if (!strcmp(argv[1], cases[i].name)) return cases[i].run(), 0;
  return 2;
}
