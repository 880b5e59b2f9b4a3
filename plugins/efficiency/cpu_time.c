/* Threads that we never hear of, such as plain pthreads or those of a static OpenMP runtime, would make the cores
 * look idle. Their CPU time is what is left of the process's after that of the threads that we know. */
#include "probe.h"

#include <pthread.h>

#define MAX_THREADS 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t at_thread_exit;
static bool has_key;
/* Zero marks a free place: it is CLOCK_REALTIME, and so no thread's clock. */
static clockid_t clocks[MAX_THREADS];
static int64_t time_of_ended;
static PER_THREAD bool is_known;

static void retire(void *place) {
    pthread_mutex_lock(&lock);
    time_of_ended += read_clock(CLOCK_THREAD_CPUTIME_ID);
    *(clockid_t *)place = 0;
    pthread_mutex_unlock(&lock);
}

static void make_key(void) { has_key = pthread_key_create(&at_thread_exit, retire) == 0; }

void know_this_thread(void) {
    if (is_known) return;
    is_known = true;
    pthread_once(&once, make_key);
    pthread_mutex_lock(&lock);
    int place = 0;
    while (place < MAX_THREADS && clocks[place]) place++;
    if (has_key && place < MAX_THREADS && pthread_getcpuclockid(pthread_self(), &clocks[place]) == 0)
        pthread_setspecific(at_thread_exit, &clocks[place]);
    pthread_mutex_unlock(&lock);
}

int64_t cpu_time_of_strangers(void) {
    pthread_mutex_lock(&lock);
    int64_t known = time_of_ended;
    for (int place = 0; place < MAX_THREADS; place++)
        if (clocks[place]) known += read_clock(clocks[place]);
    pthread_mutex_unlock(&lock);
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - known;
}
