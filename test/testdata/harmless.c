// usage: harmless NAME
// Correct programs that work in and beside pages which the checker has closed. Each exits with 0.
#define _GNU_SOURCE 1
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d, errno %d\n", __LINE__, errno); _Exit(1); } } while (0)

// One page: its results wait on the device while each case uses the rest.
static struct page {
  double results[16];
  pthread_mutex_t lock;
  pthread_cond_t changed;
  int turn, ends[2];
  struct stat status;
  struct iovec vector[2];
  struct msghdr message;
  struct timespec pause;
  char text[256], *command[4];
} *page;

static void compute(double *results) {
#pragma omp target
  for (int i = 0; i < 16; i++) results[i] += i + 1;
}

static void system_calls(void) {
  strcpy(page->text, "/dev/null");
  CHECK(!stat(page->text, &page->status) && S_ISCHR(page->status.st_mode));
  CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, page->ends));
  page->vector[0] = (struct iovec){page->text, 4}, page->vector[1] = (struct iovec){page->text + 4, 5};
  page->message = (struct msghdr){.msg_iov = page->vector, .msg_iovlen = 2};
  CHECK(writev(page->ends[0], page->vector, 2) == 9 && recvmsg(page->ends[1], &page->message, 0) == 9);
  CHECK(sendmsg(page->ends[0], &page->message, 0) == 9 && recv(page->ends[1], page->text + 100, 50, 0) == 9);
  CHECK(!strcmp(page->text, page->text + 100) && getcwd(page->text, sizeof page->text));
  page->pause.tv_nsec = 1000;
  CHECK(!nanosleep(&page->pause, &page->pause));
  CHECK(write(page->ends[0], (void *)8, 1) < 0 && errno == EFAULT);
}

// Streams pass large buffers straight to the system.
static void streams(void) {
  enum { N = 20000 };
  double *a = calloc(N, sizeof *a);
  FILE *file = tmpfile();
#pragma omp target data map(a[0 : N])
  {
#pragma omp target
    for (int i = 0; i < N; i++) a[i] = 1;
#pragma omp target update from(a[0 : N / 2])
    CHECK(fwrite(a, sizeof *a, N / 2, file) == N / 2 && !fseek(file, 0, SEEK_SET));
    CHECK(fread(a + N / 2, sizeof *a, N / 2, file) == N / 2 && a[N - 1] == 1);
  }
}

static void *take_turns(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_mutex_lock(&page->lock);
  for (int turn = 1; turn < 20; turn += 2) {
    while (page->turn != turn) pthread_cond_wait(&page->changed, &page->lock);
    page->turn++;
    pthread_cond_signal(&page->changed);
  }
  pthread_mutex_unlock(&page->lock);
  CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &all) && sigismember(&all, SIGSEGV));
  return (void *)read(page->ends[0], page->text, 1);  // until it is cancelled
}

static void threads(void) {
  pthread_t thread;
  void *result;
  CHECK(!pipe(page->ends) && !pthread_create(&thread, NULL, take_turns, NULL));
  pthread_mutex_lock(&page->lock);
  for (int turn = 0; turn <= 20; turn += 2) {
    while (page->turn != turn) pthread_cond_wait(&page->changed, &page->lock);
    page->turn++;
    pthread_cond_signal(&page->changed);
  }
  pthread_mutex_unlock(&page->lock);
  CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
}

static void children(void) {
  int status;
  pid_t child = fork();
  if (!child) _exit(stat("/", &page->status) || page->results[0] != 0);
  CHECK(waitpid(child, &status, 0) == child && !status);
  strcpy(page->text, "exit 7");
  page->command[0] = "sh", page->command[1] = "-c", page->command[2] = page->text;
  CHECK(!posix_spawnp(&child, "sh", NULL, NULL, page->command, environ));
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7 && WEXITSTATUS(system(page->text)) == 7);
}

static sigjmp_buf recovery;
static volatile int ticks;
static void tick(int signal) { ticks++, page->turn++; }
static void recover(int signal) { siglongjmp(recovery, 1); }

// Here the closed page is the one that the stack is using.
static void signals(void) {
  double results[16] = {0};
  struct sigaction action = {.sa_handler = tick}, seen;
  sigset_t all_but_alarm;
  sigfillset(&action.sa_mask), sigfillset(&all_but_alarm), sigdelset(&all_but_alarm, SIGALRM);
  CHECK(!sigaction(SIGALRM, &action, NULL) && !sigaction(SIGALRM, NULL, &seen) && seen.sa_handler == tick);
  signal(SIGSEGV, recover);
  volatile char *nothing = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#pragma omp target data map(results)
  {
    compute(results);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (volatile int spins = 0; ticks < 5;) spins++;
    sigsuspend(&all_but_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    for (int i = 0; i < 2; i++)
      if (!sigsetjmp(recovery, 1)) CHECK(*nothing && 0);
  }
  CHECK(results[15] == 16);
}

// Either side writes the values that it has, over what the other has changed.
static void same_values(void) {
  enum { N = 100000 };
  double *a = calloc(N, sizeof *a), sum = 0;
#pragma omp target data map(to : a[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] = 1;
#pragma omp parallel for
    for (int i = 0; i < N; i++) ((volatile double *)a)[i] = 0;
    for (int i = 0; i < N; i++) sum += a[i];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] = 1;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += a[i];
    memset(a, 0, N * sizeof *a);
    sum += ((volatile double *)a)[N / 3];
  }
  CHECK(sum == N);
}

// The message is more than a pipe takes at once, and its last page is the array's first.
static struct {
  _Alignas(4096) char message[(1 << 20) + 8];
  double a[2048];
} neighbours;

static void *send_message(void *ends) {
  CHECK(write(((int *)ends)[1], neighbours.message, sizeof neighbours.message) == sizeof neighbours.message);
  close(((int *)ends)[1]);
  return NULL;
}

// As above, while another thread's system call keeps a page open.
static void same_values_unseen(void) {
  static int ends[2];
  double *a = neighbours.a, sum = 0;
  pthread_t thread;
#pragma omp target data map(to : a[0 : 2048])
  {
    compute(a), compute(a + 1024);
    CHECK(!pipe(ends) && !pthread_create(&thread, NULL, send_message, ends));
    FILE *from = fdopen(ends[0], "r");
    CHECK(getc(from) == 0);
    for (int i = 0; i < 2048; i++) ((volatile double *)a)[i] = 0;
    while (getc(from) != EOF) continue;
    CHECK(!pthread_join(thread, NULL));
    for (int i = 0; i < 2048; i++) sum += a[i];
  }
  CHECK(sum == 0);
}

struct particle {
  int kind;
  double mass;
};

static void padding(void) {
  enum { N = 2000 };
  struct particle *all = malloc(N * sizeof *all), *copy = malloc(N * sizeof *all);
  char name[256], same_name[256];
  volatile size_t whole = sizeof name;
#pragma omp target map(from : all[0 : N], name)
  {
    for (int i = 0; i < N; i++) all[i].kind = i, all[i].mass = 1;
    for (int i = 1; i < N; i++) all[i - 1] = ((volatile struct particle *)all)[i];
    strcpy(name, "short");
  }
  memcpy(copy, all, N * sizeof *all);
  memcpy(same_name, name, whole);
  CHECK(!strcmp(name, same_name));
  CHECK(copy[9].kind == 10 && strlen(name) == 5 && fwrite(all, sizeof *all, N, tmpfile()) == N);
}

// The border of a page moves through each of these. A section that ends with a page lies alike on the device.
enum { PAGE = 4096 };

static void string_across_pages(void) {
  enum { LENGTH = 96 };
  char *pages = aligned_alloc(PAGE, 2 * PAGE), on_host[LENGTH], on_device[LENGTH];
  for (int before = 1; before < LENGTH; before++) {
    char *name = pages + PAGE - before;
#pragma omp target map(from : name[0 : before + PAGE], on_device)
    {
      volatile size_t whole = LENGTH;
      strcpy(name, "short");
      memcpy(on_device, name, whole);
    }
    volatile size_t whole = LENGTH;
    memcpy(on_host, name, whole);
    CHECK(!strcmp(on_host, "short") && !strcmp(on_device, "short"));
  }
}

static void padding_across_pages(void) {
  enum { N = 3 };
  char *pages = aligned_alloc(PAGE, 2 * PAGE);
  struct particle on_host[N], on_device[N];
  for (int before = 8; before < (int)sizeof on_host; before += 8) {
    char *bytes = pages + PAGE - before;
#pragma omp target map(from : bytes[0 : before + PAGE], on_device)
    {
      volatile size_t whole = sizeof on_device;
      for (volatile struct particle *p = (void *)bytes; (char *)p < bytes + whole; p++) p->kind = 7, p->mass = 1;
      memcpy(on_device, bytes, whole);
    }
    volatile size_t whole = sizeof on_host;
    memcpy(on_host, bytes, whole);
    CHECK(((volatile struct particle *)on_host)[N - 1].kind == 7 && on_device[N - 1].kind == 7);
  }
}

static void scratch_in_a_frame(int step) {
  double scratch[16] = {0};
#pragma omp target data map(to : scratch)
  compute(scratch);
}

static double later_frame(void) {
  volatile double other[64];
  double sum = 0;
  for (int i = 0; i < 64; i++) other[i] = 0;
  for (int i = 0; i < 64; i++) sum += other[i];
  return sum;
}

static void *drop_on_own_stack(void *unused) { return scratch_in_a_frame(0), NULL; }

// The memory of results that were dropped serves other variables.
static void reused_memory(void) {
  for (int step = 0; step < 20; step++) {
    double *scratch = calloc(16, sizeof *scratch);
#pragma omp target data map(to : scratch[0 : 16])
    compute(scratch);
    free(scratch);
    void (*volatile first)(int) = scratch_in_a_frame;
    double (*volatile second)(void) = later_frame;
    first(step);
    pthread_t thread;
    CHECK(second() == 0 && !pthread_create(&thread, NULL, drop_on_own_stack, NULL) && !pthread_join(thread, NULL));
  }
}

// The program attaches a list's pointers by hand, and gives a kernel what it has been told that kernels can use.
static void own_pointers(void) {
  struct node {
    struct node *next;
  } *first = calloc(1, sizeof *first), *second = first->next = calloc(1, sizeof *first);
#pragma omp target data map(to : first[0 : 1], second[0 : 1])
  {
#pragma omp target
    first->next = second;
    CHECK(first->next == second);
  }
  CHECK(first->next == second && omp_target_is_accessible(second, sizeof *second, 0));
#pragma omp target firstprivate(second)
  second->next = NULL;
}

// Each run starts again from the host's values, in a work array that grows.
static void reset(void) {
  double *work = NULL;
  for (int size = 16; size < 100000; size *= 8) {
    work = memset(realloc(work, size * sizeof *work), 0, size * sizeof *work);
#pragma omp target data map(to : work[0 : size])
    for (int run = 0; run < 3; run++) {
#pragma omp target update to(work[0 : size])
      compute(work);
    }
  }
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {{"system-calls", system_calls}, {"streams", streams}, {"threads", threads},
               {"children", children},         {"signals", signals}, {"same-values", same_values},
               {"padding", padding},           {"reused-memory", reused_memory}, {"own-pointers", own_pointers},
               {"reset", reset},               {"string-across-pages", string_across_pages},
               {"padding-across-pages", padding_across_pages}, {"same-values-unseen", same_values_unseen}};
  page = memset(aligned_alloc(4096, 4096), 0, 4096);
  double *results = page->results;
  int found = 0;
#pragma omp target data map(results[0 : 16])
  {
    compute(results);
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
      if (!strcmp(argv[1], cases[i].name)) cases[i].run(), found = 1;
  }
  return !found || results[15] != 16;
}
