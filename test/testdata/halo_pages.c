// usage: halo_pages [forgets]
// Two ranks exchange the first halves of arrays whose second halves wait on the device. They are too large for MPI to buffer.
#include <mpi.h>
#include <stdlib.h>

enum { N = 20001 };

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *out = calloc(2 * N, sizeof *out), *in = calloc(2 * N, sizeof *in), sum = 0;
#pragma omp target data map(out[0 : 2 * N], in[0 : 2 * N])
  {
#pragma omp target
    for (int i = 0; i < 2 * N; i++) out[i] = in[i] = rank + 1;
#pragma omp target update from(out[0 : N]) if (argc == 1)
    MPI_Sendrecv(out, N, MPI_DOUBLE, !rank, 0, in, N, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp target update to(in[0 : N])
#pragma omp target map(sum)
    for (int i = 0; i < 2 * N; i++) sum += in[i];
  }
  MPI_Finalize();
  return argc == 1 && sum != 3 * N;
}
