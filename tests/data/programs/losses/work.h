/* What the programs with a planted loss share. Each is started as PROGRAM CASE MILLISECONDS [mended].
 *
 * Each case has a decoy that takes more time and scales perfectly, and a second, smaller loss. A comment
 * `place: CASE` marks the line that must be named, and `cause: CASE` the work that is to blame. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define STEPS 4
#define APART __attribute__((noinline))

static double unit;
static int is_mended;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Work is an amount of CPU time, which is the same on a busy machine. A macro puts it on its caller's line. */
#define WORK(units) \
    for (const double end = cpu_seconds() + (units) * unit; cpu_seconds() < end;) \
        for (volatile int turn = 0; turn < 20000; turn = turn + 1) continue

/* Blocks in read(), as on a slow file server. */
static void read_slow_file(double units) {
    const int64_t wait = (int64_t)(units * unit * 1e9);
    const struct itimerspec timer = {{0, 0}, {wait / 1000000000, wait % 1000000000}};
    const int file = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t data;
    if (timerfd_settime(file, 0, &timer, NULL) != 0 || read(file, &data, sizeof data) < 0) abort();
    close(file);
}

/* The last worker's part of some uneven work is all of it. */
static double part_of(int worker, int workers) { return is_mended ? 1.0 / workers : worker == workers - 1; }

static void read_arguments(int count, char **words) {
    if (count < 3) exit(2);
    unit = atof(words[2]) / 1000 / STEPS;
    is_mended = count > 3 && strcmp(words[3], "mended") == 0;
}
