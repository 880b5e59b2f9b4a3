/* Times OpenMP under gcc's runtime, which has no interface for tools, by standing in front of the functions that
 * gcc's code calls. LLVM's runtime has these functions too, but reports through ompt.c, so its calls only pass. */
#include "probe.h"

#include <dlfcn.h>

#define MAX_MODULES 256

typedef void (*body)(void *data);

#define REGION(name, arguments, has_reductions) WAIT(name)
#define TASK(name, arguments, waits) WAIT(name)
#define WAIT_IN_NEST(name) WAIT(name)
#define WAIT_IN_LLVM(name, arguments) WAIT(name)
#define WAIT(name) AT_##name,
enum {
#include "gomp_calls.h"
    FUNCTIONS
};
#undef WAIT
#define WAIT(name) #name,
static const char *const names[FUNCTIONS] = {
#include "gomp_calls.h"
};
#undef WAIT
#undef WAIT_IN_LLVM
#undef WAIT_IN_NEST
#undef TASK
#undef REGION

/* Python packages each bring their own copy of the runtime. So unless there is one for the whole process, it is
 * looked up for each module that calls it. */
struct runtime {
    struct extent callers;
    void *next[FUNCTIONS];
    int (*thread_number)(void), (*team_size)(void);
    bool is_gcc;
};

static struct runtime runtimes[MAX_MODULES];
static bool is_ready[MAX_MODULES];
static unsigned runtimes_taken;
/* The runtime of the region that this thread is in. A worker must not look anything up: a region can start while
 * its master holds the loader's lock. */
static PER_THREAD const struct runtime *present;

/* `spare` is used once the table is full. */
static const struct runtime *runtime_of(const void *code, struct runtime *spare) {
    const unsigned taken = __atomic_load_n(&runtimes_taken, __ATOMIC_RELAXED);
    for (unsigned place = 0; place < taken && place < MAX_MODULES; place++)
        if (__atomic_load_n(&is_ready[place], __ATOMIC_ACQUIRE) && holds(runtimes[place].callers, code)) return &runtimes[place];
    const unsigned place = taken < MAX_MODULES ? __atomic_fetch_add(&runtimes_taken, 1, __ATOMIC_RELAXED) : taken;
    struct runtime *runtime = place < MAX_MODULES ? &runtimes[place] : spare;
    runtime->callers = dlsym(RTLD_NEXT, "GOMP_parallel") ? (struct extent){0, UINTPTR_MAX} : module_of(code).segment;
    for (int function = 0; function < FUNCTIONS; function++) runtime->next[function] = find_symbol(names[function], code);
    runtime->thread_number = find_symbol("omp_get_thread_num", code);
    runtime->team_size = find_symbol("omp_get_num_threads", code);
    runtime->is_gcc = runtime->thread_number && runtime->team_size && !find_beside(runtime->thread_number, "__kmpc_fork_call");
    if (place < MAX_MODULES) __atomic_store_n(&is_ready[place], true, __ATOMIC_RELEASE);
    return runtime;
}

void know_runtime_of(const void *code) {
    struct runtime spare;
    runtime_of(code, &spare);
}

/* Declares `runtime`, and `next` as its function of this name. */
#define FIND(name, known, code)                                                                  \
    struct runtime spare;                                                                        \
    const struct runtime *runtime = known;                                                       \
    if (!runtime) runtime = runtime_of((const void *)(code), &spare);                            \
    void *next = runtime->next[AT_##name];                                                       \
    if (!next) next = find_function(#name, (const void *)(code))
#define NEXT(arguments) ((word(*)(WORDS_##arguments(PARAMETER)))next)(WORDS_##arguments(ARGUMENT))

struct region {
    /* GOMP_parallel_reductions reads the first word of a region's data, so we keep a copy in the same place. */
    word first_word;
    body code;
    void *data;
    const struct runtime *runtime;
    bool is_timed;
};

static void run_part(void *data) {
    const struct region *region = data;
    present = region->runtime;
    join_region(region->is_timed, (unsigned)present->thread_number(), (unsigned)present->team_size());
    region->code(region->data);
    /* The runtime's closing barrier follows, and may run tasks. */
    if (region->is_timed) begin_wait(NULL);
}

/* Threads run tasks while they wait, and that is work. The runtime copies and edits a task's data, so we cannot add
 * to it. Instead each task construct of the program gets one of a fixed number of functions as its stand-in. */
#define EIGHT(F, high) F(high##0) F(high##1) F(high##2) F(high##3) F(high##4) F(high##5) F(high##6) F(high##7)
#define SIXTY_FOUR(F, high) \
    EIGHT(F, high##0) EIGHT(F, high##1) EIGHT(F, high##2) EIGHT(F, high##3) \
    EIGHT(F, high##4) EIGHT(F, high##5) EIGHT(F, high##6) EIGHT(F, high##7)
#define EACH_OCTAL_PLACE(F) SIXTY_FOUR(F, 00) SIXTY_FOUR(F, 01) SIXTY_FOUR(F, 02) SIXTY_FOUR(F, 03)
#define MAX_TASK_CONSTRUCTS 256

static word task_code[MAX_TASK_CONSTRUCTS];

static __attribute__((noinline)) void run_task(int place, void *data) {
    const word code = __atomic_load_n(&task_code[place], __ATOMIC_RELAXED);
    const int reasons = swap_reasons_to_wait(0);
    ((body)code)(data);
    swap_reasons_to_wait(reasons);
}

#define STAND_IN(place) \
    static void stand_in_##place(void *data) { run_task(place, data); }
#define LISTED(place) stand_in_##place,
EACH_OCTAL_PLACE(STAND_IN)
static const body stand_ins[MAX_TASK_CONSTRUCTS] = {EACH_OCTAL_PLACE(LISTED)};

static word stand_in_for(word code) {
    for (word step = 0; step < MAX_TASK_CONSTRUCTS; step++) {
        const word place = (code / 16 + step) % MAX_TASK_CONSTRUCTS;
        word held = __atomic_load_n(&task_code[place], __ATOMIC_RELAXED);
        if (held == 0) held = __sync_val_compare_and_swap(&task_code[place], 0, code);
        if (held == 0 || held == code) return (word)stand_ins[place];
    }
    note_untimed_region();
    return code;
}

/* The first two arguments of each are the region's code and its data. */
#define REGION(name, arguments, has_reductions)                                                  \
    EXPORTED word name(WORDS_##arguments(PARAMETER)) {                                           \
        FIND(name, NULL, word0);                                                                 \
        if (!runtime->is_gcc) return announced_region = word0, NEXT(arguments);                  \
        const struct runtime *outer = present;                                                   \
        begin_region(site_of_code(word0));                                                       \
        struct region region = {0, (body)word0, (void *)word1, runtime, leads_timed_region()};   \
        if (has_reductions) region.first_word = *(const word *)word1;                            \
        word0 = (word)run_part;                                                                  \
        word1 = (word)&region;                                                                   \
        const word result = NEXT(arguments);                                                     \
        end_region();                                                                            \
        present = outer;                                                                         \
        return result;                                                                           \
    }

/* None of these has over two arguments. Those travel in registers, so passing on two does no harm. */
#define WAIT(name)                                                                               \
    EXPORTED word name(WORDS_2(PARAMETER)) {                                                     \
        FIND(name, present, CALLER);                                                             \
        if (!runtime->is_gcc) return NEXT(2);                                                    \
        begin_wait(CALLER);                                                                      \
        const word result = NEXT(2);                                                             \
        end_wait();                                                                              \
        return result;                                                                           \
    }

/* These take an argument for each loop of the nest. Words beyond the last are read from the stack, and ignored. */
#define WAIT_IN_NEST(name)                                                                       \
    EXPORTED void name(WORDS_13(PARAMETER)) {                                                    \
        FIND(name, present, CALLER);                                                             \
        begin_wait(CALLER);                                                                      \
        ((void (*)(word, ...))next)(WORDS_13(ARGUMENT));                                         \
        end_wait();                                                                              \
    }

/* LLVM's runtime does not report these waits through OMPT. */
#define WAIT_IN_LLVM(name, arguments)                                                            \
    EXPORTED word name(WORDS_##arguments(PARAMETER)) {                                           \
        FIND(name, NULL, CALLER);                                                                \
        begin_wait(CALLER);                                                                      \
        const word result = NEXT(arguments);                                                     \
        end_wait();                                                                              \
        return result;                                                                           \
    }

#define TASK(name, arguments, waits)                                                             \
    EXPORTED word name(WORDS_##arguments(PARAMETER)) {                                           \
        FIND(name, present, word0);                                                              \
        if (!runtime->is_gcc) return NEXT(arguments);                                            \
        word0 = stand_in_for(word0);                                                             \
        if (waits) begin_wait(CALLER);                                                           \
        const word result = NEXT(arguments);                                                     \
        if (waits) end_wait();                                                                   \
        return result;                                                                           \
    }

#include "gomp_calls.h"
