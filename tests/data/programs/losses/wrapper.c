/* A library between the program and MPI, two calls deep. */
#include <mpi.h>

static __attribute__((noinline)) int share(double *value) { return MPI_Bcast(value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD) != MPI_SUCCESS; }

double from_root(double value) { return share(&value) ? 0 : value; }
