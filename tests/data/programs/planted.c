/* A program with one planted reason not to scale: planted CAUSE MILLISECONDS [burn]
 *
 * Its work is sleep, which takes as long on a busy machine as on a quiet one. With `burn` it is a busy loop.
 * With -DNO_MPI it is a plain OpenMP program. The figures are for two ranks, or two threads. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifndef NO_MPI
#include <mpi.h>
#endif

static const char *cause;
static double unit;
static int burns, rank, ranks = 1;

static int is(const char *name) { return strcmp(cause, name) == 0; }

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void work(double units) {
    const double end = seconds(CLOCK_MONOTONIC) + units * unit;
    if (!burns) usleep(units * unit * 1e6);
    while (seconds(CLOCK_MONOTONIC) < end)
        for (volatile int turn = 0; turn < 2000; turn++) continue;
}

static void *use_a_cpu(void *unused) {
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 0.15) continue;
    return unused;
}

static void meet(void) {
#ifndef NO_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
}

#ifndef NO_MPI
/* Stands for a slow network: the reduction itself takes the time, and every rank waits for it. */
static void slow_sum(void *in, void *out, int *count, MPI_Datatype *type) {
    (void)in, (void)out, (void)count, (void)type;
    work(1);
}

static void communicate(void) {
    MPI_Op operation;
    int given = 1, got;
    MPI_Op_create(slow_sum, 1, &operation);
    MPI_Reduce(&given, &got, 1, MPI_INT, operation, 0, MPI_COMM_WORLD);
    MPI_Op_free(&operation);
}
#else
static void communicate(void) {}
#endif

static void in_team(void) {
    const int thread = omp_get_thread_num(), threads = omp_get_num_threads();
    if (is("openmp_balance")) { /* 0.6, at the closing barrier */
        work(thread == threads - 1 ? 1 : 0.2);
    } else if (is("barriers")) { /* 0.6, although both threads work as long */
        work(thread == 0 ? 0.5 : 0.1);
#pragma omp barrier
        work(thread == 0 ? 0.1 : 0.5);
    } else if (is("critical")) { /* 0.5 */
#pragma omp critical
        work(0.5);
    } else if (is("tasks")) { /* 0.75: three tasks, which run inside a barrier */
#pragma omp single nowait
        for (int task = 0; task < 3; task++) {
#pragma omp task
            work(0.5);
        }
    } else if (is("funneled")) { /* mpi_balance is 0.6, and the team waits while its master is in MPI */
        work(rank == ranks - 1 ? 1 : 0.2);
#pragma omp master
        meet();
#pragma omp barrier
    } else if (is("nested")) {
#pragma omp parallel num_threads(2)
        work(0.1);
    } else {
        work(1.0 / threads / ranks);
    }
}

static void step(void) {
    if (is("mpi_balance")) { /* 0.6 */
        work(rank == ranks - 1 ? 1 : 0.2);
    } else if (is("mpi_communication")) { /* 0.5 */
        work(1);
        communicate();
    } else if (is("computation")) { /* 0.5: each rank repeats all the work */
        work(1);
    } else if (is("openmp_serial")) { /* 0.6 */
        work(0.8);
#pragma omp parallel for schedule(dynamic)
        for (int part = 0; part < 2; part++) work(0.2);
    } else if (is("pthreads")) {
        pthread_t other;
        pthread_create(&other, NULL, use_a_cpu, NULL);
        pthread_join(other, NULL);
    } else {
#pragma omp parallel
        in_team();
    }
    meet();
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    cause = argv[1], unit = atof(argv[2]) / 1000, burns = argc > 3;
    omp_set_max_active_levels(is("nested") ? 2 : 1);
#ifndef NO_MPI
    int support;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &support);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    step();
    step();
    if (is("vanishes")) _exit(0);
#ifndef NO_MPI
    MPI_Finalize();
#endif
    return 0;
}
