/* What the parts of the efficiency probe's library share.
 *
 * The library is loaded into every process of a rank, shells and profilers included. So it links neither MPI nor
 * OpenMP and uses none of their headers: it finds the program's own when the program first calls them. */
#ifndef PROBE_H
#define PROBE_H

#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define CALLER __builtin_return_address(0)

#pragma GCC visibility push(hidden)

/* Every argument that we pass on is an integer or a pointer, and a 64-bit Linux passes each in one such word. That
 * is why one wrapper serves Open MPI, whose handles are pointers, and MPICH, whose handles are integers. */
typedef intptr_t word;
_Static_assert(sizeof(word) == 8, "the efficiency probe needs a 64-bit machine");

/* WORDS_3(F) is F(0), F(1), F(2). */
#define WORDS_1(F) F(0)
#define WORDS_2(F) WORDS_1(F), F(1)
#define WORDS_3(F) WORDS_2(F), F(2)
#define WORDS_4(F) WORDS_3(F), F(3)
#define WORDS_5(F) WORDS_4(F), F(4)
#define WORDS_6(F) WORDS_5(F), F(5)
#define WORDS_7(F) WORDS_6(F), F(6)
#define WORDS_8(F) WORDS_7(F), F(7)
#define WORDS_9(F) WORDS_8(F), F(8)
#define WORDS_10(F) WORDS_9(F), F(9)
#define WORDS_11(F) WORDS_10(F), F(10)
#define WORDS_12(F) WORDS_11(F), F(11)
#define WORDS_13(F) WORDS_12(F), F(12)
#define PARAMETER(place) word word##place
#define ARGUMENT(place) word##place

/* Returns nanoseconds. */
static inline int64_t read_clock(clockid_t clock) {
    struct timespec time = {0, 0};
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t larger(int64_t one, int64_t other) { return one > other ? one : other; }

static inline int64_t smaller(int64_t one, int64_t other) { return one < other ? one : other; }

/* clock.c: times are kept in ticks, which can be turned into nanoseconds once the clock has stopped. */
extern bool ticks_are_cycles;
void start_clock(void);
/* Returns the nanoseconds since it started. */
int64_t stop_clock(void);
int64_t nanoseconds(int64_t ticks);
/* The rate so far, given the present time by CLOCK_MONOTONIC. */
double ticks_in_a_nanosecond(int64_t nanosecond);

static inline int64_t now(void) {
#ifdef __x86_64__
    if (ticks_are_cycles) return (int64_t)__builtin_ia32_rdtsc();
#endif
    return read_clock(CLOCK_MONOTONIC);
}

/* Microseconds as ticks, for thresholds that need not be exact. */
static inline int64_t about(int64_t microseconds) { return microseconds * (ticks_are_cycles ? 2500 : 1000); }

/* symbols.c: the definition that code at `caller` would have reached without this library, or NULL. */
void *find_symbol(const char *name, const void *caller);
/* The same for a function that the program has called, and so cannot do without. */
void *find_function(const char *name, const void *caller);
/* What the library that holds `address`, or one that it needs, defines under this name. */
void *find_beside(const void *address, const char *name);

struct extent {
    uintptr_t start, size;
};

static inline bool holds(struct extent extent, const void *address) { return (uintptr_t)address - extent.start < extent.size; }

struct module {
    /* Empty for the program itself, and NULL if no module holds the address. */
    const char *path;
    uintptr_t base;
    /* The readable segment that holds the address, or else that address alone. */
    struct extent segment;
};

/* This takes no lock that is held while a library's constructor runs, so any thread may call it. */
struct module module_of(const void *address);

/* imports.c: the addresses that the loader has given each module for the functions that it imports. */
struct redirection {
    const char *symbol;
    void *to;
};

/* Returns how many imports had another address, and changes them if `writes`. */
int redirect_imports(const struct redirection *list, size_t count, bool writes);
/* A program may test whether a weak function exists. Those that only this library defines are made to be absent again. */
void withdraw_weak_imports(void);

/* table.c: sums by key, in fixed memory and without locks. Threads that race may add a key twice. */
#define TABLE_SIZE 8192

struct entry {
    word key[3];
    int64_t time;
    /* Each table says what these hold. */
    int64_t detail;
    struct entry *link;
};

struct table {
    unsigned taken;
    /* An entry's number, from 1. */
    uint16_t index[2 * TABLE_SIZE];
    struct entry entries[TABLE_SIZE];
};

static inline unsigned first_bucket(word first, word second, word third) {
    return (unsigned)(((uint64_t)first * 31 + (uint64_t)second + (uint64_t)third * 1021) * 0x9e3779b97f4a7c15u >> 40) % (2 * TABLE_SIZE);
}

static inline struct entry *find_entry(struct table *table, word first, word second, word third) {
    for (unsigned bucket = first_bucket(first, second, third);; bucket = (bucket + 1) % (2 * TABLE_SIZE)) {
        const unsigned number = __atomic_load_n(&table->index[bucket], __ATOMIC_ACQUIRE);
        if (number == 0) return NULL;
        struct entry *entry = &table->entries[number - 1];
        if (entry->key[0] == first && entry->key[1] == second && entry->key[2] == third) return entry;
    }
}

/* Returns the entry with this one's key, which is a copy of it if there was none, or NULL if the table is full. */
struct entry *enter(struct table *table, struct entry wanted);
unsigned entries_in(const struct table *table);

/* places.c: the time of each place in the program. A site is an MPI call or an OpenMP region, and a stretch is the
 * main thread's code from one site to the next. Either is NULL once its table is full. */
struct entry *site_at(const char *name, word address, word caller);
struct entry *stretch_between(struct entry *from, struct entry *to);
void book_wait(struct entry *region, const void *return_address, int64_t time);
void book_sample(struct entry *place, word address, int64_t nanoseconds);
void forget_places(void);
void add_place_lines(void);

/* callers.c: the site of a call to `callee`. `stack` is any address at a fixed distance below the call's frame. */
struct entry *site_of_call(const char *name, const void *callee, const void *return_address, const char *stack);
/* The site of the region whose code starts at an address. */
struct entry *site_of_code(word code);
extern const char REGION_NAME[];

/* samples.c: where a thread's work was, if the kernel allows sampling. */
struct ring {
    struct perf_event_mmap_page *page;
    uint64_t seen;
};

void start_sampling(void);
/* A forked child has no mapping to remove. */
void stop_sampling(bool is_mapped);
/* Books the thread's new samples from this tick on, and drops the rest. A `place` of NULL drops all. */
void take_samples(struct entry *place, int64_t from);

/* spins.c: whether a sample at this address is in a busy wait. */
bool is_spinning_at(word address);
/* In microseconds. A shorter gap between two polls or two yields has no room for work. */
#define LONGEST_SPIN 2

/* delays.c: the time for which a thread had no CPU. */
struct delay {
    /* It was ready to run. */
    int64_t contention;
    /* It slept. */
    int64_t off_cpu;
};

/* The thread's delays since its last look, less `excused` ticks in which they may have fallen, and at most `limit`. */
struct delay look_at_delays(int64_t excused, int64_t limit);
/* Delays of which the kernel does not say which kind they are. */
extern int64_t untold_delay;

/* account.c: each thread's time, and the sums of the process. */
struct region_sums {
    /* The time in regions without MPI, the same times the size of each team, and the threads' work in them. */
    int64_t time, team_time, work;
};

struct sums {
    /* The main thread's time in MPI, and in regions the time in MPI that no thread's work hid. */
    int64_t mpi;
    /* By the clock, and as it would have been without the delays. */
    struct region_sums regions, on_cpu;
    /* What delays added to the time outside MPI, and the time in MPI without a CPU. */
    struct delay delay;
    int64_t contention_in_mpi;
    int64_t region_count, widest_team;
    /* Regions with several threads that are nested, that another thread started, or that cannot be timed. */
    int64_t untimed_regions;
    /* Time in MPI on threads that are neither the main one nor in its regions. */
    int64_t stray_mpi;
    /* The part of the work that was the program's own busy waits, outside and inside regions: as sampled, in
     * nanoseconds, and in loops of sched_yield. */
    int64_t spun[2], yielded[2];
};

struct thread {
    /* Where it books its time in a region; NULL outside one. */
    struct part *part;
    /* When it last began to work or to wait. */
    int64_t since;
    /* When it last looked at its delays, and how long it has worked since. */
    int64_t looked_at, worked;
    /* The time in loops of sched_yield since it last began to work or to wait. */
    int64_t yielded;
    int reasons_to_wait;
    const void *waits_at;
    /* How many regions it has started and not ended. */
    int level;
    bool is_in_mpi;
    /* Its last wait was a call such as MPI_Test. */
    bool has_polled;
    struct ring fine, coarse;
};

extern struct sums sums;
extern PER_THREAD struct thread self;
extern struct thread *main_thread;

static inline bool has_samples(void) {
    return self.fine.page && __atomic_load_n(&self.fine.page->data_head, __ATOMIC_RELAXED) != self.fine.seen;
}

/* Makes this thread the main one, and forgets all earlier time. */
void start_accounts(struct entry *site);
void close_accounts(struct entry *site);
/* Returns when the wait began, which for a poll may be before this call. */
int64_t enter_mpi(struct entry *site, bool is_poll);
/* Returns how long it took. */
int64_t leave_mpi(struct entry *site, bool is_poll, int64_t start);
/* The thread that starts a region calls these two. Only the main thread's outermost regions are timed. */
void begin_region(struct entry *site);
void end_region(void);
bool leads_timed_region(void);
/* Each thread of a team calls this before it works. */
void join_region(bool is_timed, unsigned index, unsigned team);
void note_untimed_region(void);
void begin_wait(const void *return_address);
void end_wait(void);
/* A waiting thread may run a task. Returns the reasons that it had before. */
int swap_reasons_to_wait(int reasons);
/* For a lock that may never be got. The time from the first call counts as a wait only if the second follows. */
void ask_for_lock(void);
void get_lock(const void *return_address);

/* cpu_time.c: finds work on threads that no OpenMP runtime told us of, and in child processes. */
void know_this_thread(void);
/* Whether this thread will stop its sampling when it ends. */
bool may_sample(void);
int64_t cpu_time_of_all(void);
int64_t cpu_time_of_strangers(void);

/* record.c: the rank's file. A rank of -1 means an MPI that we do not know. */
void open_mpi_record(int rank, int size);
void close_record(struct entry *site);
void add_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* mpi.c: adds a line to the record for each MPI call that was made. */
void add_mpi_lines(void);

/* gomp.c: looks up the functions that a region's workers may call, which they must not do themselves. */
void know_runtime_of(const void *code);

/* ompt.c: the code of the region that gcc's code is about to start in LLVM's runtime. */
extern PER_THREAD word announced_region;

#pragma GCC visibility pop
#endif
