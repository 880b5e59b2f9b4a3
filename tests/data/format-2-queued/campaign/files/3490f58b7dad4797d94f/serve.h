/* Part of timer.c: starting a lane's plain steps, which spares each of them a fork of bash and a start of the timer.
 *
 * A request is fields that each end in a NUL: STEP, FOLDER, the step's limits as the watchdog takes them, its command
 * as written, the number of variables, the number of fields that follow, and those, which are NAME=VALUE for each
 * variable and then the command's words. The first variable is the step's mark.
 *
 * The reply is a line "PID STATUS BYTES STRAYS", where STRAYS is 0 only if the step has left no process behind. It comes when the
 * step has ended, or on SIGALRM. It starts with spaces, for sr_await_reply.
 */

static int time_command(int count, char **words);

/* The inherited variables that each step records. */
static char **tuning_names;

static char *next_field(void) {
    char *field = NULL;
    size_t room = 0;
    if (getdelim(&field, &room, 0, stdin) < 0) exit(0);
    return field;
}

static int next_number(void) {
    char *field = next_field();
    int number = atoi(field);
    free(field);
    return number;
}

static int open_log(const char *folder, const char *stream) {
    char path[8192];
    snprintf(path, sizeof path, "%s.%s", folder, stream);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

/* Adds one line as sr_note writes it. */
static void note(FILE *lines, const char *kind, const char *step, const char *name, const char *text) {
    fprintf(lines, "%s %s %s%s", kind, step, name, *name ? "=" : "");
    for (; *text; text++) {
        if (*text == '\\' || *text == '\n') fputc('\\', lines);
        fputc(*text == '\n' ? 'n' : *text, lines);
    }
    fputc('\n', lines);
}

/* In one write, since lanes share the journal. The step's own variables come last, and so overrule inherited ones. */
static void note_step(const char *step, const char *command, char **variables, int count) {
    const char *modules = getenv("LOADEDMODULES");
    char *text = NULL, **name;
    size_t length = 0;
    FILE *lines = open_memstream(&text, &length);
    if (!lines) exit(1);
    note(lines, "command", step, "", command);
    for (name = tuning_names; *name; name++)
        if (getenv(*name)) note(lines, "env", step, *name, getenv(*name));
    for (; count > 0; count--) note(lines, "env", step, "", *variables++);
    if (modules && *modules) note(lines, "modules", step, "", modules);
    if (fclose(lines) != 0 || write(JOURNAL, text, length) < 0) exit(1);
    free(text);
}

/* Leaves the process as sr_start would. Returns whether it could. */
static int enter_step(const char *folder, int out, char **variables, int count) {
    int in = open("/dev/null", O_RDONLY | O_CLOEXEC), errors = open_log(folder, "stderr"), index;
    if (in < 0 || out < 0 || errors < 0 || dup2(in, 0) < 0 || dup2(out, 1) < 0 || dup2(errors, 2) < 0) return 0;
    if (chdir(folder) != 0) return 0;
    if (getenv("PWD")) setenv("OLDPWD", getenv("PWD"), 1);
    setenv("PWD", folder, 1);
    for (index = 0; index < count; index++) putenv(variables[index]);
    return 1;
}

/* Returns the step's status, or that of a terminated one if the lane will wait no longer. */
static int wait_for_step(pid_t step) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGALRM);
    for (;;) {
        int status;
        pid_t ended;
        while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
            if (ended == step) return exit_code(status);
        if (ended < 0 || sigwaitinfo(&wanted, NULL) == SIGALRM) return 128 + SIGTERM;
    }
}

static void serve_request(const sigset_t *usual_signals, int adopts_orphans) {
    char *step = next_field(), *folder = next_field(), *limits = next_field(), *text = next_field();
    int variables = next_number(), count = next_number(), index, status;
    /* The command's words get the five before them that `timer run` has. */
    char **fields = calloc(5 + count + 1, sizeof *fields);
    int out = open_log(folder, "stdout");
    struct stat log;
    pid_t pid, ended;
    if (!fields) exit(1);
    for (index = 0; index < count; index++) fields[5 + index] = next_field();
    note_step(step, text, fields + 6, variables - 1);
    if ((pid = fork()) < 0) exit(1);
    if (pid == 0) {
        char **words = fields + variables;
        setpgid(0, 0);
        close(WATCHDOG);
        sigprocmask(SIG_SETMASK, usual_signals, NULL);
        if (!enter_step(folder, out, fields + 5, variables)) {
            dprintf(JOURNAL, "fault %s its folder %s\n", step, errno == ENOENT ? "is gone" : "cannot be written");
            _exit(1);
        }
        words[1] = "run", words[2] = step, words[3] = folder, words[4] = "tree";
        _exit(time_command(5 + count - variables, words));
    }
    setpgid(pid, pid);
    dprintf(WATCHDOG, "%d %s %s;\n", (int)pid, step, limits);
    status = wait_for_step(pid);
    while ((ended = waitpid(-1, NULL, WNOHANG)) > 0) continue;
    dprintf(1, "   %d %d %lld %d\n", (int)pid, status, fstat(out, &log) == 0 ? (long long)log.st_size : 0,
            ended == 0 || !adopts_orphans);
    close(out);
    for (index = 0; index < count; index++) free(fields[5 + index]);
    free(fields), free(step), free(folder), free(limits), free(text);
}

/* The lane decides what a signal to the job means for the step, and the server goes when the lane does. */
static void serve(char **names) {
    sigset_t all, usual;
    int adopts_orphans;
    tuning_names = names;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &usual);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    adopts_orphans = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    for (;;) serve_request(&usual, adopts_orphans);
}
