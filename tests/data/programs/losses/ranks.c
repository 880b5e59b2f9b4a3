/* Losses between ranks, in C. See work.h. */
#include <mpi.h>

#include "work.h"

double from_root(double value);

static int rank, ranks;
static double given, got;

static APART void transport(void) { WORK(6.0 / ranks); }

static APART void chemistry(void) { WORK(4 * part_of(rank, ranks)); } /* cause: imbalance cause: polling */

static APART void remesh(void) { WORK(4 * part_of(ranks - 1 - rank, ranks)); } /* cause: wrapper */

/* An optimiser makes this call a jump, which leaves no return address here. */
static APART void residual(void) {
    MPI_Allreduce(&given, &got, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* place: imbalance */
}

static void step(const char *name) {
    MPI_Request request;
    int is_done = 0;
    transport();
    if (strcmp(name, "imbalance") == 0) {
        chemistry();
        residual();
    } else if (strcmp(name, "wrapper") == 0) {
        remesh();
        got = from_root(given); /* place: wrapper */
    } else if (strcmp(name, "polling") == 0) {
        chemistry();
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done) usleep(100); /* place: polling */
    } else if (strcmp(name, "input") == 0) {
        read_slow_file(is_mended ? 4.0 / ranks : 4);
        MPI_Barrier(MPI_COMM_WORLD); /* place: input */
    }
    if (rank == 0) WORK(0.5);
    for (int sweep = 0; sweep < 100; sweep++) MPI_Allreduce(&given, &got, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    given = from_root(got);
}

int main(int count, char **words) {
    read_arguments(count, words);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int number = 0; number < STEPS; number++) step(words[1]);
    MPI_Finalize();
    return 0;
}
