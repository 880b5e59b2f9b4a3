/* Divides each thread's time into work, MPI and waiting. It goes by the clock and not by CPU time, so it does not
 * matter whether a thread spins, yields or sleeps while it waits. */
#include "probe.h"

#define MAX_TEAM 4096

/* One thread's time in the present region. Only that thread writes it, and the main one reads it after the region's
 * last barrier. Each has its own cache line, so that the threads do not slow one another. */
struct part {
    int64_t work, mpi;
} __attribute__((aligned(128)));

struct sums sums;
PER_THREAD struct thread self;
struct thread *main_thread;

static struct part parts[MAX_TEAM];
static int64_t region_start;
static unsigned region_team;

void start_accounts(void) {
    /* A region that is open now began before the time that is measured. */
    sums = (struct sums){.untimed_regions = region_team > 0};
    main_thread = &self;
    know_this_thread();
}

int swap_reasons_to_wait(int reasons) {
    const int before = self.reasons_to_wait;
    self.reasons_to_wait = reasons;
    if (self.part && before == 0 && reasons != 0) self.part->work += now() - self.since;
    if (self.part && before != 0 && reasons == 0) self.since = now();
    return before;
}

void begin_wait(void) { swap_reasons_to_wait(self.reasons_to_wait + 1); }

void end_wait(void) {
    if (self.reasons_to_wait > 0) swap_reasons_to_wait(self.reasons_to_wait - 1);
}

void book_mpi(int64_t start, int64_t end) {
    if (self.part) {
        self.part->mpi += end - start;
        /* Its work then seems to have begun that much later. */
        self.since += end - start;
    } else if (&self == main_thread) {
        sums.mpi += end - start;
    } else {
        __atomic_fetch_add(&sums.stray_mpi, end - start, __ATOMIC_RELAXED);
    }
}

bool leads_timed_region(void) { return &self == main_thread && self.level == 1 && !self.is_in_mpi; }

void note_untimed_region(void) { __atomic_fetch_add(&sums.untimed_regions, 1, __ATOMIC_RELAXED); }

void begin_region(void) {
    self.level++;
    if (leads_timed_region()) region_start = now();
}

void join_region(bool is_timed, unsigned index, unsigned team) {
    if (!is_timed || team > MAX_TEAM) {
        /* A team of one is its thread going on with its work. */
        if (team > 1 && index == 0) note_untimed_region();
        return;
    }
    if (index == 0) region_team = team;
    know_this_thread();
    self.part = &parts[index];
    *self.part = (struct part){0, 0};
    self.reasons_to_wait = 0;
    self.since = now();
}

static int64_t larger(int64_t one, int64_t other) { return one > other ? one : other; }

static void book_region(int64_t duration) {
    int64_t most_work = 0, most_mpi = 0;
    for (unsigned index = 0; index < region_team; index++) {
        sums.work += parts[index].work;
        most_work = larger(most_work, parts[index].work);
        most_mpi = larger(most_mpi, parts[index].mpi);
    }
    /* MPI holds up the rank only for as long as it does not run beside the work of the busiest thread. */
    const int64_t spare = larger(duration - most_work, 0), mpi = most_mpi < spare ? most_mpi : spare;
    sums.mpi += mpi;
    sums.regions += duration - mpi;
    sums.team_time += (duration - mpi) * region_team;
    sums.region_count++;
    sums.widest_team = larger(sums.widest_team, region_team);
}

void end_region(void) {
    if (leads_timed_region() && region_team > 0) {
        book_region(now() - region_start);
        region_team = 0;
        self.part = NULL;
        self.reasons_to_wait = 0;
    }
    self.level--;
}
