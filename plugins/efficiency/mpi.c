/* Times MPI calls through the profiling interface.
 *
 * Each call is wrapped under both of its names. C programs call MPI_Send, and the Fortran bindings of every MPI end
 * in either that or PMPI_Send, so they need no wrappers of their own. Only the outermost call counts. */
#include "probe.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>

#include "mpi_bytes.h"

#define CALL_AND_LARGE CALL
enum call {
#define CALL(name, arguments, rule) CALL_##name,
#include "mpi_calls.h"
#include "mpi4_calls.h"
#undef CALL
    CALLS
};

static const struct {
    const char *name;
    int arguments;
    enum rule rule;
} calls[CALLS] = {
#define CALL(name, arguments, rule) {"MPI_" #name, arguments, rule},
#include "mpi_calls.h"
#include "mpi4_calls.h"
#undef CALL
};
#undef CALL_AND_LARGE

/* The main thread has tallies of its own, which spares it atomic additions. */
static struct tally {
    int64_t count, time, bytes;
} of_main[CALLS], of_others[CALLS];

struct wrapper {
    const char *symbol;
    enum call call;
    bool is_large;
    void *function, *next;
};

static int pass_on(void *next, int arguments, const word *words) {
#define STORED(place) words[place]
#define WITH(count) \
    case count: return ((int (*)(WORDS_##count(PARAMETER)))next)(WORDS_##count(STORED));
    switch (arguments) {
        WITH(1) WITH(2) WITH(3) WITH(4) WITH(5) WITH(6) WITH(7) WITH(8) WITH(9) WITH(10) WITH(11) WITH(12) WITH(13)
    default: return ((int (*)(void))next)();
    }
}

static void add_to_tally(enum call call, int64_t time, int64_t bytes) {
    if (&self == main_thread) {
        of_main[call].count++;
        of_main[call].time += time;
        of_main[call].bytes += bytes;
    } else {
        __atomic_fetch_add(&of_others[call].count, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(&of_others[call].time, time, __ATOMIC_RELAXED);
        __atomic_fetch_add(&of_others[call].bytes, bytes, __ATOMIC_RELAXED);
    }
}

static __attribute__((noinline)) int timed(struct wrapper *wrapper, const word *words, const void *caller) {
    const enum call call = wrapper->call;
    void *next = __atomic_load_n(&wrapper->next, __ATOMIC_RELAXED);
    if (!next) __atomic_store_n(&wrapper->next, next = find_function(wrapper->symbol, caller), __ATOMIC_RELAXED);
    if (self.is_in_mpi) return pass_on(next, calls[call].arguments, words);
    self.is_in_mpi = true;
    const bool is_poll = calls[call].rule == POLL;
    struct entry *site = site_of_call(calls[call].name, wrapper->function, caller, __builtin_frame_address(0));
    const int64_t start = enter_mpi(site, is_poll);
    const int status = pass_on(next, calls[call].arguments, words);
    const int64_t bytes = status == 0 && mpi.type_size ? bytes_of(calls[call].rule, words, wrapper->is_large) : 0;
    add_to_tally(call, leave_mpi(site, is_poll, start), bytes);
    self.is_in_mpi = false;
    return status;
}

#define WRAP(linkage, function, symbol, name, arguments, is_large)                           \
    linkage int function(WORDS_##arguments(PARAMETER));                                      \
    static struct wrapper of_##symbol = {#symbol, CALL_##name, is_large, function, NULL};    \
    linkage int function(WORDS_##arguments(PARAMETER)) {                                     \
        return timed(&of_##symbol, (const word[]){WORDS_##arguments(ARGUMENT)}, CALLER);     \
    }
#define EXPORT(symbol, name, arguments) WRAP(EXPORTED, symbol, symbol, name, arguments, false)
#define CALL(name, arguments, rule) EXPORT(MPI_##name, name, arguments) EXPORT(PMPI_##name, name, arguments)
#define CALL_AND_LARGE CALL
#include "mpi_calls.h"
#undef CALL
#undef CALL_AND_LARGE

/* Programs such as mpi4py use a call of MPI 4 if the process has it, so to export one would be a false promise.
 * Instead their imports are led here at MPI_Init, if this MPI has the call. */
#define OPTIONAL(symbol, name, arguments, is_large) WRAP(static, around_##symbol, symbol, name, arguments, is_large)
#include "mpi_optional.h"
#undef OPTIONAL

static struct wrapper *const optional[] = {
#define OPTIONAL(symbol, name, arguments, is_large) &of_##symbol,
#include "mpi_optional.h"
};
#define OPTIONALS (sizeof optional / sizeof *optional)

static struct redirection redirections[OPTIONALS];
static size_t redirection_count;

static void wrap_optional_calls(const void *in_mpi) {
    for (size_t place = 0; place < OPTIONALS && redirection_count < OPTIONALS; place++) {
        struct wrapper *wrapper = optional[place];
        /* Another tool that stands before MPI keeps its turn. What the program itself offers may be a stub that leads back here. */
        wrapper->next = dlsym(RTLD_DEFAULT, wrapper->symbol);
        const char *holder = module_of(wrapper->next).path;
        if (!holder || !*holder) wrapper->next = find_beside(in_mpi, wrapper->symbol);
        if (wrapper->next) redirections[redirection_count++] = (struct redirection){wrapper->symbol, wrapper->function};
    }
    dlerror();
    redirect_imports(redirections, redirection_count, true);
}

void add_mpi_lines(void) {
    /* A module that was loaded after MPI_Init may have waited in calls that we did not see. */
    if (redirect_imports(redirections, redirection_count, false) > 0) add_line("missed_calls\n");
    for (int call = 0; call < CALLS; call++) {
        const struct tally *own = &of_main[call], *others = &of_others[call];
        if (own->count + others->count == 0) continue;
        add_line("call %s %" PRId64 " %" PRId64, calls[call].name, own->count + others->count,
                 nanoseconds(own->time + others->time));
        if (calls[call].rule > POLL) add_line(" %" PRId64, own->bytes + others->bytes);
        add_line("\n");
    }
}

/* Returns MPI_COMM_WORLD, or 0 for an MPI whose constants we do not know. */
static word recognise(const void *caller) {
    /* MPICH's limit for this text is the largest, at 8192. */
    static char version[16384];
    int length;
    int (*get_version)(char *, int *) = find_symbol("PMPI_Get_library_version", caller);
    if (!get_version || get_version(version, &length) != 0) return 0;
    /* The standard ABI of MPI 5 has other constants, whoever implements it. */
    Dl_info library;
    if (dladdr((void *)get_version, &library) && strstr(library.dli_fname, "libmpi_abi")) return 0;
    /* A program may hold its own copy of this object, and MPI then uses that. */
    void *world = dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
    if (!world) world = find_beside((void *)get_version, "ompi_mpi_comm_world");
    const bool is_mpich = strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI");
    if (!world && !is_mpich) return 0;
    mpi.in_place = world ? 1 : -1;
    mpi.rank = find_symbol("PMPI_Comm_rank", caller);
    mpi.size = find_symbol("PMPI_Comm_size", caller);
    mpi.remote_size = find_symbol("PMPI_Comm_remote_size", caller);
    mpi.is_inter = find_symbol("PMPI_Comm_test_inter", caller);
    if (!mpi.rank || !mpi.size || !mpi.remote_size || !mpi.is_inter) return 0;
    mpi.type_size = find_symbol("PMPI_Type_size_x", caller);
    wrap_optional_calls(mpi.rank);
    return world ? (word)world : 0x44000000;
}

static int initialise(const char *symbol, int arguments, const word *words, const void *caller) {
    const bool is_outermost = !self.is_in_mpi;
    self.is_in_mpi = true;
    const int status = pass_on(find_function(symbol, caller), arguments, words);
    self.is_in_mpi = !is_outermost;
    if (is_outermost && status == 0) {
        const word world = recognise(caller);
        open_mpi_record(world ? ask(mpi.rank, world) : -1, world ? ask(mpi.size, world) : 0);
    }
    return status;
}

static int finalise(const char *symbol, const void *caller) {
    if (!self.is_in_mpi) close_record(site_of_call("MPI_Finalize", symbol, caller, __builtin_frame_address(0)));
    return pass_on(find_function(symbol, caller), 0, NULL);
}

#define WRAP_INIT(symbol, arguments)                                                           \
    EXPORTED int symbol(WORDS_##arguments(PARAMETER)) {                                        \
        return initialise(#symbol, arguments, (const word[]){WORDS_##arguments(ARGUMENT)}, CALLER); \
    }
WRAP_INIT(MPI_Init, 2)
WRAP_INIT(PMPI_Init, 2)
WRAP_INIT(MPI_Init_thread, 4)
WRAP_INIT(PMPI_Init_thread, 4)
EXPORTED int MPI_Finalize(void) { return finalise("MPI_Finalize", CALLER); }
EXPORTED int PMPI_Finalize(void) { return finalise("PMPI_Finalize", CALLER); }
