/* Uses known CPU times, however busy the machine: 0.4 s in `heavy`, and 0.2 s in `light` on a second thread.
 *
 * That thread is still there at the end, as an OpenMP runtime's is. With the argument `join` it is not,
 * with `fork` a child repeats `heavy`, and with `crash` the program dies after printing its result.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef REGIONS
#include <papi.h>
#else
#define PAPI_hl_region_begin(name)
#define PAPI_hl_region_end(name)
#endif

static sem_t finished;
static int joined;

static double cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define SPIN(seconds) \
    for (double end = cpu_time() + seconds; cpu_time() < end;) \
        for (volatile int i = 0; i < 200000; i++)

__attribute__((noinline)) void heavy(void) { SPIN(0.4); }

__attribute__((noinline)) void *light(void *unused) {
    SPIN(0.2);
    sem_post(&finished);
    if (!joined) pause();
    return unused;
}

int main(int argc, char **argv) {
    const char *ending = argc > 1 ? argv[1] : "";
    pthread_t thread;
    joined = strcmp(ending, "join") == 0;
    sem_init(&finished, 0, 0);
    pthread_create(&thread, NULL, light, NULL);
    PAPI_hl_region_begin("heavy");
    heavy();
    PAPI_hl_region_end("heavy");
    sem_wait(&finished);
    if (joined) pthread_join(thread, NULL);
    if (strcmp(ending, "fork") == 0 && fork() == 0) {
        heavy();
        _exit(0);
    }
    wait(NULL);
    printf("done with LC_ALL=%s PATH=%s\n", getenv("LC_ALL") ? getenv("LC_ALL") : "unset", getenv("PATH"));
    fflush(stdout);
    if (strcmp(ending, "crash") == 0) raise(SIGSEGV);
    return 0;
}
