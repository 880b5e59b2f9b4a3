/* Two threads, or with -DWITH_MPI two ranks, of which the first has a fifth of the second's work and then waits for it
 * in a way of its own: busy_waits HOW MILLISECONDS. With `device` both spin until a timer ends, and
 * `list`, `search` and `polite` are work that looks much like a wait. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static const char *how;
static double unit;

struct shared {
    volatile int done;
    int lock;
    pthread_spinlock_t spin_lock;
};

static int is(const char *name) { return strcmp(how, name) == 0; }

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

#define FOR(units) for (const double end = cpu_seconds() + (units) * unit; cpu_seconds() < end;)

static void work(double units) {
    FOR(units) for (volatile int turn = 0; turn < 2000; turn++) continue;
}

static void wait_for(struct shared *shared) {
    static struct link {
        struct link *volatile next;
    } list[4096];
    if (is("yield")) {
        while (!shared->done) sched_yield();
    } else if (is("spin_lock")) {
        pthread_spin_lock(&shared->spin_lock);
    } else if (is("exchange")) {
        while (__sync_lock_test_and_set(&shared->lock, 1)) continue;
    } else if (is("compare")) {
        while (!__sync_bool_compare_and_swap(&shared->lock, 0, 1)) continue;
    } else if (is("list")) {
        for (int place = 1; place < 4096; place++) list[place - 1].next = &list[place];
        FOR(0.8) for (const struct link *link = list; link; link = link->next) continue;
    } else if (is("search")) {
        FOR(0.8) for (const struct link *link = list; link < list + 4096 && !link->next; link++) continue;
    } else if (is("polite")) {
        FOR(0.8) work(0.002), sched_yield();
    } else {
        while (!shared->done) continue;
    }
}

static volatile sig_atomic_t has_rung;

static void ring(int number) { has_rung = number; }

static void wait_for_device(void) {
    signal(SIGVTALRM, ring);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = unit * 1e6}, NULL);
    while (!has_rung) continue;
}

static void prepare(struct shared *shared) {
    shared->done = 0;
    shared->lock = 1;
    pthread_spin_init(&shared->spin_lock, PTHREAD_PROCESS_SHARED);
    pthread_spin_lock(&shared->spin_lock);
}

static void take_part(struct shared *shared, int is_late) {
    if (is("device")) return wait_for_device();
    work(is_late ? 1 : 0.2);
    if (is_late) {
        shared->done = 1;
        __sync_lock_release(&shared->lock);
        pthread_spin_unlock(&shared->spin_lock);
    } else {
        wait_for(shared);
    }
}

int main(int count, char **words) {
    if (count < 3) return 2;
    how = words[1];
    unit = atof(words[2]) / 1000;
#ifdef WITH_MPI
    struct shared *shared;
    MPI_Win window;
    MPI_Aint size;
    int rank, step;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(sizeof *shared, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &window);
    MPI_Win_shared_query(window, 0, &size, &step, &shared);
    if (rank == 0) prepare(shared);
    MPI_Barrier(MPI_COMM_WORLD);
    take_part(shared, rank == 1);
    MPI_Win_free(&window);
    MPI_Finalize();
#else
    static struct shared shared;
    prepare(&shared);
#pragma omp parallel num_threads(2)
    take_part(&shared, omp_get_thread_num() == 1);
#endif
    return 0;
}
