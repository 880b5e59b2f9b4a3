/* Jacobi sweeps over a square grid of fixed global size, its rows shared among MPI ranks and OpenMP threads.
 *
 *     jacobi [--size N] [--steps N] [--heavy-share N]
 *
 * `--heavy-share 2` gives the first thread of rank 0 twice the rows of any other thread.
 *
 * The grid starts as a product of sines, which each sweep scales by a known factor, so every cell is
 * checked against the exact answer. No floating-point sum crosses threads: the checksum is the same,
 * bit for bit, for any number of ranks and threads.
 */
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double TOLERANCE = 1e-10;

struct job {
    long size, steps, heavy_share;
    int rank, ranks, threads;
};

/* For faults that every rank sees alike. */
static _Noreturn void refuse(const struct job *job, const char *message) {
    if (job->rank == 0) fprintf(stderr, "jacobi: %s\n", message);
    MPI_Finalize();
    exit(2);
}

static void read_options(struct job *job, int argc, char **argv) {
    for (int i = 1; i < argc; i += 2) {
        long *option = strcmp(argv[i], "--size") == 0          ? &job->size
                       : strcmp(argv[i], "--steps") == 0       ? &job->steps
                       : strcmp(argv[i], "--heavy-share") == 0 ? &job->heavy_share
                                                               : NULL;
        char *end = NULL;
        long value = i + 1 < argc ? strtol(argv[i + 1], &end, 10) : 0;
        if (option == NULL || value < 1 || value > 1000000 || *end != '\0')
            refuse(job, "the options are --size, --steps and --heavy-share, each from 1 to 1000000");
        *option = value;
    }
}

static int count_threads(const struct job *job) {
    int threads = 0, fewest, most;
    omp_set_dynamic(0);
#pragma omp parallel reduction(+ : threads)
    threads++;
    MPI_Allreduce(&threads, &fewest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    MPI_Allreduce(&threads, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (fewest != most) refuse(job, "the ranks have different thread counts; OMP_NUM_THREADS must reach them all");
    return threads;
}

static long shares(const struct job *job) { return (long)job->ranks * job->threads + job->heavy_share - 1; }

/* How many rows of the whole grid come before those of one of this rank's threads. */
static long rows_before(const struct job *job, int thread) {
    long worker = (long)job->rank * job->threads + thread;
    return worker == 0 ? 0 : job->size * (worker + job->heavy_share - 1) / shares(job);
}

/* The same within the rank's own block, whose row 0 is a copy of its neighbour's last. */
static long first_row(const struct job *job, int thread) {
    return 1 + rows_before(job, thread) - rows_before(job, 0);
}

static double *zeros(long count) {
    double *cells = calloc((size_t)count, sizeof *cells);
    if (cells == NULL) {
        fprintf(stderr, "jacobi: out of memory\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return cells;
}

static void exchange_edges(const struct job *job, double *block) {
    const int width = (int)job->size + 2;
    const long last = first_row(job, job->threads) - 1;
    const int above = job->rank > 0 ? job->rank - 1 : MPI_PROC_NULL;
    const int below = job->rank + 1 < job->ranks ? job->rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(block + width, width, MPI_DOUBLE, above, 0, block + (last + 1) * width, width, MPI_DOUBLE,
                 below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(block + last * width, width, MPI_DOUBLE, below, 1, block, width, MPI_DOUBLE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Kept out of line so that a profiler shows it under this name with any compiler. */
__attribute__((noinline)) static void sweep(const struct job *job, int thread, const double *restrict from,
                                            double *restrict to) {
    const long size = job->size, width = size + 2, end = first_row(job, thread + 1);
    for (long row = first_row(job, thread); row < end; row++)
        for (long cell = row * width + 1; cell <= row * width + size; cell++)
            to[cell] = 0.25 * ((from[cell - 1] + from[cell + 1]) + (from[cell - width] + from[cell + width]));
}

/* Prints the result on rank 0, and tells every rank whether it is right. */
static int report(const struct job *job, const double *block, const double *wave, double decay, double seconds) {
    const long width = job->size + 2, offset = rows_before(job, 0), end = first_row(job, job->threads);
    double error = 0, worst, slowest;
    uint64_t bits, sum = 0, checksum;
    for (long row = 1; row < end; row++)
        for (long column = 1; column <= job->size; column++) {
            const double cell = block[row * width + column];
            error = isnan(cell) ? HUGE_VAL : fmax(error, fabs(cell - decay * wave[offset + row] * wave[column]));
            memcpy(&bits, &cell, sizeof bits);
            sum += bits;
        }
    MPI_Allreduce(&error, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(&sum, &checksum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (job->rank == 0) {
        printf("size: %ld\nsteps: %ld\nranks: %d\nthreads: %d\n", job->size, job->steps, job->ranks, job->threads);
        printf("checksum: %016" PRIx64 "\nerror: %.3e\nsolve time: %.6f s\n", checksum, worst, slowest);
        if (worst > TOLERANCE) fprintf(stderr, "jacobi: wrong answer: the error is above %g\n", TOLERANCE);
    }
    return worst <= TOLERANCE;
}

int main(int argc, char **argv) {
    struct job job = {.size = 1024, .steps = 400, .heavy_share = 1};
    int support;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &support);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
    if (support < MPI_THREAD_FUNNELED) refuse(&job, "this MPI does not support threads");
    read_options(&job, argc, argv);
    job.threads = count_threads(&job);
    if (job.size < shares(&job)) refuse(&job, "some thread would have no row; raise --size");

    const long width = job.size + 2, offset = rows_before(&job, 0);
    const long cells = (first_row(&job, job.threads) + 1) * width;
    const double angle = acos(-1.0) / (double)(job.size + 1);
    double *wave = zeros(width), *block = zeros(cells), *next = zeros(cells);
    for (long i = 1; i <= job.size; i++) wave[i] = sin(angle * (double)i);

    /* The thread that will update a row touches it first, which puts it in that thread's NUMA node. */
#pragma omp parallel for schedule(static, 1)
    for (int thread = 0; thread < job.threads; thread++)
        for (long row = first_row(&job, thread); row < first_row(&job, thread + 1); row++)
            for (long column = 1; column <= job.size; column++)
                block[row * width + column] = next[row * width + column] = wave[offset + row] * wave[column];

    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (long step = 0; step < job.steps; step++) {
        exchange_edges(&job, block);
#pragma omp parallel for schedule(static, 1)
        for (int thread = 0; thread < job.threads; thread++) sweep(&job, thread, block, next);
        double *old = block;
        block = next;
        next = old;
    }
    const double seconds = MPI_Wtime() - start;

    const int right = report(&job, block, wave, pow(cos(angle), (double)job.steps), seconds);
    free(wave);
    free(block);
    free(next);
    MPI_Finalize();
    return right ? 0 : 1;
}
