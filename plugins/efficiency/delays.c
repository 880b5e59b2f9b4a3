/* Tells for how long a thread had no CPU, which is the clock's time less its CPU time, and whether it slept or was ready. */
#include "probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These are in nanoseconds. A shorter gap is not worth asking the kernel about. */
#define LEAST_GAP 50000
/* Even on an idle CPU a thread takes up to this long to wake, which is the price of sleeping and no contention. */
#define WAKING 50000

int64_t untold_delay;

static PER_THREAD struct {
    int64_t clock, cpu;
    /* What the kernel last said, and the sum of the short gaps since then. */
    int64_t ready, sleeps, preemptions, passed_over;
} last;

/* Returns the thread's time in the kernel's run queue, or -1. No descriptor is kept, since the program may close it. */
static int64_t time_ready(void) {
    char path[64], text[96] = "";
    long long running = 0, ready = 0;
    snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", syscall(SYS_gettid));
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return -1;
    const bool is_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    /* A kernel that keeps no such figures gives zeros. */
    return is_read && sscanf(text, "%lld %lld", &running, &ready) == 2 && running + ready > 0 ? ready : -1;
}

struct delay look_at_delays(int64_t excused, int64_t limit) {
    const int64_t clock = read_clock(CLOCK_MONOTONIC);
    const double rate = ticks_in_a_nanosecond(clock);
    const int64_t cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const int64_t gap = clock - last.clock - (cpu - last.cpu);
    last.clock = clock;
    last.cpu = cpu;
    if (gap < LEAST_GAP) {
        last.passed_over += gap;
        return (struct delay){0, 0};
    }
    const int error = errno;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    const int64_t ready = time_ready();
    errno = error;
    const int64_t sleeps = usage.ru_nvcsw - last.sleeps;
    const int64_t delay = larger(smaller((int64_t)((double)gap * rate) - excused, limit), 0);
    /* A thread that never slept was kept from its CPU, if not by the kernel then by a hypervisor. */
    int64_t contention = delay;
    if (sleeps > 0) {
        const int64_t queued = ready - last.ready - larger(last.passed_over, 0) - sleeps * WAKING;
        contention = ready < 0 ? 0 : larger(smaller((int64_t)((double)queued * rate) - excused, delay), 0);
        if (ready < 0 && usage.ru_nivcsw > last.preemptions) __atomic_fetch_add(&untold_delay, delay, __ATOMIC_RELAXED);
    }
    last.ready = ready;
    last.sleeps = usage.ru_nvcsw;
    last.preemptions = usage.ru_nivcsw;
    last.passed_over = 0;
    return (struct delay){contention, delay - contention};
}
