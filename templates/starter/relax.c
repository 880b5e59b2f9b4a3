/* A stand-in for your program: it smooths a long row of numbers, with OpenMP, MPI or both.
 *
 *     relax CELLS STEPS
 *
 * The row is a ring, so its sum never changes, and that checks the answer.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Fills the two cells beyond this rank's part of the ring. */
static void exchange(double *row, long cells, int rank, int ranks) {
#ifdef WITH_MPI
    const int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    MPI_Sendrecv(&row[1], 1, MPI_DOUBLE, left, 0, &row[cells + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&row[cells], 1, MPI_DOUBLE, right, 1, &row[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#else
    (void)rank, (void)ranks;
    row[0] = row[cells];
    row[cells + 1] = row[1];
#endif
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 1;
#ifdef WITH_MPI
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    const long all = argc == 3 ? atol(argv[1]) : 0, steps = argc == 3 ? atol(argv[2]) : 0;
    if (all < ranks || steps < 1) {
        fprintf(stderr, "usage: relax CELLS STEPS, with a cell for each rank at least\n");
        return 2;
    }
    const long first = all * rank / ranks, cells = all * (rank + 1) / ranks - first;
    double *row = malloc(sizeof *row * (size_t)(cells + 2)), *next = malloc(sizeof *next * (size_t)(cells + 2));
    if (row == NULL || next == NULL) {
        fprintf(stderr, "relax: out of memory\n");
        return 1;
    }
#pragma omp parallel for
    for (long cell = 1; cell <= cells; cell++) row[cell] = next[cell] = (double)(2 * (first + cell) - 1) / (double)all;

    exchange(row, cells, rank, ranks);
    const double start = now();
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for
        for (long cell = 1; cell <= cells; cell++) next[cell] = 0.25 * (row[cell - 1] + row[cell + 1]) + 0.5 * row[cell];
        double *old = row;
        row = next;
        next = old;
        exchange(row, cells, rank, ranks);
    }
    double seconds = now() - start, sum = 0;
    for (long cell = 1; cell <= cells; cell++) sum += row[cell];
#ifdef WITH_MPI
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    if (rank == 0) printf("mean: %.9f\nsolve time: %.6f s\n", sum / (double)all, seconds);
    free(row);
    free(next);
    return 0;
}
