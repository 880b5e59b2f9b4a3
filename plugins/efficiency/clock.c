/* Two readings of the system's clock would be most of what we add to an MPI call. The CPU's own counter costs less, and
 * is safe wherever the kernel itself tells the time by it. Its rate follows from the two clocks over the whole run. */
#include "probe.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool ticks_are_cycles;

static int64_t first_tick, first_nanosecond, started;
static double nanoseconds_in_a_tick;

static bool kernel_trusts_cycles(void) {
    char name[8] = "";
    const int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool is_read = read(file, name, sizeof name - 1) > 0;
    close(file);
    return is_read && strcmp(name, "tsc\n") == 0;
}

/* Tries again if the thread lost its CPU between the two clocks, which would put the rate out. */
static void read_both(int64_t *tick, int64_t *nanosecond) {
    for (int tries = 0; tries < 10; tries++) {
        *nanosecond = read_clock(CLOCK_MONOTONIC);
        *tick = now();
        if (read_clock(CLOCK_MONOTONIC) - *nanosecond < 2000) return;
    }
}

void start_clock(void) {
    if (first_nanosecond == 0) {
        ticks_are_cycles = kernel_trusts_cycles();
        read_both(&first_tick, &first_nanosecond);
    }
    started = read_clock(CLOCK_MONOTONIC);
}

double ticks_in_a_nanosecond(int64_t nanosecond) {
    return (double)larger(now() - first_tick, 1) / (double)larger(nanosecond - first_nanosecond, 1);
}

int64_t stop_clock(void) {
    int64_t tick, nanosecond;
    read_both(&tick, &nanosecond);
    nanoseconds_in_a_tick = (double)(nanosecond - first_nanosecond) / (double)(tick > first_tick ? tick - first_tick : 1);
    return nanosecond - started;
}

int64_t nanoseconds(int64_t ticks) { return ticks > 0 ? (int64_t)((double)ticks * nanoseconds_in_a_tick) : 0; }
