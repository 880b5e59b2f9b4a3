/* Part of timer.c: the parent of a lane, which enforces its steps' limits and ends what they leave behind.
 *
 * The lane and its steps write lines to it:
 *
 *   GROUP STEP TIMEOUT MEMORY FOLDER   a step has begun; its limits are in hundredths of a second and in MiB, or 0
 *   again                              the step has entered a phase, which gets the whole timeout
 *   end                                the step's shell has ended
 *   stop                               the lane waits no longer, since it got a signal
 *
 * It answers the last two once no process of the step is left, with "HOW BYTES TROUBLE". HOW is as in the journal,
 * BYTES is the size of the step's stdout, and TROUBLE is `full` for a disk that was, `gone` for a campaign that has
 * moved, `cut` for a filter that had to be ended, or nothing.
 */

typedef struct {
    int number;
    char folder[4096];
    Time timeout, memory;
    /* Time gone by in all, in this phase, and until the next look at the limits and the next trial write. */
    Time age, phase_age, next_look, next_write;
    const char *how, *trouble;
} Step;

static Step step;
static const char *batch, *task;
static pid_t lane;
static int lane_status = -1, trial_file;

static void reap_orphans(void) {
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
        if (ended == lane) lane_status = exit_code(status);
}

/* Sends a signal to each process of the step, and returns how many there are. */
static int signal_step(int number) {
    int index, count = 0;
    reap_orphans();
    walk_tree(NULL);
    for (index = 1; index < tree_size; index++)
        if (tree[index].id != lane) count += kill(tree[index].id, number) == 0;
    return count;
}

/* TERM comes first, so that a launcher can stop its ranks on other nodes. */
static void end_step(void) {
    int round, count = signal_step(SIGTERM);
    for (round = 0; count && round < 1000; round++) {
        usleep(10 * MILLISECOND);
        count = signal_step(round < 250 ? SIGCONT : SIGKILL);
    }
}

/* A filter reads from a pipe, or descends from a process that does. The timer's relay is one. */
static int is_filter(int index) {
    char path[64];
    struct stat input;
    int above = index;
    snprintf(path, sizeof path, "/proc/%d/fd/0", tree[index].id);
    if ((stat(path, &input) == 0 && S_ISFIFO(input.st_mode)) || strcmp(name_of(tree[index].id), RELAY_NAME) == 0) return 1;
    while (tree[above].id != tree[index].parent) above--;
    return above && is_filter(above);
}

/* After `exec > >(filter)` the end of the output is still in the pipe when the step ends. A filter ends by itself once
 * nothing can write to it, so it is given time for as long as it reads. */
static void let_filters_finish(void) {
    Time progress, before = -1;
    int round, idle = 0, index, filters;
    for (round = 0; round < 6000 && idle < 300; round++) {
        progress = filters = 0;
        for (index = 1; index < tree_size; index++) {
            if (tree[index].id == lane) continue;
            if (is_filter(index)) {
                char *bytes = strchr(read_proc(tree[index].id, tree[index].id, "io"), ' ');
                progress += tree[index].id + (bytes ? atoll(bytes) : 0);
                filters++;
            } else {
                kill(tree[index].id, SIGTERM);
            }
        }
        if (!filters) return;
        idle = progress == before ? idle + 1 : 0;
        before = progress;
        usleep(10 * MILLISECOND);
        signal_step(0);
    }
    if (idle < 300) step.trouble = "cut";
}

/* Programs seldom notice that a write failed. Free space is cheap to ask for, but only a write shows a full quota,
 * and on NFS only once the file is closed. Root may use blocks that are kept from others. */
static void check_disk(int by_writing) {
    static const char block[8192];
    struct statfs disk;
    int is_full = fstatfs(JOURNAL, &disk) == 0 && disk.f_blocks && !(geteuid() ? disk.f_bavail : disk.f_bfree);
    if (by_writing) {
        is_full |= pwrite(trial_file, block, sizeof block, 0) != sizeof block || close(dup(trial_file)) != 0;
        is_full |= ftruncate(trial_file, 0) != 0;
    }
    if (is_full) step.trouble = "full";
}

static int has_mark(const char *kind, const char *name) {
    char path[8192];
    snprintf(path, sizeof path, "%s/%s.%s", batch, kind, name);
    return access(path, F_OK) == 0;
}

static Time resident_mebibytes(void) {
    Time pages = 0;
    int index;
    walk_tree(NULL);
    for (index = 1; index < tree_size; index++) {
        char *resident = strchr(read_proc(tree[index].id, tree[index].id, "statm"), ' ');
        if (resident && tree[index].id != lane) pages += atoll(resident);
    }
    return pages * getpagesize() >> 20;
}

/* Ends the step at a limit or on request. Returns how long to wait until the next call. */
static Time enforce_limits(void) {
    Time pause = smaller(larger(step.age / 50, 50 * MILLISECOND), SECOND);
    char number[16];
    if (!step.folder[0] || step.how) return SECOND;
    if (step.age >= 50 * MILLISECOND) check_disk(step.age >= step.next_write);
    if (step.age >= step.next_write) step.next_write = step.age + 5 * SECOND;
    if (step.age >= step.next_look) {
        step.next_look = step.age + SECOND;
        snprintf(number, sizeof number, "%d", step.number);
        if (step.memory && resident_mebibytes() > step.memory) step.how = "memory";
        if (has_mark("stop", task) || has_mark("cancel", number)) step.how = "cancelled";
    }
    if (!step.how && step.timeout && step.phase_age >= step.timeout) step.how = "timeout";
    if (step.how) end_step();
    return step.timeout ? smaller(pause, larger(step.timeout - step.phase_age, 0)) : pause;
}

/* Once a step's shell has ended, whatever it left descends from a child of this process other than the lane. */
static int has_orphans(void) {
    char *rest;
    return strtol(read_proc(getpid(), getpid(), "children"), &rest, 10) != lane || atoi(rest);
}

static void take_request(const char *line, int replies) {
    char path[8192];
    struct stat log;
    if (strcmp(line, "again") == 0) {
        step.phase_age = 0;
    } else if (strcmp(line, "end") && strcmp(line, "stop")) {
        memset(&step, 0, sizeof step);
        sscanf(line, "%*d %d %lld %lld %4095s", &step.number, &step.timeout, &step.memory, step.folder);
        step.timeout *= 10 * MILLISECOND;
        step.next_look = SECOND;
        step.next_write = 5 * SECOND;
    } else {
        if ((line[0] != 'e' || has_orphans()) && signal_step(0)) {
            if (line[0] == 'e' && !step.how) let_filters_finish();
            end_step();
        }
        check_disk(1);
        if (access(batch, F_OK) != 0) step.trouble = "gone";
        snprintf(path, sizeof path, "%s.stdout", step.folder);
        dprintf(replies, "%s %lld %s\n", step.how ? step.how : "exited", stat(path, &log) == 0 ? (long long)log.st_size : 0,
                step.trouble ? step.trouble : "");
        step.folder[0] = 0;
    }
}

static void kill_lane(int number) {
    (void)number;
    kill(lane, SIGKILL);
}

static void start_lane(char **command, const int *requests, const int *replies) {
    if ((child = lane = fork()) < 0) exit(126);
    if (lane) return;
    /* The lane hears of this process's death as it would by writing to it, even while it waits for a step. */
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGPIPE);
    if (dup2(requests[1], TO_WATCHDOG) >= 0 && dup2(replies[0], FROM_WATCHDOG) >= 0) execv(command[0], command);
    _exit(126);
}

/* Returns the lane's status. The lane decides what a signal to the job means, but it goes with the job's shell. */
static int watch_lane(char **words) {
    char text[1 << 14], *end;
    int requests[2], replies[2], length = 0;
    Time pause = SECOND, woke = now(CLOCK_MONOTONIC);
    batch = words[0];
    task = words[1];
    snprintf(text, sizeof text, "%s/room.%s.%d", batch, task, (int)getpid());
    trial_file = open(text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (pipe2(requests, O_CLOEXEC) != 0 || pipe2(replies, O_CLOEXEC) != 0) return 126;
    start_lane(words + 2, requests, replies);
    close(requests[1]);
    signal(SIGCHLD, do_nothing);
    signal(SIGALRM, kill_lane);
    prctl(PR_SET_PDEATHSIG, SIGALRM);
    while (lane_status < 0) {
        struct pollfd ready = {requests[0], POLLIN, 0};
        int has_news = poll(&ready, 1, (int)((pause + MILLISECOND - 1) / MILLISECOND)) > 0;
        ssize_t more = has_news ? read(requests[0], text + length, sizeof text - length) : -1;
        /* A sleep that ends far too late means that the whole job stood still, which no timeout counts. */
        Time spent = smaller(now(CLOCK_MONOTONIC) - woke, pause + SECOND);
        woke = now(CLOCK_MONOTONIC);
        step.age += spent;
        step.phase_age += spent;
        if (more > 0) length += more;
        while ((end = memchr(text, '\n', length))) {
            *end++ = 0;
            take_request(text, replies[1]);
            memmove(text, end, length -= end - text);
            woke = now(CLOCK_MONOTONIC);
        }
        if (more == 0) usleep(MILLISECOND);
        if (more <= 0) reap_orphans();
        pause = enforce_limits();
    }
    end_step();
    return lane_status;
}
