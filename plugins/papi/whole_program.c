/* Preloaded, it counts PAPI_EVENTS on every thread of a process, and writes the sums as PAPI's high-level
 * interface would: one region, "program", below PAPI_OUTPUT_DIRECTORY.
 *
 * That interface needs each thread to end its own region, and an OpenMP runtime's threads are still waiting
 * when the program exits. So each thread starts an event set as it is created, and the one that exits reads all.
 * PAPI_INHERIT would do the same, but is refused on a machine that has only software events.
 *
 * A fork is counted only if it runs a new program. To tell what that leaves out, the process also notes the
 * kernel's CPU time for itself and for its children.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_EVENTS = 128 };

struct thread {
    void *(*routine)(void *), *argument;
    int event_set;
    struct thread *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t own_thread;
static struct thread *running;
/* Anything but this process's id before counting starts, after it ends, and in a fork. */
static pid_t counting_process;
static int started, component, multiplex, events, codes[MAX_EVENTS];
static char *names[MAX_EVENTS], folder[PATH_MAX];
static long long began, earlier_children, totals[MAX_EVENTS];

static long long cpu_microseconds(int who) {
    struct rusage used;
    if (getrusage(who, &used) != 0) return 0;
    return 1000000LL * (used.ru_utime.tv_sec + used.ru_stime.tv_sec) + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
}

static void fail(const char *what, const char *why) {
    fprintf(stderr, "papi: %s: %s\n", what, why);
    syscall(SYS_exit_group, 1);
}

static void require(int result, const char *what) {
    if (result < PAPI_OK) fail(what, PAPI_strerror(result));
}

static int new_event_set(void) {
    int set = PAPI_NULL;
    require(PAPI_create_eventset(&set), "cannot create an event set");
    require(PAPI_assign_eventset_component(set, component),
            "no counters here; see papi_component_avail, and ask for kernel.perf_event_paranoid = 2 or less");
    if (multiplex) require(PAPI_set_multiplex(set), "cannot multiplex, which needs hardware counters");
    return set;
}

static void start_counting(struct thread *thread) {
    require(PAPI_start(thread->event_set), "cannot count these events at once; choose fewer, or set [plugins.papi] multiplex");
    thread->next = running;
    running = thread;
    pthread_setspecific(own_thread, thread);
}

static void add_counts(const struct thread *thread) {
    long long counts[MAX_EVENTS];
    int i;
    require(PAPI_read(thread->event_set, counts), "cannot read the counters");
    for (i = 0; i < events; i++) totals[i] += counts[i];
}

static void end_thread(void *own) {
    struct thread *thread = own, **link = &running;
    if (counting_process != getpid()) return;
    pthread_mutex_lock(&lock);
    add_counts(thread);
    while (*link != thread) link = &(*link)->next;
    *link = thread->next;
    PAPI_stop(thread->event_set, NULL);
    PAPI_cleanup_eventset(thread->event_set);
    PAPI_destroy_eventset(&thread->event_set);
    PAPI_unregister_thread();
    pthread_mutex_unlock(&lock);
    free(thread);
}

static void start_papi(void) {
    struct rlimit files;
    /* Each event takes a descriptor on each thread. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    require(PAPI_library_init(PAPI_VER_CURRENT), "cannot start PAPI");
    require(PAPI_thread_init((unsigned long (*)(void))pthread_self), "cannot start PAPI for threads");
    if (multiplex) require(PAPI_multiplex_init(), "cannot multiplex");
    /* Other components count for a whole node, so that a sum over threads would be wrong. */
    component = PAPI_get_component_index("perf_event");
    require(component, "this PAPI has no perf_event component");
    /* The fast way reads the registers of the caller's CPU, which hold no other thread's counts. */
    ((PAPI_component_info_t *)PAPI_get_component_info(component))->fast_counter_read = 0;
}

__attribute__((constructor)) static void start(void) {
    const char *wanted = getenv("PAPI_EVENTS"), *output = getenv("PAPI_OUTPUT_DIRECTORY");
    char *name, *rest = NULL;
    struct thread *first;
    if (started || wanted == NULL || output == NULL) return;
    started = 1;
    multiplex = getenv("PAPI_MULTIPLEX") != NULL;
    snprintf(folder, sizeof folder, "%s", output);
    first = calloc(1, sizeof *first);
    if (first == NULL || pthread_key_create(&own_thread, end_thread) != 0) fail("cannot start", "out of memory");
    start_papi();
    first->event_set = new_event_set();
    for (name = strtok_r(strdup(wanted), ",", &rest); name != NULL; name = strtok_r(NULL, ",", &rest))
        if (events < MAX_EVENTS && PAPI_event_name_to_code(name, &codes[events]) == PAPI_OK &&
            PAPI_add_event(first->event_set, codes[events]) == PAPI_OK)
            names[events++] = name;
    if (events == 0) fail(wanted, "none can be counted; choose other [plugins.papi] events, such as perf::TASK-CLOCK");
    earlier_children = cpu_microseconds(RUSAGE_CHILDREN);
    began = PAPI_get_real_nsec();
    start_counting(first);
    counting_process = getpid();
}

static void *run_thread(void *own) {
    struct thread *thread = own;
    pthread_mutex_lock(&lock);
    require(PAPI_register_thread(), "cannot register a thread");
    thread->event_set = new_event_set();
    if (PAPI_add_events(thread->event_set, codes, events) != PAPI_OK) fail("a new thread", "cannot count the events");
    start_counting(thread);
    pthread_mutex_unlock(&lock);
    return thread->routine(thread->argument);
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *create = (__typeof__(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create");
    struct thread *thread;
    int result;
    /* Another library's constructor may start threads before this one's has run. */
    start();
    if (counting_process != getpid()) return create(id, attributes, routine, argument);
    if ((thread = calloc(1, sizeof *thread)) == NULL) return EAGAIN;
    thread->routine = routine;
    thread->argument = argument;
    if ((result = create(id, attributes, run_thread, thread)) != 0) free(thread);
    return result;
}

static void write_totals(long long elapsed) {
    char path[PATH_MAX + 64], partial[PATH_MAX + 80];
    FILE *file;
    int i;
    snprintf(path, sizeof path, "%s/papi_hl_output", folder);
    if (access(path, F_OK) == 0) fail("the program uses PAPI itself", "set [plugins.papi] preload = \"never\"");
    strcat(path, ".preloaded");
    mkdir(folder, 0777);
    mkdir(path, 0777);
    sprintf(path + strlen(path), "/rank_%ld.json", (long)getpid());
    snprintf(partial, sizeof partial, "%s.partial", path);
    if ((file = fopen(partial, "w")) == NULL) fail(partial, strerror(errno));
    fprintf(file, "{\"cpu_usec\":{\"own\":%lld,\"children\":%lld},\n", cpu_microseconds(RUSAGE_SELF),
            cpu_microseconds(RUSAGE_CHILDREN) - earlier_children);
    fputs("\"event_definitions\":{", file);
    for (i = 0; i < events; i++) fprintf(file, "%s\n\"%s\":{\"type\":\"delta\"}", i == 0 ? "" : ",", names[i]);
    fputs("},\n\"threads\":{\"0\":{\"regions\":{\"0\":{\"name\":\"program\",\"parent_region_id\":\"-1\",\n", file);
    fprintf(file, "\"real_time_nsec\":\"%lld\"", elapsed);
    for (i = 0; i < events; i++) fprintf(file, ",\n\"%s\":\"%lld\"", names[i], totals[i]);
    fputs("\n}}}}}\n", file);
    if (fclose(file) != 0 || rename(partial, path) != 0) fail(path, strerror(errno));
}

__attribute__((destructor)) static void finish(void) {
    const struct thread *thread;
    if (counting_process != getpid()) return;
    counting_process = 0;
    pthread_mutex_lock(&lock);
    for (thread = running; thread != NULL; thread = thread->next) add_counts(thread);
    write_totals(PAPI_get_real_nsec() - began);
    pthread_mutex_unlock(&lock);
}

/* Some programs, dash among them, leave without running destructors. */
void _exit(int status) {
    if (status == 0) finish();
    for (;;) syscall(SYS_exit_group, status);
}

void _Exit(int status) { _exit(status); }
