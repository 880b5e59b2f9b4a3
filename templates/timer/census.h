/* Part of timer.c: looking for what spoils a time. That is a stop, a wait for a CPU, or work left in the background.
 *
 * A thread's figures in /proc go when the thread does, so a second thread collects them as the command runs. The pause
 * between looks grows with the time gone by and with the cost of a look, which keeps that under a thousandth of one CPU.
 */

#define FIRST_LOOK (4 * MILLISECOND)

typedef struct {
    pid_t id;
    /* The weight is its CPU time, and a sixteenth of the time for which it was a process without children. */
    Time ran, waited, weight;
} Thread;

typedef struct {
    Thread *threads;
    int count, room;
} Census;

static Census last_census, census;
/* Summed over all threads, and the wait of the one thread that waited longest. */
static Time all_ran, all_waited, longest_wait;
static Time since_last_look;
/* How long a process of the command was seen to be stopped, and how long the timer itself stood still. */
static Time seen_stopped, stood_still;
static volatile sig_atomic_t was_continued;
static int follows_tree, is_rank, was_brief, is_watching, finished[2], is_any_stopped, is_any_working;
static pthread_t watcher;
static Time watch_began;
/* The names of the launchers' helper processes, each between spaces, and that of a process left over that is none. */
static const char *helpers = "";
static char left_running[32];

static void note_continued(int number) { was_continued = number; }

static int read_times(pid_t process, Thread *thread) {
    char *text = read_proc(process, thread->id, "schedstat");
    if (!*text) return 0;
    thread->ran = strtoll(text, &text, 10) / 1000;
    thread->waited = strtoll(text, NULL, 10) / 1000;
    return 1;
}

static void count_thread(pid_t process, pid_t id) {
    Thread thread = {id, 0, 0, 0}, before = {id, 0, 0, 0};
    cpu_set_t own;
    int tried;
    if (process == id && since_last_look && state_of(process, id) == 'T') is_any_stopped = 1;
    if (!read_times(process, &thread)) return;
    if (sched_getaffinity(id, sizeof own, &own) == 0) CPU_OR(&allowed_cpus, &allowed_cpus, &own);
    if (census.count == census.room && !(census.threads = realloc(census.threads, (census.room += 256) * sizeof thread))) exit(126);
    /* Threads mostly come in the same order as last time. */
    for (tried = 0; tried < last_census.count; tried++) {
        Thread *other = &last_census.threads[(census.count + tried) % last_census.count];
        if (other->id != id) continue;
        before = *other;
        break;
    }
    all_ran += thread.ran - before.ran;
    all_waited += thread.waited - before.waited;
    longest_wait = larger(longest_wait, thread.waited);
    thread.weight = before.weight + thread.ran - before.ran;
    if (process == id && since_last_look && !*read_proc(process, id, "children")) thread.weight += since_last_look / 16;
    census.threads[census.count++] = thread;
    threads_by_weight[magnitude(before.weight)]--;
    threads_by_weight[magnitude(thread.weight)]++;
    if (thread.weight > heaviest) {
        busiest = process;
        heaviest = thread.weight;
    }
}

static void begin_census(void) {
    Census earlier = last_census;
    last_census = census;
    census = earlier;
    census.count = is_any_stopped = 0;
}

/* Relays output until `due`, or until `other` can be read, which it returns. A sleep that ends late means that the
 * timer stood still with the whole job: stopped, frozen in its cgroup, or on a machine that was suspended. Only a stop
 * ends with a signal, so the others must be too long for a mere hiccup. */
static int sleep_until(Time due, int other) {
    static Time waited_before;
    Thread self = {(pid_t)syscall(SYS_gettid), 0, 0, 0};
    Time late;
    int is_finished;
    do is_finished = relay_for_a_while(other, (int)((larger(due - now(CLOCK_BOOTTIME), 0) + MILLISECOND - 1) / MILLISECOND));
    while (!is_finished && now(CLOCK_BOOTTIME) < due);
    /* A write to a slow disk also makes this thread late, but the command does not wait for that. */
    late = woke_at - due;
    if (late > 5 * MILLISECOND && read_times(getpid(), &self)) {
        if (was_continued || late - (self.waited - waited_before) > SECOND) stood_still += late;
        waited_before = self.waited;
    }
    was_continued = 0;
    return is_finished;
}

/* A program may load its MPI late, so it is looked at again whenever its weight has doubled. */
static void follow_program(void) {
    static pid_t looked_at;
    static Time weight_then;
    if (!busiest || (busiest == looked_at && heaviest < 2 * weight_then)) return;
    looked_at = busiest;
    weight_then = heaviest;
    look_at_program(is_rank);
}

static void *watch(void *unused) {
    Time began = watch_began, due = began + FIRST_LOOK, stopped_at = 0, looked = began;
    while (!sleep_until(due, finished[0])) {
        Time cost = now(CLOCK_THREAD_CPUTIME_ID), time = now(CLOCK_BOOTTIME);
        since_last_look = time - looked;
        looked = time;
        begin_census();
        if (follows_tree) walk_tree(count_thread);
        follow_program();
        if (is_any_stopped && stopped_at) seen_stopped += time - stopped_at;
        stopped_at = is_any_stopped ? time : 0;
        cost = now(CLOCK_THREAD_CPUTIME_ID) - cost;
        due = now(CLOCK_BOOTTIME) + larger(cost * 1000, smaller(larger((time - began) / 50, 50 * MILLISECOND), SECOND));
        /* The first looks follow each other closely, or a short program would not be seen at all. */
        if (time - began < 100 * MILLISECOND) due = 2 * time - began;
    }
    return unused;
}

static int has_command_ended(void) {
    siginfo_t event;
    event.si_pid = 0;
    return waitid(P_PID, child, &event, WEXITED | WNOHANG | WNOWAIT) != 0 || event.si_pid;
}

/* The thread has no work until the first look, or until a pipe may have filled. A command that ends sooner does without. */
static void begin_watch(void) {
    struct timespec idle = {0, has_small_pipe ? 0 : FIRST_LOOK / 2 * 1000};
    pthread_attr_t small;
    sigset_t ends;
    sigemptyset(&ends);
    sigaddset(&ends, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ends, NULL);
    if (!has_command_ended()) sigtimedwait(&ends, NULL, &idle);
    if ((was_brief = has_command_ended())) return;
    /* The default is the limit of `ulimit -s`, which jobs often raise. */
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 18);
    is_watching = pipe2(finished, O_CLOEXEC) == 0 && pthread_create(&watcher, &small, watch, NULL) == 0;
    /* Without a thread the pipes must still be emptied, although the end may then be seen a millisecond late. */
    while (!is_watching && !has_command_ended()) relay_for_a_while(-1, 1);
}

static void look_at_leftover(pid_t process, pid_t thread) {
    char name[sizeof left_running], state = state_of(process, thread);
    snprintf(name, sizeof name, " %.20s ", name_of(process));
    if (state == 'Z' || strstr(helpers, name)) return;
    snprintf(left_running, sizeof left_running, "%.20s", name_of(process));
    is_any_working |= state == 'R' || state == 'D';
}

/* Waits for the work that the command left in the background, and returns how long that went on. What is left is taken
 * for a daemon once it has slept for `patience`, or if it sleeps for three quarters of its time. Work that goes on
 * beyond `limit` may be a server's that never ends, and gives -1. */
static Time await_background(Time patience, Time limit) {
    Time began = now(CLOCK_BOOTTIME), time = began, credit = patience, worked = 0, spent;
    while (reap_children()) {
        left_running[0] = is_any_working = 0;
        walk_tree(look_at_leftover);
        if (!left_running[0] || (credit <= 0 && !is_any_working)) break;
        if (time - began > limit) return -1;
        sleep_until(time + larger((time - began) / 200, 2 * MILLISECOND), -1);
        spent = now(CLOCK_BOOTTIME) - time;
        time += spent;
        credit = smaller(credit + (is_any_working ? 3 * spent : -spent), patience);
        if (is_any_working && credit == patience) worked = time - began;
        left_running[0] = 0;
    }
    /* A daemon needs a moment to start, and a filter to end. */
    return worked > 20 * MILLISECOND ? worked : 0;
}

static void end_watch(void) {
    if (is_watching && write(finished[1], "", 1) == 1) pthread_join(watcher, NULL);
    /* The job may have stood still while no thread was there to see it. */
    if (was_brief) sleep_until(smaller(watch_began + FIRST_LOOK, now(CLOCK_BOOTTIME)), -1);
    /* The others are gone, but a child that has ended still shows its first thread. */
    since_last_look = 0;
    begin_census();
    if (follows_tree) count_thread(child, child);
}

/* Threads that work side by side wait side by side, so their waits are averaged. Those that follow each other add up.
 * One thread that waits long holds up all the others of its team. */
static Time time_waited(Time wall) {
    double wanted = (double)larger(all_ran + all_waited, larger(wall, 1));
    return larger(longest_wait, (Time)((double)all_waited / wanted * (double)wall));
}
