/* Threads that we never hear of, such as plain pthreads or those of a static OpenMP runtime, would make the cores
 * look idle, and so would child processes. Their CPU time is what is left after that of the threads that we know. */
#include "probe.h"

#include <pthread.h>
#include <sys/resource.h>

#define MAX_THREADS 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t at_thread_exit;
static bool has_key, is_forked;
/* Zero marks a free place: it is CLOCK_REALTIME, and so no thread's clock. */
static clockid_t clocks[MAX_THREADS];
static int64_t time_of_ended;
static PER_THREAD bool is_known;

static void retire(void *place) {
    if (is_forked) return;
    stop_sampling(true);
    pthread_mutex_lock(&lock);
    time_of_ended += read_clock(CLOCK_THREAD_CPUTIME_ID);
    *(clockid_t *)place = 0;
    pthread_mutex_unlock(&lock);
}

/* A forked child writes no record. It must leave the lock alone, which another thread may have held at the fork. */
static void after_fork(void) {
    is_forked = true;
    stop_sampling(false);
}

static void make_key(void) {
    has_key = pthread_key_create(&at_thread_exit, retire) == 0;
    pthread_atfork(NULL, NULL, after_fork);
}

void know_this_thread(void) {
    if (is_known || is_forked) return;
    is_known = true;
    pthread_once(&once, make_key);
    pthread_mutex_lock(&lock);
    int place = 0;
    while (place < MAX_THREADS && clocks[place]) place++;
    if (has_key && place < MAX_THREADS && pthread_getcpuclockid(pthread_self(), &clocks[place]) == 0)
        pthread_setspecific(at_thread_exit, &clocks[place]);
    pthread_mutex_unlock(&lock);
}

bool may_sample(void) { return !is_forked && has_key && pthread_getspecific(at_thread_exit); }

int64_t cpu_time_of_all(void) {
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    const int64_t seconds = children.ru_utime.tv_sec + children.ru_stime.tv_sec;
    const int64_t microseconds = children.ru_utime.tv_usec + children.ru_stime.tv_usec;
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) + (seconds * 1000000 + microseconds) * 1000;
}

int64_t cpu_time_of_strangers(void) {
    pthread_mutex_lock(&lock);
    int64_t known = time_of_ended;
    for (int place = 0; place < MAX_THREADS; place++)
        if (clocks[place]) known += read_clock(clocks[place]);
    pthread_mutex_unlock(&lock);
    return cpu_time_of_all() - known;
}
