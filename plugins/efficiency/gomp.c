/* Times OpenMP under gcc's runtime, which has no interface for tools, by standing in front of the functions that
 * gcc's code calls. LLVM's runtime has these functions too, but reports through ompt.c, so its calls only pass. */
#include "probe.h"

#include <dlfcn.h>

typedef void (*body)(void *data);

/* The code of the region that this thread is in. */
static PER_THREAD const void *present_code;

/* Python packages each bring their own copy of the runtime. So unless there is one for the whole process, a function
 * is looked up for the code that calls it, and each thread keeps its last answer. */
struct target {
    const void *code;
    void *next;
    bool is_global, is_gcc;
};

static void aim(struct target *target, const char *name, const void *code) {
    if (target->next && (target->is_global || target->code == code)) return;
    target->code = code;
    target->next = find_function(name, code);
    target->is_global = dlsym(RTLD_NEXT, name) != NULL;
    target->is_gcc = !find_beside(target->next, "__kmpc_fork_call");
}

#define AIM(name, code)                    \
    static PER_THREAD struct target target; \
    aim(&target, #name, (const void *)(code))
#define NEXT(arguments) ((word(*)(WORDS_##arguments(PARAMETER)))target.next)(WORDS_##arguments(ARGUMENT))

struct region {
    /* GOMP_parallel_reductions reads the first word of a region's data, so we keep a copy in the same place. */
    word first_word;
    body code;
    void *data;
    int (*thread_number)(void), (*team_size)(void);
    bool is_timed;
};

static void run_part(void *data) {
    const struct region *region = data;
    const void *outer_code = present_code;
    present_code = (const void *)region->code;
    join_region(region->is_timed, (unsigned)region->thread_number(), (unsigned)region->team_size());
    region->code(region->data);
    /* The runtime's closing barrier follows, and may run tasks. */
    if (region->is_timed) begin_wait();
    present_code = outer_code;
}

static void open_region(struct region *region, word code, word data) {
    static PER_THREAD struct target number, size;
    aim(&number, "omp_get_thread_num", (const void *)code);
    aim(&size, "omp_get_num_threads", (const void *)code);
    begin_region();
    *region = (struct region){0, (body)code, (void *)data, number.next, size.next, leads_timed_region()};
}

/* The first two arguments of each are the region's code and its data. */
#define REGION(name, arguments, has_reductions)                      \
    EXPORTED word name(WORDS_##arguments(PARAMETER)) {               \
        AIM(name, word0);                                            \
        if (!target.is_gcc) return NEXT(arguments);                  \
        struct region region;                                        \
        open_region(&region, word0, word1);                          \
        if (has_reductions) region.first_word = *(const word *)word1; \
        word0 = (word)run_part;                                      \
        word1 = (word)&region;                                       \
        const word result = NEXT(arguments);                         \
        end_region();                                                \
        return result;                                               \
    }

REGION(GOMP_parallel, 4, false)
REGION(GOMP_parallel_reductions, 4, true)
REGION(GOMP_parallel_sections, 5, false)
REGION(GOMP_parallel_loop_static, 8, false)
REGION(GOMP_parallel_loop_dynamic, 8, false)
REGION(GOMP_parallel_loop_guided, 8, false)
REGION(GOMP_parallel_loop_nonmonotonic_dynamic, 8, false)
REGION(GOMP_parallel_loop_nonmonotonic_guided, 8, false)
REGION(GOMP_parallel_loop_runtime, 7, false)
REGION(GOMP_parallel_loop_nonmonotonic_runtime, 7, false)
REGION(GOMP_parallel_loop_maybe_nonmonotonic_runtime, 7, false)

/* None of these has over two arguments. Those travel in registers, so passing on two does no harm. */
#define WAIT(name)                                       \
    EXPORTED word name(WORDS_2(PARAMETER)) {             \
        AIM(name, present_code ? present_code : CALLER); \
        if (!target.is_gcc) return NEXT(2);              \
        begin_wait();                                    \
        const word result = NEXT(2);                     \
        end_wait();                                      \
        return result;                                   \
    }

WAIT(GOMP_barrier)
WAIT(GOMP_barrier_cancel)
WAIT(GOMP_loop_end)
WAIT(GOMP_loop_end_cancel)
WAIT(GOMP_sections_end)
WAIT(GOMP_sections_end_cancel)
WAIT(GOMP_single_copy_start)
WAIT(GOMP_single_copy_end)
WAIT(GOMP_workshare_task_reduction_unregister)
WAIT(GOMP_taskwait)
WAIT(GOMP_taskwait_depend)
WAIT(GOMP_taskgroup_end)
WAIT(GOMP_critical_start)
WAIT(GOMP_critical_name_start)
WAIT(GOMP_ordered_start)
WAIT(GOMP_loop_ordered_static_next)
WAIT(GOMP_loop_ordered_dynamic_next)
WAIT(GOMP_loop_ordered_guided_next)
WAIT(GOMP_loop_ordered_runtime_next)
WAIT(GOMP_loop_ull_ordered_static_next)
WAIT(GOMP_loop_ull_ordered_dynamic_next)
WAIT(GOMP_loop_ull_ordered_guided_next)
WAIT(GOMP_loop_ull_ordered_runtime_next)
WAIT(omp_set_lock)
WAIT(omp_set_lock_)
WAIT(omp_set_nest_lock)
WAIT(omp_set_nest_lock_)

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
    const void *outer_code = present_code;
    present_code = (const void *)code;
    const int reasons = swap_reasons_to_wait(0);
    ((body)code)(data);
    swap_reasons_to_wait(reasons);
    present_code = outer_code;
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

/* A task loop ends by waiting for its tasks. */
#define TASK(name, arguments, waits)                   \
    EXPORTED word name(WORDS_##arguments(PARAMETER)) { \
        AIM(name, word0);                              \
        if (!target.is_gcc) return NEXT(arguments);    \
        word0 = stand_in_for(word0);                   \
        if (waits) begin_wait();                       \
        const word result = NEXT(arguments);           \
        if (waits) end_wait();                         \
        return result;                                 \
    }

TASK(GOMP_task, 10, false)
TASK(GOMP_taskloop, 11, true)
TASK(GOMP_taskloop_ull, 11, true)
