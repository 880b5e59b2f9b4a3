/* Latency and two-way bandwidth between two MPI ranks, for message sizes from 8 bytes up in steps of 4x.
 *
 *     pingpong [LARGEST_SIZE [ROUNDS]]
 *
 * Each figure is the median of its rounds, so a rank that loses its CPU for a moment does not move it.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 8, WARM_UP = 10 };

typedef void exchange(int rank, char *out, char *in, int size);

static void there_and_back(int rank, char *out, char *in, int size) {
    if (rank == 0) MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void both_ways(int rank, char *out, char *in, int size) {
    MPI_Request requests[2 * WINDOW];
    MPI_Status statuses[2 * WINDOW];
    for (int i = 0; i < WINDOW; i++) MPI_Irecv(in + (size_t)i * size, size, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < WINDOW; i++) MPI_Isend(out, size, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, &requests[WINDOW + i]);
    MPI_Waitall(2 * WINDOW, requests, statuses);
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_seconds(exchange *once, int rank, char *out, char *in, int size, double *times, int rounds) {
    for (int round = -WARM_UP; round < rounds; round++) {
        const double start = MPI_Wtime();
        once(rank, out, in, size);
        if (round >= 0) times[round] = MPI_Wtime() - start;
    }
    qsort(times, (size_t)rounds, sizeof *times, ascending);
    return times[rounds / 2];
}

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "pingpong: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const long largest = argc > 1 ? strtol(argv[1], NULL, 10) : 1 << 21, rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 100;
    if (ranks != 2) fail("it needs exactly 2 ranks");
    if (largest < 8 || largest > 1 << 27 || rounds < 1 || rounds > 1000000) fail("the size is from 8 to 2^27, the rounds from 1 to 10^6");

    char *out = malloc((size_t)largest), *in = calloc(WINDOW, (size_t)largest);
    double *times = calloc((size_t)rounds, sizeof *times);
    if (out == NULL || in == NULL || times == NULL) fail("out of memory");
    memset(out, 'a' + rank, (size_t)largest);

    for (int size = 8; size <= largest; size *= 4) {
        const double round_trip = median_seconds(there_and_back, rank, out, in, size, times, (int)rounds);
        const double window = median_seconds(both_ways, rank, out, in, size, times, (int)rounds);
        if (in[(size_t)WINDOW * size - 1] != 'a' + (1 - rank)) fail("a message arrived damaged");
        if (rank == 0) printf("size %d latency %.3f us bandwidth %.2f MB/s\n", size, round_trip / 2 * 1e6, 2.0 * WINDOW * size / window / 1e6);
    }
    free(out);
    free(in);
    free(times);
    MPI_Finalize();
    return 0;
}
