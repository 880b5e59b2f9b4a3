/* Part of timer.c: finding the processes below this one.
 *
 * Both the timer and the watchdog are subreapers. An orphan becomes their child, so no process can leave the tree,
 * whatever group or session a launcher gives it.
 */

typedef struct {
    pid_t id, parent;
} Process;

/* What the last walk found. Parents come before their children, and this process is the first. */
static Process *tree;
static int tree_size, tree_room;

/* Returns an empty text for a file that is not there. The text holds until the next call. */
static char *read_text(const char *path) {
    static char text[1 << 16];
    ssize_t length = 0, more;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    while (file >= 0 && (more = read(file, text + length, sizeof text - 1 - length)) > 0) length += more;
    close(file);
    text[length] = 0;
    return text;
}

static char *read_proc(pid_t process, pid_t thread, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, thread, name);
    return read_text(path);
}

/* Returns the fields of `stat` that follow the name, which may itself hold spaces. */
static const char *stat_of(pid_t process, pid_t thread) {
    char *end = strrchr(read_proc(process, thread, "stat"), ')');
    return end && end[1] ? end + 2 : "Z 0";
}

/* Returns the letter that `ps` shows, which is Z for one that has ended. */
static char state_of(pid_t process, pid_t thread) { return stat_of(process, thread)[0]; }

static const char *name_of(pid_t process) {
    char *name = read_proc(process, process, "comm");
    name[strcspn(name, "\n\\")] = 0;
    return name;
}

static void add_process(pid_t id, pid_t parent) {
    if (tree_size == tree_room && !(tree = realloc(tree, (tree_room += 256) * sizeof *tree))) exit(126);
    tree[tree_size].id = id;
    tree[tree_size++].parent = parent;
}

/* Some kernels keep no list of children, so every process must be asked for its parent. */
static void ask_for_children(pid_t parent) {
    DIR *all = opendir("/proc");
    struct dirent *entry;
    pid_t id;
    while (all && (entry = readdir(all)))
        if ((id = atoi(entry->d_name)) > 0 && atoi(stat_of(id, id) + 1) == parent) add_process(id, parent);
    if (all) closedir(all);
}

/* Fills `tree`, and calls `visit`, unless it is NULL, for each thread of each descendant. */
static void walk_tree(void (*visit)(pid_t process, pid_t thread)) {
    static int lists_children = -1;
    char path[64], *text;
    int next;
    tree_size = 0;
    add_process(getpid(), 0);
    snprintf(path, sizeof path, "/proc/self/task/%d/children", tree[0].id);
    if (lists_children < 0) lists_children = access(path, R_OK) == 0;
    for (next = 0; next < tree_size; next++) {
        pid_t process = tree[next].id, thread, id;
        struct dirent *entry;
        DIR *threads;
        snprintf(path, sizeof path, "/proc/%d/task", process);
        if (!(threads = opendir(path))) continue;
        while ((entry = readdir(threads))) {
            if ((thread = atoi(entry->d_name)) <= 0) continue;
            if (visit && next) visit(process, thread);
            text = read_proc(process, thread, "children");
            while ((id = (pid_t)strtol(text, &text, 10)) > 0) add_process(id, process);
        }
        closedir(threads);
        if (!lists_children) ask_for_children(process);
    }
}
