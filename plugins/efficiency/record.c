/* Adds this process's record to its rank's file, if it used MPI or OpenMP. The parser `efficiency` has the format.
 * An MPI program is measured from MPI_Init to MPI_Finalize, and any other from its start to its exit. */
#include "probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The text has room for full tables. Only the part that is written takes memory. */
static char path[PATH_MAX], text[4 << 20];
static size_t length;
/* A forked child inherits the sums, and must not report them again. */
static pid_t owner;
static int64_t cpu_at_start, strangers_at_start;
static bool uses_mpi, is_closed;
static int world_rank, world_size;

void add_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int added = vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    if (added > 0 && (size_t)added < sizeof text - length) length += (size_t)added;
}

/* One write, so that the records of processes that end together do not mix. */
static void write_lines(void) {
    if (*path) {
        const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (file < 0 || write(file, text, length) != (ssize_t)length)
            fprintf(stderr, "scalerun: the efficiency probe cannot write %s: %s\n", path, strerror(errno));
        if (file >= 0) close(file);
    }
    length = 0;
}

static void start_measuring(bool samples) {
    owner = getpid();
    know_this_thread();
    if (samples) start_sampling();
    strangers_at_start = cpu_time_of_strangers();
    cpu_at_start = cpu_time_of_all();
    start_clock();
    start_accounts(site_at("start", 0, 0));
}

/* The path is copied, since a program may clear its environment. */
__attribute__((constructor)) static void at_start(void) {
    const int error = errno;
    const char *wanted = getenv("SCALERUN_EFFICIENCY_FILE");
    if (wanted && strlen(wanted) < sizeof path) strcpy(path, wanted);
    withdraw_weak_imports();
    /* Shells and other helpers are not worth sampling. But the first sampler on a node takes 10 ms or more to start, and
     * those within a second of it do not, so the trial load before the run's clock starts one. */
    const bool is_trial = strncmp(path, "/dev/null/", 10) == 0;
    if (!uses_mpi) start_measuring(is_trial || dlsym(RTLD_NEXT, "GOMP_parallel"));
    dlerror();
    errno = error;
}

void open_mpi_record(int rank, int size) {
    uses_mpi = true;
    world_rank = rank;
    world_size = size;
    /* This line without a record after it shows that the rank never reached MPI_Finalize. */
    add_line("started\n");
    write_lines();
    start_measuring(true);
}

static void add_region_line(const char *kind, struct region_sums regions) {
    add_line("%s %" PRId64 " %" PRId64 " %" PRId64 "\n", kind, nanoseconds(regions.time), nanoseconds(regions.team_time),
             nanoseconds(regions.work));
}

void close_record(struct entry *site) {
    if (is_closed || owner != getpid()) return;
    close_accounts(site);
    const int64_t elapsed = stop_clock();
    is_closed = true;
    const int64_t strangers = cpu_time_of_strangers() - strangers_at_start;
    /* The time of a region that is still open has not been booked. */
    if (main_thread != &self || self.level > 0) note_untimed_region();
    if (uses_mpi && world_rank < 0) add_line("unknown_mpi\n");
    if (uses_mpi && world_rank >= 0) add_line("world %d %d\n", world_rank, world_size);
    add_line("elapsed %" PRId64 "\n", elapsed);
    add_line("mpi %" PRId64 " %" PRId64 "\n", nanoseconds(sums.mpi), nanoseconds(sums.stray_mpi));
    add_line("regions %" PRId64 " %" PRId64 " %" PRId64 "\n", sums.region_count, sums.untimed_regions, sums.widest_team);
    add_region_line("in_regions", sums.regions);
    add_region_line("on_cpu", sums.on_cpu);
    add_line("delays %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", nanoseconds(sums.delay.contention),
             nanoseconds(sums.delay.off_cpu), nanoseconds(sums.contention_in_mpi), nanoseconds(untold_delay));
    add_line("spun %" PRId64 " %" PRId64 "\n", sums.spun[0] + nanoseconds(sums.yielded[0]), sums.spun[1] + nanoseconds(sums.yielded[1]));
    add_line("cpu %" PRId64 " %" PRId64 "\n", larger(cpu_time_of_all() - cpu_at_start, 0), larger(strangers, 0));
    add_mpi_lines();
    add_place_lines();
    add_line("end\n");
    write_lines();
}

__attribute__((destructor)) static void at_exit(void) {
    if (!uses_mpi && (sums.region_count > 0 || sums.untimed_regions > 0)) close_record(site_at("exit", 0, 0));
}
