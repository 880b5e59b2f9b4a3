/* Part of timer.c: the thread that looks for what spoils a time. That is a stop, a wait for a CPU, or a full disk.
 *
 * A thread's figures in /proc go when the thread does, so they are collected as the command runs. The pause between
 * looks grows with the time gone by and with the cost of a look, which keeps that under a thousandth of one CPU.
 */

typedef struct {
    int id;
    Time ran, waited;
} Thread;

typedef struct {
    Thread *threads;
    int count, room;
} Census;

static Census last_census, census;
/* Summed over all threads, and the wait of the one thread that waited longest. */
static Time all_ran, all_waited, longest_wait;
/* How long a process of the command was seen to be stopped, and how long this thread itself stood still. */
static Time seen_stopped, stood_still;
static volatile sig_atomic_t was_continued;
static int follows_tree, checks_disk, is_watching, finished[2];
static pthread_t watcher;

static void note_continued(int number) { was_continued = number; }

/* Returns NULL for a process that has ended. The text holds until the next call. */
static char *read_task_file(int process, int thread, const char *name) {
    static char text[1 << 15];
    ssize_t length;
    int file;
    snprintf(text, sizeof text, "/proc/%d/task/%d/%s", process, thread, name);
    if ((file = open(text, O_RDONLY | O_CLOEXEC)) < 0) return NULL;
    length = read(file, text, sizeof text - 1);
    close(file);
    if (length < 0) return NULL;
    text[length] = 0;
    return text;
}

/* As `ps` shows it, or 0 for a process that has ended. */
static char state_of(int process) {
    char *text = read_task_file(process, process, "stat");
    return text && (text = strrchr(text, ')')) && text[1] ? text[2] : 0;
}

static int read_times(int process, Thread *thread) {
    char *text = read_task_file(process, thread->id, "schedstat");
    if (!text) return 0;
    thread->ran = strtoll(text, &text, 10) / 1000;
    thread->waited = strtoll(text, NULL, 10) / 1000;
    return 1;
}

static void count_thread(int process, int id) {
    Thread thread = {id, 0, 0}, before = {id, 0, 0};
    int tried;
    if (!read_times(process, &thread)) return;
    if (census.count == census.room) {
        Thread *more = realloc(census.threads, (census.room * 2 + 16) * sizeof *more);
        if (!more) return;
        census.threads = more;
        census.room = census.room * 2 + 16;
    }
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
    census.threads[census.count++] = thread;
}

/* Counts the threads of the child and of all its descendants. Returns whether one of those processes is stopped. */
static int take_census(void) {
    static int processes[4096];
    Census earlier = last_census;
    int count = 1, next, is_stopped = 0;
    last_census = census;
    census = earlier;
    census.count = 0;
    processes[0] = child;
    for (next = 0; next < count; next++) {
        int process = processes[next], id;
        char path[64], *text;
        struct dirent *entry;
        DIR *tasks;
        if (state_of(process) == 'T') is_stopped = 1;
        snprintf(path, sizeof path, "/proc/%d/task", process);
        if (!(tasks = opendir(path))) continue;
        while ((entry = readdir(tasks))) {
            if ((id = atoi(entry->d_name)) <= 0) continue;
            count_thread(process, id);
            text = read_task_file(process, id, "children");
            while (text && count < 4096 && (processes[count] = (int)strtol(text, &text, 10)) > 0) count++;
        }
        closedir(tasks);
    }
    return is_stopped;
}

/* For files that the program writes itself. Root may use blocks that are kept from others. */
static void check_disk(void) {
    struct statfs disk;
    if (fstatfs(JOURNAL, &disk) == 0 && disk.f_blocks && !(geteuid() ? disk.f_bavail : disk.f_bfree) && !lost_output)
        lost_output = ENOSPC;
}

/* A sleep that ends late means that the timer stood still with the whole job: stopped, frozen in its cgroup, or on a
 * machine that was suspended. Only a stop ends with a signal, so the others must be too long for a mere hiccup. */
static void note_lateness(Time late, int thread_id) {
    static Time waited_before;
    Thread self = {thread_id, 0, 0};
    if (late > 5 * MILLISECOND && read_times(getpid(), &self)) {
        if (was_continued || late - (self.waited - waited_before) > SECOND) stood_still += late;
        waited_before = self.waited;
    }
    was_continued = 0;
}

static void *watch(void *unused) {
    Time began = now(CLOCK_BOOTTIME), due = began + 50 * MILLISECOND, time = began, stopped_at = 0;
    int thread_id = (int)syscall(SYS_gettid), is_finished = 0;
    while (!is_finished) {
        Time cost;
        is_finished = relay_for_a_while(finished[0], (int)((larger(due - time, 0) + MILLISECOND - 1) / MILLISECOND));
        time = now(CLOCK_BOOTTIME);
        if (time < due) continue;
        /* A write to a slow disk also makes this thread late, but the command does not wait for that. */
        note_lateness(larger(woke_at, due) - due, thread_id);
        if (is_finished) break;
        cost = now(CLOCK_THREAD_CPUTIME_ID);
        if (follows_tree && child > 0 && take_census()) {
            if (stopped_at) seen_stopped += time - stopped_at;
            stopped_at = time;
        } else {
            stopped_at = 0;
        }
        if (checks_disk) check_disk();
        cost = now(CLOCK_THREAD_CPUTIME_ID) - cost;
        time = now(CLOCK_BOOTTIME);
        due = time + larger(cost * 1000, time - began > 50 * SECOND ? SECOND : larger((time - began) / 50, 50 * MILLISECOND));
    }
    return unused;
}

static void begin_watch(int tree, int disk) {
    pthread_attr_t small;
    follows_tree = tree;
    checks_disk = disk;
    /* The default is the limit of `ulimit -s`, which jobs often raise. */
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 18);
    is_watching = pipe2(finished, O_CLOEXEC) == 0 && pthread_create(&watcher, &small, watch, NULL) == 0;
    /* With nobody to empty the pipes, the command must write for itself. */
    if (!is_watching) streams[0].inlet = streams[0].outlet = streams[1].inlet = streams[1].outlet = -1;
}

static void end_watch(void) {
    if (is_watching && write(finished[1], "", 1) == 1) pthread_join(watcher, NULL);
    /* The others are gone, but a child that has ended still shows its first thread. */
    if (!follows_tree) return;
    last_census = census;
    memset(&census, 0, sizeof census);
    count_thread(child, child);
}

static Time time_stopped(void) { return larger(seen_stopped, stood_still); }

/* Threads that work side by side wait side by side, so their waits are averaged. Those that follow each other add up.
 * One thread that waits long holds up all the others of its team. */
static Time time_waited(Time wall) {
    double wanted = (double)larger(all_ran + all_waited, larger(wall, 1));
    return larger(longest_wait, (Time)((double)all_waited / wanted * (double)wall));
}
