/* What the parts of the efficiency probe's library share.
 *
 * The library is loaded into every process of a rank, shells and profilers included. So it links neither MPI nor
 * OpenMP and uses none of their headers: it finds the program's own when the program first calls them. */
#ifndef PROBE_H
#define PROBE_H

#define _GNU_SOURCE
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

/* clock.c: times are kept in ticks, which can be turned into nanoseconds once the clock has stopped. */
extern bool ticks_are_cycles;
void start_clock(void);
/* Returns the nanoseconds since it started. */
int64_t stop_clock(void);
int64_t nanoseconds(int64_t ticks);

static inline int64_t now(void) {
#ifdef __x86_64__
    if (ticks_are_cycles) return (int64_t)__builtin_ia32_rdtsc();
#endif
    return read_clock(CLOCK_MONOTONIC);
}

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

/* The loaded segment that holds an address, or else that address alone. */
struct extent segment_of(const void *address);

/* account.c: each thread's time, and the sums of the process. */
struct sums {
    /* The main thread's time in MPI, and in regions the time in MPI that no thread's work hid. */
    int64_t mpi;
    /* Time in regions without that, the same times the size of each team, and the threads' work in them. */
    int64_t regions, team_time, work;
    int64_t region_count, widest_team;
    /* Regions with several threads that are nested, that another thread started, or that cannot be timed. */
    int64_t untimed_regions;
    /* Time in MPI on threads that are neither the main one nor in its regions. */
    int64_t stray_mpi;
};

struct thread {
    /* Where it books its time in a region; NULL outside one. */
    struct part *part;
    /* It has worked since then, unless it has a reason to wait. */
    int64_t since;
    int reasons_to_wait;
    /* How many regions it has started and not ended. */
    int level;
    bool is_in_mpi;
};

extern struct sums sums;
extern PER_THREAD struct thread self;
extern struct thread *main_thread;

/* Makes this thread the main one, and forgets all earlier time. */
void start_accounts(void);
void book_mpi(int64_t start, int64_t end);
/* The thread that starts a region calls these two. Only the main thread's outermost regions are timed. */
void begin_region(void);
void end_region(void);
bool leads_timed_region(void);
/* Each thread of a team calls this before it works. */
void join_region(bool is_timed, unsigned index, unsigned team);
void note_untimed_region(void);
void begin_wait(void);
void end_wait(void);
/* A waiting thread may run a task. Returns the reasons that it had before. */
int swap_reasons_to_wait(int reasons);

/* cpu_time.c: finds work on threads that no OpenMP runtime told us of. */
void know_this_thread(void);
int64_t cpu_time_of_strangers(void);

/* record.c: the rank's file. A rank of -1 means an MPI that we do not know. */
void open_mpi_record(int rank, int size);
void close_record(void);
void add_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* mpi.c: adds a line to the record for each MPI call that was made. */
void add_mpi_lines(void);

#pragma GCC visibility pop
#endif
