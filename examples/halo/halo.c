// Heat diffusion along a ring, one part for each MPI rank. The cells stay on the rank's
// device, and only the halo comes back at each step. Every rank checks its own part.
//
//   OMPI_CC=clang-22 mpicc -O2 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu halo.c -o halo
//   mpirun -n 4 ferry run --device-per-rank ./halo
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1000, STEPS = 200 };  // the cells of one rank

static double start(int cell) { return cell % 97; }

#pragma omp begin declare target
static double diffuse(double left, double self, double right) { return (left + 2 * self + right) / 4; }
#pragma omp end declare target

static void exchange(double *u, int rank, int ranks) {
  int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
#pragma omp target update from(u[1 : 1])
#pragma omp target update from(u[CELLS : 1])
  MPI_Sendrecv(u + 1, 1, MPI_DOUBLE, left, 0, u + CELLS + 1, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(u + CELLS, 1, MPI_DOUBLE, right, 1, u, 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp target update to(u[0 : 1])
#pragma omp target update to(u[CELLS + 1 : 1])
}

// Counts the cells that differ from those of the whole ring, computed on the host alone.
static int count_wrong(const double *u, int rank, int ranks) {
  int n = ranks * CELLS, wrong = 0;
  double *rings = calloc(2 * (size_t)n, sizeof *rings), *now = rings, *next = rings + n, *swap;
  if (!rings) return CELLS;
  for (int i = 0; i < n; i++) now[i] = start(i);
  for (int step = 0; step < STEPS; step++, swap = now, now = next, next = swap)
    for (int i = 0; i < n; i++) next[i] = diffuse(now[(i + n - 1) % n], now[i], now[(i + 1) % n]);
  for (int i = 0; i < CELLS; i++) wrong += u[i + 1] != now[rank * CELLS + i];
  free(rings);
  return wrong;
}

int main(int argc, char **argv) {
  int rank, ranks, device = -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  double u[CELLS + 2] = {0}, next[CELLS + 2];
  for (int i = 0; i < CELLS; i++) u[i + 1] = start(rank * CELLS + i);

#pragma omp target data map(tofrom : u, device) map(alloc : next)
  for (int step = 0; step < STEPS; step++) {
    exchange(u, rank, ranks);
#pragma omp target map(alloc : device)
    {
      for (int i = 1; i <= CELLS; i++) next[i] = diffuse(u[i - 1], u[i], u[i + 1]);
      for (int i = 1; i <= CELLS; i++) u[i] = next[i];
      device = omp_get_device_num();
    }
  }

  int wrong = count_wrong(u, rank, ranks);
  printf("rank %d on device %d: %d cells are wrong\n", rank, device, wrong);
  MPI_Finalize();
  return wrong != 0;
}
