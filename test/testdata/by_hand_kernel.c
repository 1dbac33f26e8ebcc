// The image for by_hand.c, or its twin on the simulator. LAST puts the runtime's argument
// last, with clang 23's launch environment. POINTERS passes an array of pointers instead.
#include <stdint.h>

long variable = 42, table_address = 0x7000;

struct environment {
#ifdef LAST
  long *buffer;
  char *fallback_memory;
  uint32_t counter, team_bytes;
  uint8_t fallback;
#else
  uint64_t counter;
  long *buffer;
#endif
};

static void run(long *seen, long a, long b, long c, long d, long e, long f, const struct environment *environment) {
  seen[0] = a * 100000 + b * 10000 + c * 1000 + d * 100 + e * 10 + f;
  seen[1] = variable;
  if (!(seen[2] = environment != (void *)-1)) return;
  seen[3] = environment->counter == 0 && (environment->buffer[2] = 1);
#ifdef LAST
  seen[4] = environment->team_bytes;
  seen[5] = environment->fallback;
  seen[6] = environment->fallback_memory && (environment->fallback_memory[3 * environment->team_bytes - 1] = 1);
#endif
}

#if defined POINTERS
void kernel(long **p) { run((long *)*p[0], *p[1], *p[2], *p[3], *p[4], *p[5], *p[6], (void *)*p[7]); }
#elif defined LAST
void kernel(long *seen, long a, long b, long c, long d, long e, long f, void *last) { run(seen, a, b, c, d, e, f, last); }
#else
void kernel(void *first, long *seen, long a, long b, long c, long d, long e, long f) { run(seen, a, b, c, d, e, f, first); }
#endif
