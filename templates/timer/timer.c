/* The timer of a scalerun job, which is also its watchdog. It is built once on each site, and needs only libc.
 *
 *   timer run   LINE STEP FOLDER WATCH HELPERS NAMES PROGRAM...   starts the program and times it
 *   timer adopt LINE STEP FOLDER WATCH HELPERS NAMES PID          times a child that the shell forked before
 *   timer rank  FILE NAMES PROGRAM...                             starts one rank, and appends what it used to FILE.HOST
 *   timer watch BATCH TASK LANE...                                starts a lane, and is its watchdog
 *
 * LINE is the kind of the journal's line for the figures. WATCH is `tree` to follow the command's processes, or `self`
 * where each rank has a timer that does so. HELPERS are names of processes that do no work of the command's.
 * NAMES are the variables that the program must get unchanged.
 * While a command is timed, the main thread does nothing but wait, so that the end is seen at once.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The job's descriptors, as step.sh lists them. */
enum { JOURNAL = 231, TO_WATCHDOG = 232, FROM_WATCHDOG = 234, GATE = 235 };

/* All times are in microseconds. */
typedef long long Time;
#define MILLISECOND 1000LL
#define SECOND 1000000LL

static volatile pid_t child;
/* What the processes that have ended used: their CPU times summed, and the largest peak of memory in KiB. */
static Time user_time, system_time, peak_memory;

static Time now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static Time larger(Time one, Time other) { return one > other ? one : other; }

static Time smaller(Time one, Time other) { return one < other ? one : other; }

static void do_nothing(int number) { (void)number; }

static int exit_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

/* Does as waitpid, and adds up what the process used. */
static pid_t reap(pid_t which, int *status, int options) {
    struct rusage used;
    pid_t ended = wait4(which, status, options, &used);
    if (ended <= 0) return ended;
    user_time += used.ru_utime.tv_sec * SECOND + used.ru_utime.tv_usec;
    system_time += used.ru_stime.tv_sec * SECOND + used.ru_stime.tv_usec;
    peak_memory = larger(peak_memory, used.ru_maxrss);
    return ended;
}

/* Returns whether any child is left. */
static int reap_children(void) {
    pid_t ended;
    while ((ended = reap(-1, NULL, WNOHANG)) > 0) continue;
    return ended == 0;
}

#include "relay.h"
#include "tree.h"
#include "program.h"
#include "census.h"
#include "watchdog.h"

static void pass_on(int number) {
    int saved = errno;
    if (child > 0) kill(child, number);
    errno = saved;
}

/* A signal that was ignored stays so, because the command inherits that. */
static void handle(int number, void (*handler)(int)) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN) return;
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, NULL);
}

/* The search is done before the clock starts, and as bash does it. Returns NULL if there is no such program. */
static const char *find_program(const char *name) {
    static char path[8192];
    const char *folder = getenv("PATH");
    struct stat file;
    if (strchr(name, '/') || !folder) return name;
    for (;; folder++) {
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "./", name);
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && !S_ISDIR(file.st_mode)) return path;
        folder += length;
        if (!*folder) return NULL;
    }
}

/* `words` has room for one more before it, which a script without a #! line needs for its shell. */
static void start(const char *program, char **words) {
    static volatile int failure;
    pid_t pid = vfork();
    if (pid == 0) {
        /* A launcher that kills the timer means to kill the rank. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (streams[0].inlet >= 0) dup2(streams[0].inlet, 1);
        if (streams[1].inlet >= 0) dup2(streams[1].inlet, 2);
        execv(program, words);
        if (errno == ENOEXEC) {
            words[0] = (char *)program;
            words[-1] = "bash";
            execvp("bash", words - 1);
        }
        failure = errno;
        _exit(failure == ENOENT ? 127 : 126);
    }
    if (pid < 0 || failure) fprintf(stderr, "scalerun: %s: %s\n", program, strerror(pid < 0 ? errno : failure));
    if (pid < 0) exit(126);
    child = pid;
}

/* Waits until the child is ready at the gate. The shell gave it a group of its own only so that it would not ignore
 * INT and QUIT. */
static void adopt(pid_t pid) {
    while (state_of(pid, pid) == 'R') usleep(20);
    setpgid(pid, getpgrp());
}

/* The child waits for a line with its id, which also tells it where its output goes. */
static void open_gate(pid_t pid) {
    child = pid;
    if (dprintf(GATE, "%d %d %d\n", (int)pid, streams[0].inlet, streams[1].inlet) < 0) kill(pid, SIGKILL);
}

/* Leaves the child unreaped, so that its last figures can be read. Returns how long it was stopped. */
static Time wait_for_end(void) {
    Time stopped = 0, since = 0;
    siginfo_t event;
    for (;;) {
        int has_ended;
        if (waitid(P_ALL, 0, &event, WEXITED | WSTOPPED | WCONTINUED | WNOWAIT) != 0) {
            if (errno == EINTR) continue;
            return stopped;
        }
        has_ended = event.si_code != CLD_STOPPED && event.si_code != CLD_CONTINUED;
        if (event.si_pid == child) {
            if (since) stopped += now(CLOCK_MONOTONIC) - since;
            if (has_ended) return stopped;
            since = event.si_code == CLD_STOPPED ? now(CLOCK_MONOTONIC) : 0;
        }
        if (has_ended) reap(event.si_pid, NULL, 0);
        else waitid(P_PID, event.si_pid, &event, (event.si_code == CLD_STOPPED ? WSTOPPED : WCONTINUED) | WNOHANG);
    }
}

/* One write, so that the ranks of a node can share a file. */
static void report_rank(const char *file, const char *usage, int status, Time wall) {
    char path[8192], host[256] = "";
    int out;
    gethostname(host, sizeof host - 1);
    snprintf(path, sizeof path, "%s.%s", file, host);
    out = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (out >= 0) dprintf(out, "ran %lld\n%s %d . %d%s\n", wall, usage, status, count_workers(), program_had);
}

/* How many processes this machine has killed for lack of memory. A kernel before 4.13 does not say, which gives 0. */
static long count_oom_kills(void) {
    const char *line = strstr(read_text("/proc/vmstat"), "\noom_kill ");
    return line ? atol(strchr(line, ' ')) : 0;
}

/* A launcher tells a crash from an exit status, and says which rank it was. */
static void die_as(int number) {
    struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(number, SIG_DFL);
    raise(number);
}

typedef struct {
    Time wall;
    int status;
    /* The five numbers that the journal calls USAGE. */
    char usage[128];
} Figures;

static char refusal[256];

/* Times the program, or else the child that waits at the gate. `patience` is for await_background. */
static Figures time_command(char **command, pid_t waiting, Time patience) {
    const char *program = waiting ? "" : find_program(command[0]);
    Figures figures = {0, 127 << 8, "0 0 0 0 0"};
    Time began, stopped, background;
    if (!program) {
        fprintf(stderr, "scalerun: %s: command not found\n", command[0]);
        return figures;
    }
    handle(SIGCONT, note_continued);
    if (waiting) adopt(waiting);

    watch_began = now(CLOCK_BOOTTIME);
    began = now(CLOCK_MONOTONIC);
    if (waiting) open_gate(waiting); else start(program, command);
    begin_watch();
    stopped = wait_for_end();
    figures.wall = now(CLOCK_MONOTONIC) - began;

    end_watch();
    if (reap(child, &figures.status, 0) < 0) exit(126);
    child = 0;
    background = WIFEXITED(figures.status) ? await_background(patience, larger(10 * figures.wall, 10 * SECOND)) : 0;
    figures.wall += larger(background, 0);
    if (background < 0) {
        snprintf(refusal, sizeof refusal, "`%s` went on working in the background long after the command; end the command with `wait`, "
                 "or start a server in `before`", left_running);
        fprintf(stderr, "scalerun: %s\n", refusal);
        figures.status = 1 << 8;
    }
    snprintf(figures.usage, sizeof figures.usage, "%lld %lld %lld %lld %lld", user_time, system_time, peak_memory,
             larger(stopped, larger(seen_stopped, stood_still)), time_waited(figures.wall));
    return figures;
}

/* The launcher's clock is running, so a rank has no time to wait for a sleeping process. */
static int time_rank(char **words) {
    long oom_kills = count_oom_kills();
    Figures figures;
    follows_tree = is_rank = 1;
    watched = words[1];
    figures = time_command(words + 2, 0, 0);
    report_rank(words[0], figures.usage, exit_code(figures.status), figures.wall);
    /* mpirun tells only of the signal, and Slurm forgets a node's count when the last step there ends.
     * sr_heard_of_oom_kill looks for this line. */
    if (exit_code(figures.status) == 128 + SIGKILL && count_oom_kills() > oom_kills) fputs("scalerun: a rank ran out of memory\n", stderr);
    if (WIFSIGNALED(figures.status)) die_as(WTERMSIG(figures.status));
    return exit_code(figures.status);
}

/* Fails also where output was lost, so that nothing goes on with what the command made. */
static int time_step(char **words, int adopts) {
    const char *line = words[0], *number = words[1];
    Figures figures;
    Time uncounted;
    follows_tree = strcmp(words[3], "tree") == 0;
    helpers = words[4];
    watched = words[5];
    fcntl(JOURNAL, F_SETFD, FD_CLOEXEC);
    fcntl(GATE, F_SETFD, FD_CLOEXEC);
    open_relay(words[2]);
    dprintf(JOURNAL, "timing %s\n", number);
    figures = time_command(words + 6, adopts ? atoi(words[6]) : 0, 100 * MILLISECOND);
    close_relay();
    /* The kernel gives no figures for a process whose parent ignores SIGCHLD, or that has not ended. */
    uncounted = all_ran - user_time - system_time;
    if (uncounted > (user_time + system_time) / 10 + 50 * MILLISECOND)
        dprintf(JOURNAL, "warning %s uncounted_cpu=processes that nobody waited for used at least %lld ms of CPU time, "
                "so user_time, system_time and max_rss are not known\n", number, uncounted / MILLISECOND);
    if (CPU_COUNT(&allowed_cpus) && count_workers() > CPU_COUNT(&allowed_cpus) && time_waited(figures.wall) > figures.wall / 5 &&
        (user_time + system_time) * 4 > figures.wall * CPU_COUNT(&allowed_cpus) * 3)
        dprintf(JOURNAL, "warning %s oversubscribed=its own threads kept all its CPUs busy, and had to take turns\n", number);
    if (refusal[0]) dprintf(JOURNAL, "refused %s %s\n", number, refusal);
    else if (left_running[0])
        dprintf(JOURNAL, "warning %s left_running=`%s` was idle in the background when the command returned, and was not waited for; "
                "if it is part of the work, end the command with `wait`\n", number, left_running);
    if (program_had[0] && strcmp(line, "timer") == 0) dprintf(JOURNAL, "had %s %d%s\n", number, count_workers(), program_had);
    if (program_name[0] && strcmp(line, "timer") == 0) dprintf(JOURNAL, "program %s %s\n", number, program_name);
    if (lost_output) dprintf(JOURNAL, "unwritten %s %s\n", number, strerror(lost_output));
    dprintf(JOURNAL, "%s %s %lld %d %s .\n", line, number, figures.wall, exit_code(figures.status), figures.usage);
    return lost_output ? 1 : exit_code(figures.status);
}

int main(int count, char **words) {
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    unsigned index;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 && count == 1) return 1;
    signal(SIGCHLD, SIG_DFL);
    for (index = 0; index < sizeof passed_on / sizeof *passed_on; index++) handle(passed_on[index], pass_on);
    handle(SIGXFSZ, do_nothing);
    if (count > 4 && strcmp(words[1], "rank") == 0) return time_rank(words + 2);
    if (count > 4 && strcmp(words[1], "watch") == 0) return watch_lane(words + 2);
    return count > 8 ? time_step(words + 2, strcmp(words[1], "adopt") == 0) : puts("scalerun timer") < 0;
}
