/* Part of timer.c: what the program had, which a script or a container around it may have changed.
 *
 * The program is taken to be the process with the thread of the greatest weight, which census.h works out. One that ends
 * within a few milliseconds is never seen.
 */

/* The names of the variables to compare, with commas between them. */
static const char *watched = "";
/* What the program's variables and MPI libraries were at the last look, as words: NAME=DIGITS for a variable that was
 * not the timer's own, and the path of each library. */
static char program_had[4096];
static char program_name[32];
static pid_t busiest;
static Time heaviest;
/* The CPUs that the program's threads may use between them. */
static cpu_set_t allowed_cpus;
/* How many threads have a weight of each power of two. */
static int threads_by_weight[64];

static int magnitude(Time time) { return time > 1 ? 1 + magnitude(time / 2) : 0; }

/* Returns how many threads shared the work, by having about a sixth of the greatest weight or more. */
static int count_workers(void) {
    int power, count = 0;
    for (power = (int)larger(magnitude(heaviest) - 2, 1); power < 64; power++) count += threads_by_weight[power];
    return count;
}

static void add_word(const char *format, const char *name, int length, const char *value) {
    size_t used = strlen(program_had);
    snprintf(program_had + used, sizeof program_had - used, format, name, length, value);
}

static const char *find_variable(const char *name, const char *environment, size_t size) {
    const char *entry;
    size_t length = strlen(name);
    for (entry = environment; entry < environment + size; entry += strlen(entry) + 1)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=') return entry + length + 1;
    return NULL;
}

/* A search path that has only grown still holds what the study gave it. */
static int is_as_given(const char *name, const char *had) {
    const char *given = getenv(name);
    if (strstr(name, "PATH") || strcmp(name, "LD_PRELOAD") == 0) return !given || (had && strstr(had, given));
    return given && had ? strcmp(given, had) == 0 : given == had;
}

static FILE *open_proc(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", busiest, name);
    return fopen(path, "re");
}

static void look_at_program(int with_libraries) {
    static char text[1 << 20];
    char names[4096], *name, *rest, *path;
    const char *had;
    FILE *file = open_proc("environ");
    size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
    if (file) fclose(file);
    text[size] = 0;
    /* A process that is ending has no environment, and one that sets its title has written over it. A fork of the step's
     * shell still shows the one with which the lane started. */
    had = find_variable("SCALERUN_STEP", text, size);
    if (!strchr(text, '=') || (had && !is_as_given("SCALERUN_STEP", had))) return;
    program_had[0] = 0;
    snprintf(program_name, sizeof program_name, "%.20s", name_of(busiest));
    snprintf(names, sizeof names, "%s", watched);
    for (name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        had = find_variable(name, text, size);
        if (!is_as_given(name, had)) add_word(" %s=%.*s", name, had ? (int)strspn(had, "0123456789") : 0, had ? had : "");
    }
    if (!with_libraries || !(file = open_proc("maps"))) return;
    while (fgets(text, 8192, file)) {
        if (!strstr(text, " r-xp ") || !(path = strchr(text, '/')) || strpbrk(path, " \\")) continue;
        if (strstr(path, "/libmpi") || strstr(path, "/libopen-pal") || strstr(path, "/libpmix"))
            add_word(" %s%.*s", "", (int)strcspn(path, "\n"), path);
    }
    fclose(file);
}
