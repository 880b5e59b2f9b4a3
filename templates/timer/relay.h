/* Part of timer.c: the command's output passes through pipes on its way to the step's two files.
 *
 * Programs seldom notice that a write failed, and a disk that is full for a moment leaves no trace in the file.
 * Whoever does the writing knows. Output that the command sends elsewhere, as with `>result`, is left alone.
 */

#define RELAY_NAME "scalerun-relay"

typedef struct {
    /* The pipe's two ends, or -1. Where stderr goes to stdout's file, it has only stdout's inlet. */
    int inlet, outlet;
} Stream;

static Stream streams[2] = {{-1, -1}, {-1, -1}};
/* The errno of the first write that failed. */
static int lost_output;
static int has_small_pipe;
/* When the last wait for output ended. */
static Time woke_at;

static int is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static int is_log_of(const char *folder, const struct stat *file) {
    char path[8192];
    struct stat log;
    int index;
    for (index = 0; index < 2; index++) {
        snprintf(path, sizeof path, "%s.%s", folder, index ? "stderr" : "stdout");
        if (stat(path, &log) == 0 && is_same_file(&log, file)) return 1;
    }
    return 0;
}

static void open_relay(const char *folder) {
    struct stat files[2];
    int index, ends[2];
    for (index = 0; index < 2; index++) {
        if (fstat(index + 1, &files[index]) != 0) continue;
        if (index && streams[0].inlet >= 0 && is_same_file(&files[0], &files[1])) {
            /* Two pipes would shuffle the lines. */
            streams[1].inlet = streams[0].inlet;
        } else if (is_log_of(folder, &files[index]) && pipe2(ends, O_CLOEXEC) == 0) {
            fcntl(ends[0], F_SETFL, O_NONBLOCK);
            /* A large pipe lets the command go on while the relay waits for a CPU or for the disk. */
            has_small_pipe |= fcntl(ends[0], F_SETPIPE_SZ, 1 << 20) < 0;
            streams[index].outlet = ends[0];
            streams[index].inlet = ends[1];
        }
    }
}

/* Copies what one read gives. Returns whether there may be more at once. */
static int relay(int index) {
    static char buffer[1 << 16];
    Stream *stream = &streams[index];
    ssize_t length = stream->outlet < 0 ? -1 : read(stream->outlet, buffer, sizeof buffer), done = 0;
    if (length == 0) stream->outlet = -1;
    while (done < length) {
        ssize_t written = write(index + 1, buffer + done, length - done);
        if (written >= 0) {
            done += written;
        } else if (errno == EFBIG) {
            /* The limit of `ulimit -f` is meant to end the program. */
            if (child > 0) kill(child, SIGXFSZ);
            break;
        } else if (errno != EINTR) {
            if (!lost_output) lost_output = errno;
            break;
        }
    }
    return length > 0;
}

/* Returns whether `other` can be read. */
static int relay_for_a_while(int other, int milliseconds) {
    struct pollfd ready[3] = {{streams[0].outlet, POLLIN, 0}, {streams[1].outlet, POLLIN, 0}, {other, POLLIN, 0}};
    int index;
    poll(ready, 3, milliseconds);
    woke_at = now(CLOCK_BOOTTIME);
    for (index = 0; index < 2; index++)
        if (ready[index].revents) relay(index);
    return ready[2].revents != 0;
}

/* What the command left running, such as the `tee` of `>(tee log)`, may still write. It ends with the step. */
static void relay_in_the_background(void) {
    if (fork() != 0) return;
    prctl(PR_SET_NAME, RELAY_NAME);
    while (streams[0].outlet >= 0 || streams[1].outlet >= 0) relay_for_a_while(-1, -1);
    _exit(0);
}

static void close_relay(void) {
    int index, reads;
    for (index = 0; index < 2; index++)
        if (streams[index].outlet >= 0) close(streams[index].inlet);
    for (index = 0; index < 2; index++) {
        if (streams[index].outlet < 0) continue;
        /* More than a pipe holds can only come from a process that is still writing. */
        for (reads = 0; reads < 32 && relay(index);) reads++;
        /* NFS tells of a full disk only when the file is closed. */
        if (close(dup(index + 1)) != 0 && (errno == ENOSPC || errno == EDQUOT)) lost_output = errno;
    }
    if (streams[0].outlet >= 0 || streams[1].outlet >= 0) relay_in_the_background();
}
