/* Preloaded, it notes how each process that runs SCALERUN_PROGRAM ends, which MAQAO does not pass on.
 *
 * The process's file in SCALERUN_EXITS is empty from its start, and gets its status unless a signal ends it.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t watched;
static char path[PATH_MAX];

static void note(int status, void *unused) {
    int file;
    (void)unused;
    if (watched != getpid() || (file = open(path, O_WRONLY)) < 0) return;
    dprintf(file, "%d\n", status & 0xff);
    close(file);
}

__attribute__((constructor)) static void watch(void) {
    const char *folder = getenv("SCALERUN_EXITS"), *program = getenv("SCALERUN_PROGRAM");
    const char *started = (const char *)getauxval(AT_EXECFN);
    char host[HOST_NAME_MAX + 1] = "";
    int file;
    if (folder == NULL || program == NULL || started == NULL) return;
    gethostname(host, HOST_NAME_MAX);
    snprintf(path, sizeof path, "%s/%s.%ld", folder, host, (long)getpid());
    /* Under another name the file is there already if the program has replaced itself with this one. */
    file = open(path, strcmp(basename(started), program) == 0 ? O_WRONLY | O_CREAT : O_WRONLY, 0666);
    if (file < 0) return;
    close(file);
    watched = getpid();
    on_exit(note, NULL);
}

void _exit(int status) {
    note(status, NULL);
    for (;;) syscall(SYS_exit_group, status);
}

void _Exit(int status) { _exit(status); }
