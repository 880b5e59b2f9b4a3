/* The timer of a scalerun job. It is built once on each site, and needs only libc.
 *
 *   timer run   STEP FOLDER WATCH PROGRAM...   starts the program and times it
 *   timer adopt STEP FOLDER WATCH PID          times a child that the shell forked before it became the timer
 *   timer rank  FILE PROGRAM...                starts one rank, and appends what it used to FILE.HOST
 *   timer serve NAME...                        does as `run` for each request, and records these variables
 *
 * WATCH is `tree` to follow the command's processes, or `self` where each rank has a timer that does so.
 * The main thread does nothing but wait, so that the end is seen at once. A second one watches and relays.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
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
enum { JOURNAL = 231, WATCHDOG = 232, GATE = 235 };

/* All times are in microseconds. */
typedef long long Time;
#define MILLISECOND 1000LL
#define SECOND 1000000LL

static volatile pid_t child;

static Time now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static Time larger(Time one, Time other) { return one > other ? one : other; }

static int exit_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

#include "relay.h"
#include "serve.h"
#include "watch.h"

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

static void do_nothing(int number) { (void)number; }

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
    while (state_of(pid) == 'R') usleep(20);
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
        if (waitid(P_PID, child, &event, WEXITED | WSTOPPED | WCONTINUED | WNOWAIT) != 0) {
            if (errno == EINTR) continue;
            return stopped;
        }
        if (since) stopped += now(CLOCK_MONOTONIC) - since;
        if (event.si_code != CLD_STOPPED && event.si_code != CLD_CONTINUED) return stopped;
        since = event.si_code == CLD_STOPPED ? now(CLOCK_MONOTONIC) : 0;
        waitid(P_PID, child, &event, (since ? WSTOPPED : WCONTINUED) | WNOHANG);
    }
}

/* One write, so that the ranks of a node can share a file. */
static void report_rank(const char *file, const char *usage) {
    char path[8192], host[256] = "";
    int out;
    gethostname(host, sizeof host - 1);
    snprintf(path, sizeof path, "%s.%s", file, host);
    out = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (out >= 0) dprintf(out, "%s .\n", usage);
}

/* How many processes this machine has killed for lack of memory. A kernel before 4.13 does not say, which gives 0. */
static long count_oom_kills(void) {
    char line[128];
    long count = 0;
    FILE *counters = fopen("/proc/vmstat", "r");
    if (!counters) return 0;
    while (fgets(line, sizeof line, counters) && sscanf(line, "oom_kill %ld", &count) != 1) continue;
    fclose(counters);
    return count;
}

/* The kernel adds a process's CPU time to its parent's only if the parent waits for it. */
static void warn_of_uncounted_time(const char *step, const struct rusage *used) {
    Time counted = (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND + used->ru_utime.tv_usec + used->ru_stime.tv_usec;
    Time missing = all_ran - counted;
    if (missing > counted / 10 + 50 * MILLISECOND)
        dprintf(JOURNAL,
                "warning %s uncounted_cpu=user_time, system_time and max_rss leave out processes that nobody waited for, "
                "which used at least %lld ms of CPU time\n",
                step, missing / MILLISECOND);
}

/* A launcher tells a crash from an exit status, and says which rank it was. */
static void die_as(int number) {
    struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(number, SIG_DFL);
    raise(number);
}

static int time_command(int count, char **words) {
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    int is_rank = count > 3 && strcmp(words[1], "rank") == 0;
    int adopts = count == 6 && strcmp(words[1], "adopt") == 0;
    char **command = words + (is_rank ? 3 : 5), usage[128];
    const char *program = NULL;
    struct rusage used;
    Time began, wall, stopped;
    int status = 0, code;
    long oom_kills = is_rank ? count_oom_kills() : 0;
    unsigned index;

    if (!is_rank && count < 6) return puts("scalerun timer") < 0;
    if (!adopts && !(program = find_program(command[0]))) {
        fprintf(stderr, "scalerun: %s: command not found\n", command[0]);
        return 127;
    }
    signal(SIGCHLD, SIG_DFL);
    for (index = 0; index < sizeof passed_on / sizeof *passed_on; index++) handle(passed_on[index], pass_on);
    handle(SIGCONT, note_continued);
    handle(SIGXFSZ, do_nothing);
    if (!is_rank) {
        fcntl(JOURNAL, F_SETFD, FD_CLOEXEC);
        fcntl(GATE, F_SETFD, FD_CLOEXEC);
        open_relay(words[3]);
    }
    if (adopts) adopt(atoi(command[0]));
    begin_watch(is_rank || strcmp(words[4], "tree") == 0, !is_rank);

    began = now(CLOCK_MONOTONIC);
    if (adopts) open_gate(atoi(command[0])); else start(program, command);
    stopped = wait_for_end();
    wall = now(CLOCK_MONOTONIC) - began;

    end_watch();
    memset(&used, 0, sizeof used);
    if (wait4(child, &status, 0, &used) < 0) return 126;
    child = 0;
    code = exit_code(status);
    snprintf(usage, sizeof usage, "%lld %lld %ld %lld %lld", used.ru_utime.tv_sec * SECOND + used.ru_utime.tv_usec,
             used.ru_stime.tv_sec * SECOND + used.ru_stime.tv_usec, used.ru_maxrss, larger(stopped, time_stopped()),
             time_waited(wall));
    if (is_rank) {
        report_rank(words[2], usage);
        /* mpirun tells only of the signal, and Slurm forgets a node's count when the last step there ends.
         * sr_heard_of_oom_kill looks for this line. */
        if (code == 128 + SIGKILL && count_oom_kills() > oom_kills) fputs("scalerun: a rank ran out of memory\n", stderr);
        if (WIFSIGNALED(status)) die_as(WTERMSIG(status));
        return code;
    }
    close_relay();
    warn_of_uncounted_time(words[2], &used);
    if (lost_output) dprintf(JOURNAL, "unwritten %s %s\n", words[2], strerror(lost_output));
    dprintf(JOURNAL, "timer %s %lld %d %s .\n", words[2], wall, code, usage);
    return code;
}

int main(int count, char **words) {
    if (count > 1 && strcmp(words[1], "serve") == 0) serve(words + 2);
    return time_command(count, words);
}
