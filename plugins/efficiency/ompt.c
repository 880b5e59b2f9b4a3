/* Times OpenMP under LLVM's runtime and those made from it, through OMPT. gcc has no header for that interface, so
 * the few numbers and types that we need are given here, as OpenMP 5.0 fixes them. */
#include "probe.h"

enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, TASK_SCHEDULE = 6, IMPLICIT_TASK = 7, SYNC_REGION_WAIT = 16 };
enum { MUTEX_ACQUIRE = 26, MUTEX_ACQUIRED = 27 };
enum { SCOPE_BEGIN = 1, INITIAL_TASK = 1, ALWAYS_REPORTED = 5 };

/* The runtime keeps one for us with each region and each task. It starts as zero. */
typedef uint64_t tool_data;

#define UNUSED __attribute__((unused))

PER_THREAD word announced_region;
static const void *fork_call;
/* The runtime gives this address for the region's closing barrier too, which is no place of its own. */
static const void *after_region;

static void on_parallel_begin(UNUSED tool_data *task, UNUSED const void *frame, tool_data *region, UNUSED unsigned team,
                              UNUSED int flags, const void *return_address) {
    know_runtime_of(return_address);
    begin_region(announced_region ? site_of_code(announced_region) : site_of_call(REGION_NAME, fork_call, return_address, NULL));
    announced_region = 0;
    *region = leads_timed_region();
    if (*region) after_region = return_address;
}

static void on_parallel_end(void) { end_region(); }

/* A worker hears of the end of its part only when the next region starts. Its work has ended before, at the barrier. */
static void on_implicit_task(int endpoint, tool_data *region, UNUSED tool_data *task, unsigned team, unsigned index,
                             int flags) {
    if (flags & INITIAL_TASK) return;
    if (endpoint == SCOPE_BEGIN) {
        join_region(index == 0 ? leads_timed_region() : region && *region, index, team);
    } else if (leads_timed_region()) {
        begin_wait(NULL);
    }
}

static void on_wait(UNUSED int kind, int endpoint, UNUSED tool_data *region, UNUSED tool_data *task, const void *return_address) {
    if (endpoint == SCOPE_BEGIN) {
        begin_wait(return_address == after_region ? NULL : return_address);
    } else {
        end_wait();
    }
}

/* A task that is set aside remembers whether it was waiting. It forgets as it goes on, because LLVM's runtime ends the
 * program at `taskwait depend` if it finds anything there. */
static void on_task_schedule(tool_data *prior, UNUSED int status, tool_data *next) {
    if (!prior || !next) return;
    const int reasons = (int)*next;
    *prior = (tool_data)swap_reasons_to_wait(reasons);
    *next = 0;
}

static void on_mutex_acquired(UNUSED int kind, UNUSED uint64_t lock, const void *return_address) { get_lock(return_address); }

static int initialise(void *(*look_up)(const char *name), UNUSED int device, UNUSED tool_data *data) {
    /* Each of ours leaves out the last arguments, which it does not need. */
    const struct {
        int event;
        void *callback;
    } wanted[] = {
        {PARALLEL_BEGIN, on_parallel_begin}, {PARALLEL_END, on_parallel_end},   {IMPLICIT_TASK, on_implicit_task},
        {SYNC_REGION_WAIT, on_wait},         {TASK_SCHEDULE, on_task_schedule}, {MUTEX_ACQUIRE, ask_for_lock},
        {MUTEX_ACQUIRED, on_mutex_acquired},
    };
    fork_call = find_symbol("__kmpc_fork_call", look_up);
    int (*set_callback)(int event, void *callback) = look_up("ompt_set_callback");
    for (size_t place = 0; place < sizeof wanted / sizeof *wanted; place++)
        /* With some events missing, waiting would pass for work. With none, the threads are reported as unseen. */
        if (!set_callback || set_callback(wanted[place].event, wanted[place].callback) != ALWAYS_REPORTED) return 0;
    return 1;
}

static void finalise(UNUSED tool_data *data) {}

struct tool {
    void *initialise, *finalise;
    tool_data data;
};

EXPORTED struct tool *ompt_start_tool(UNUSED unsigned version, UNUSED const char *runtime) {
    static struct tool tool = {initialise, finalise, 0};
    return &tool;
}
