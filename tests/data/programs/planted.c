/* A program with one planted reason not to scale: planted CAUSE MILLISECONDS
 *
 * Its work is an amount of CPU time, which is the same on a busy machine as on a quiet one.
 * With -DNO_MPI it is a plain OpenMP program. The figures are for two ranks, or two threads. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifndef NO_MPI
#include <mpi.h>
#endif

static const char *cause;
static double unit;
static int rank, ranks = 1;

static int is(const char *name) { return strcmp(cause, name) == 0; }

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void work(double units) {
    const double end = seconds(CLOCK_THREAD_CPUTIME_ID) + units * unit;
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < end)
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

/* Waits for the other ranks in a loop of tests, and sleeps or works between them. */
static void poll(useconds_t sleep, int pieces_of_work) {
    MPI_Request request;
    int is_done = 0;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int piece = 0; piece < pieces_of_work; piece++) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        work(1.0 / pieces_of_work);
    }
    while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done)
        if (sleep) usleep(sleep);
}
#else
static void communicate(void) {}
static void poll(useconds_t sleep, int pieces_of_work) { (void)sleep, (void)pieces_of_work; }
#endif

#pragma omp declare reduction(slowly : int : work(0.5), omp_out += omp_in)

static int item;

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
    } else if (is("undeferred") || is("taskwait")) { /* 0.5: one thread runs a task that the other waits for */
        static int has_begun;
#pragma omp single
        {
            has_begun = 0;
#pragma omp task depend(out : item)
            __atomic_store_n(&has_begun, 1, __ATOMIC_RELAXED), work(1);
            while (!__atomic_load_n(&has_begun, __ATOMIC_RELAXED)) usleep(100);
            if (is("taskwait")) {
#pragma omp taskwait depend(in : item)
            }
#pragma omp task if (0) depend(in : item)
            item++;
        }
    } else if (is("ordered")) { /* 0.5 */
#pragma omp for ordered(1) schedule(static, 1)
        for (int turn = 0; turn < 10; turn++) {
#pragma omp ordered depend(sink : turn - 1)
            work(0.1);
#pragma omp ordered depend(source)
        }
    } else if (is("reduction")) { /* 0.5: the threads take turns at combining */
#pragma omp for reduction(slowly : item)
        for (int turn = 0; turn < 2; turn++) item++;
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
    } else if (is("spinning") || is("napping")) { /* mpi_balance is 0.6 */
        work(rank == ranks - 1 ? 1 : 0.2);
        poll(is("napping") ? 100 : 0, 0);
    } else if (is("overlapping")) { /* mpi_balance is 0.6, as work between tests is no wait */
        if (rank != ranks - 1) work(0.2);
        poll(0, rank == ranks - 1 ? 1000 : 0);
    } else if (is("off_cpu")) { /* 0.5: one rank waits for a file, and the others for it */
        work(0.5);
        if (rank == 0) usleep(0.5 * unit * 1e6);
    } else if (is("sleeping_thread")) { /* off_cpu is 0.5 */
#pragma omp parallel
        {
            work(0.5);
            if (omp_get_thread_num() == 1) usleep(0.5 * unit * 1e6);
        }
    } else if (is("forks")) {
#pragma omp parallel
        work(0);
        if (fork() == 0) use_a_cpu(NULL), _exit(0);
        wait(NULL);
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
    cause = argv[1], unit = atof(argv[2]) / 1000;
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
