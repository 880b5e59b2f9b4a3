/* Divides each thread's time into work, MPI and waiting. It goes by the clock and not by CPU time, so it does not
 * matter whether a thread spins, yields or sleeps while it waits. */
#include "probe.h"

#define MAX_TEAM 4096
/* These are in microseconds. A thread looks at its delays at most this often, since that takes a system call. */
#define LOOK_EVERY 200
/* A gap between two polls is also part of the wait if it is long enough for a sleep and spent asleep. */
#define SHORTEST_SLEEP 40

/* One thread's time in the present region. Only that thread writes it, and the main one reads it after the region's
 * last barrier. Each has its own cache line, so that the threads do not slow one another. */
struct part {
    int64_t work, mpi;
    /* The delays that `work` includes, and the time without a CPU that it does not. */
    struct delay delay;
    int64_t contention_in_waits;
    /* When its present wait began, or 0. The others read this to tell whether they are late. */
    int64_t waits_since;
} __attribute__((aligned(128)));

struct sums sums;
PER_THREAD struct thread self;
struct thread *main_thread;

static struct part parts[MAX_TEAM];
static int64_t region_start;
static unsigned region_team;
/* The site at which the main thread is or last was. The team reads only its copy, which changes less often. */
static struct entry *last_site, *region_site;

static struct delay look(int64_t at, int64_t excused, int64_t limit) {
    self.looked_at = at;
    self.worked = 0;
    return look_at_delays(excused, limit);
}

/* The time since the last look may hold both work and waits. Each is charged only what cannot have been the other's. */
static inline struct delay delay_in_work(int64_t at) {
    self.worked += at - self.since;
    const int64_t window = at - self.looked_at;
    return window < about(LOOK_EVERY) ? (struct delay){0, 0} : look(at, window - self.worked, self.worked);
}

static void add_delay(struct delay *sum, struct delay more) {
    sum->contention += more.contention;
    sum->off_cpu += more.off_cpu;
}

/* When the first of the team's waiting threads began to wait, or `at` if all work. */
static int64_t first_wait(int64_t at) {
    const unsigned team = __atomic_load_n(&region_team, __ATOMIC_RELAXED);
    for (unsigned index = 0; index < team; index++) {
        const int64_t since = __atomic_load_n(&parts[index].waits_since, __ATOMIC_RELAXED);
        if (since >= region_start) at = smaller(at, since);
    }
    return at;
}

static inline void book_yields(void) {
    if (self.yielded) __atomic_fetch_add(&sums.yielded[self.part != NULL], self.yielded, __ATOMIC_RELAXED);
    self.yielded = 0;
}

/* In a region, only the samples of work that another thread waited for are kept. */
static void stop_work_in_region(int64_t at, struct delay delay) {
    self.part->work += at - self.since;
    add_delay(&self.part->delay, delay);
    book_yields();
    if (has_samples()) take_samples(region_site, first_wait(at));
    __atomic_store_n(&self.part->waits_since, at, __ATOMIC_RELAXED);
    self.since = at;
}

static inline void stop_serial_work(int64_t at, struct delay delay, struct entry *site) {
    /* A site is nearly always followed by the same one as last time, which spares the search. */
    struct entry *stretch = last_site ? last_site->link : NULL;
    if (!stretch || stretch->key[1] != (word)site) stretch = stretch_between(last_site, site);
    if (stretch) stretch->time += at - self.since;
    add_delay(&sums.delay, delay);
    book_yields();
    if (has_samples()) take_samples(stretch, 0);
    self.since = at;
}

/* Returns the time for which the wait that ends here was ready but had no CPU. */
static inline int64_t start_work(int64_t at) {
    const int64_t window = at - self.looked_at;
    int64_t contention = 0;
    if (window >= about(LOOK_EVERY)) {
        /* Booking every wait would have the threads fight over its sum, so each look stands for the time since the last. */
        if (self.part && !self.is_in_mpi) book_wait(region_site, self.waits_at, window);
        contention = look(at, self.worked, window - self.worked).contention;
    }
    if (has_samples()) take_samples(NULL, 0);
    if (self.part) __atomic_store_n(&self.part->waits_since, 0, __ATOMIC_RELAXED);
    self.has_polled = false;
    self.yielded = 0;
    self.since = at;
    return contention;
}

void start_accounts(struct entry *site) {
    /* A region that is open now began before the time that is measured. */
    sums = (struct sums){.untimed_regions = region_team > 0};
    forget_places();
    main_thread = &self;
    last_site = site;
    self.since = now();
    look(self.since, 0, 0);
    untold_delay = 0;
    self.yielded = 0;
    if (has_samples()) take_samples(NULL, 0);
}

void close_accounts(struct entry *site) {
    if (&self != main_thread || self.part) return;
    const int64_t at = now();
    stop_serial_work(at, delay_in_work(at), site);
}

int swap_reasons_to_wait(int reasons) {
    const int before = self.reasons_to_wait;
    self.reasons_to_wait = reasons;
    /* MPI's own use of OpenMP is part of its call. */
    if (!self.part || self.is_in_mpi || (before == 0) == (reasons == 0)) return before;
    const int64_t at = now();
    if (before == 0) {
        stop_work_in_region(at, delay_in_work(at));
    } else {
        self.part->contention_in_waits += start_work(at);
    }
    return before;
}

void begin_wait(const void *return_address) {
    self.waits_at = return_address;
    swap_reasons_to_wait(self.reasons_to_wait + 1);
}

void end_wait(void) {
    if (self.reasons_to_wait > 0) swap_reasons_to_wait(self.reasons_to_wait - 1);
}

static PER_THREAD int64_t asked_for_lock;

void ask_for_lock(void) {
    if (!self.part || self.reasons_to_wait || self.is_in_mpi) return;
    asked_for_lock = now();
    stop_work_in_region(asked_for_lock, delay_in_work(asked_for_lock));
    __atomic_store_n(&self.part->waits_since, 0, __ATOMIC_RELAXED);
}

void get_lock(const void *return_address) {
    if (!self.part || self.reasons_to_wait || self.since != asked_for_lock) return;
    self.waits_at = return_address;
    self.part->contention_in_waits += start_work(now());
}

int64_t enter_mpi(struct entry *site, bool is_poll) {
    const int64_t at = now();
    if (self.part ? self.reasons_to_wait != 0 : &self != main_thread) return at;
    const int64_t gap = at - self.since;
    struct delay delay;
    if (is_poll && self.has_polled && gap < about(LONGEST_SPIN)) return self.since;
    if (is_poll && self.has_polled && gap >= about(SHORTEST_SLEEP)) {
        delay = look(at, 0, gap);
        if (gap - delay.contention - delay.off_cpu < smaller(gap / 2, about(LOOK_EVERY))) {
            *(self.part ? &self.part->contention_in_waits : &sums.contention_in_mpi) += delay.contention;
            return self.since;
        }
    } else {
        delay = delay_in_work(at);
    }
    if (self.part) {
        stop_work_in_region(at, delay);
    } else {
        stop_serial_work(at, delay, site);
    }
    return at;
}

int64_t leave_mpi(struct entry *site, bool is_poll, int64_t start) {
    const int64_t at = now(), time = at - start;
    if (self.part) {
        self.part->mpi += time;
        if (site) __atomic_fetch_add(&site->detail, time, __ATOMIC_RELAXED);
        if (self.reasons_to_wait == 0) self.part->contention_in_waits += start_work(at);
    } else if (&self == main_thread) {
        sums.mpi += time;
        if (site) site->time += time;
        last_site = site;
        sums.contention_in_mpi += start_work(at);
    } else {
        __atomic_fetch_add(&sums.stray_mpi, time, __ATOMIC_RELAXED);
    }
    self.has_polled = is_poll;
    return time;
}

bool leads_timed_region(void) { return &self == main_thread && self.level == 1 && !self.is_in_mpi; }

void note_untimed_region(void) { __atomic_fetch_add(&sums.untimed_regions, 1, __ATOMIC_RELAXED); }

void begin_region(struct entry *site) {
    self.level++;
    if (!leads_timed_region()) return;
    region_start = now();
    stop_serial_work(region_start, delay_in_work(region_start), site);
    last_site = region_site = site;
}

void join_region(bool is_timed, unsigned index, unsigned team) {
    if (!is_timed || team > MAX_TEAM) {
        /* A team of one is its thread going on with its work. */
        if (team > 1 && index == 0) note_untimed_region();
        return;
    }
    if (index == 0) __atomic_store_n(&region_team, team, __ATOMIC_RELAXED);
    know_this_thread();
    start_sampling();
    if (self.looked_at == 0) look(now(), 0, 0);
    self.part = &parts[index];
    *self.part = (struct part){0};
    self.reasons_to_wait = 0;
    self.waits_at = NULL;
    const int64_t at = now();
    self.part->contention_in_waits = smaller(start_work(at), at - region_start);
}

static void add_region(struct region_sums *sum, int64_t time, int64_t work) {
    sum->time += time;
    sum->team_time += time * region_team;
    sum->work += work;
}

/* A delay holds up the rank by as much as it lengthens the longest thread's part. */
static void book_region(int64_t duration) {
    int64_t work = 0, work_on_cpu = 0;
    /* The longest part: as it was, with its waits for a CPU, without any, and also without its sleep. */
    int64_t most_work = 0, most_ready = 0, most_uncontended = 0, most_on_cpu = 0;
    int64_t most_mpi = 0;
    for (const struct part *part = parts; part < parts + region_team; part++) {
        const int64_t uncontended = larger(part->work - part->delay.contention, 0);
        const int64_t on_cpu = larger(uncontended - part->delay.off_cpu, 0);
        work += part->work;
        work_on_cpu += on_cpu;
        most_work = larger(most_work, part->work);
        most_ready = larger(most_ready, part->work + part->contention_in_waits);
        most_uncontended = larger(most_uncontended, uncontended);
        most_on_cpu = larger(most_on_cpu, on_cpu);
        most_mpi = larger(most_mpi, part->mpi);
    }
    /* MPI holds up the rank only for as long as it does not run beside the work of the busiest thread. */
    const int64_t mpi = smaller(most_mpi, larger(duration - most_work, 0));
    const int64_t time = duration - mpi;
    const struct delay delay = {larger(smaller(most_ready, time) - most_uncontended, 0), most_uncontended - most_on_cpu};
    sums.mpi += mpi;
    add_delay(&sums.delay, delay);
    add_region(&sums.regions, time, work);
    add_region(&sums.on_cpu, time - delay.contention - delay.off_cpu, work_on_cpu);
    sums.region_count++;
    sums.widest_team = larger(sums.widest_team, region_team);
    if (region_site) {
        region_site->time += time;
        region_site->detail += work;
    }
}

void end_region(void) {
    if (leads_timed_region() && region_team > 0) {
        if (self.reasons_to_wait == 0) begin_wait(NULL);
        const int64_t at = now();
        self.waits_at = NULL;
        self.part->contention_in_waits += start_work(at);
        book_region(at - region_start);
        __atomic_store_n(&region_team, 0, __ATOMIC_RELAXED);
        self.part = NULL;
        self.reasons_to_wait = 0;
    }
    self.level--;
}
