// Plain functions that a Go program runs as kernels. Each stores what it was given.
#include <complex.h>
#include <stdarg.h>
#include <stdlib.h>

int variable = 1;
const int constant = 2;
int zeroed[4];
_Thread_local int of_thread;
__asm__(".data\n.globl label\nlabel: .long 0\n.text");

void quit(void) { exit(1); }

void scale(float *y, float a, int n, double b) {
  for (int i = 0; i < n; i++) y[i] = a * y[i] + b;
}

struct pair {
  float x, y;
};
struct array {
  float v[2];
};
struct mixed {
  float x;
  int n;
};
struct none {};

void aggregates(double *out, float complex z, struct pair p, struct none none, struct mixed m, struct array a,
                const double complex *large) {
  double all[] = {crealf(z), cimagf(z), p.x, p.y, m.x, m.n, a.v[0], a.v[1], creal(*large), cimag(*large)};
  for (int i = 0; i < 10; i++) out[i] = all[i];
}

void narrow(long *out, signed char a, short b, int c, unsigned char d, _Bool e, signed char on_stack) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = on_stack;
}

// A letter for each argument says whether it is a double.
void any_mix(double *out, const char *kinds, ...) {
  va_list args;
  va_start(args, kinds);
  for (; *kinds; kinds++) *out++ = *kinds == 'd' ? va_arg(args, double) : (double)va_arg(args, long);
  va_end(args);
}

void ten_floats(float *out, float a, float b, float c, float d, float e, float f, float g, float h, float i, int n,
                float j) {
  out[0] = a, out[1] = h, out[2] = i, out[3] = n, out[4] = j;
}

// A kernel of clang's takes a double as its bits.
void __omp_offloading_1_2_region_l3(long *out, long bits) { out[0] = bits; }
