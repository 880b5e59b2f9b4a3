/* Keeps the time of each place in the program, and adds it to the record. Addresses get their names after the run. */
#include "probe.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_MODULES 256
/* Only so many of the most frequent samples are written, which bounds the record of a large program. */
#define MAX_SAMPLE_LINES 200

/* By name, address and the address of a caller in another module. `detail` is a call's time inside regions, which
 * `time` leaves out, or the threads' work in a region. `link` is the stretch that last began here. */
static struct table sites;
/* By the sites at their two ends. */
static struct table stretches;
/* Waits inside regions, by the region's site and an address. */
static struct table waits;
/* By stretch or region, and by 32 bytes of code. `time` is in nanoseconds, and `detail` is the first address seen. */
static struct table samples;

struct entry *site_at(const char *name, word address, word caller) {
    return enter(&sites, (struct entry){.key = {(word)name, address, caller}});
}

struct entry *stretch_between(struct entry *from, struct entry *to) {
    return from && to ? from->link = enter(&stretches, (struct entry){.key = {(word)from, (word)to}}) : NULL;
}

static void add_time(struct entry *entry, int64_t time) {
    if (entry) __atomic_fetch_add(&entry->time, time, __ATOMIC_RELAXED);
}

void book_wait(struct entry *region, const void *return_address, int64_t time) {
    if (region && return_address) add_time(enter(&waits, (struct entry){.key = {(word)region, (word)return_address - 1}}), time);
}

void book_sample(struct entry *place, word address, int64_t nanoseconds) {
    add_time(enter(&samples, (struct entry){.key = {(word)place, address / 32}, .detail = address}), nanoseconds);
}

#define EACH(item, table) for (struct entry *item = table.entries; item < table.entries + entries_in(&table); item++)

void forget_places(void) {
    EACH(site, sites) site->time = site->detail = 0;
    EACH(stretch, stretches) stretch->time = 0;
    EACH(wait, waits) wait->time = 0;
    EACH(sample, samples) sample->time = 0;
}

/* Returns the module's number, and adds its line if it is new. Its size tells later whether a file is still the same. */
static int number_of(struct module module) {
    static const char *known[MAX_MODULES];
    static char path[PATH_MAX];
    int number = 0;
    while (number < MAX_MODULES && known[number] && known[number] != module.path) number++;
    if (number == MAX_MODULES || !module.path) return -1;
    if (known[number]) return number;
    struct stat file;
    if (!realpath(*module.path ? module.path : "/proc/self/exe", path) || stat(path, &file) != 0 || strpbrk(path, "\t\n\r")) return -1;
    known[number] = module.path;
    add_line("module %d %lld %s\n", number, (long long)file.st_size, path);
    return number;
}

struct address {
    int module;
    uintptr_t offset;
};

static struct address locate(word address) {
    const struct module module = module_of((const void *)address);
    return (struct address){number_of(module), (uintptr_t)address - module.base};
}

static void add_address(struct address address) {
    if (address.module >= 0) add_line(" @%d:%" PRIxPTR, address.module, address.offset);
}

static long site_number(word site) { return (const struct entry *)site - sites.entries; }

static int64_t least_sample_written(void) {
    for (int64_t least = 1;; least += least / 4 + 1000000) {
        unsigned count = 0;
        EACH(sample, samples) count += sample->time >= least;
        if (count <= MAX_SAMPLE_LINES) return least;
    }
}

void add_place_lines(void) {
    EACH(site, sites) {
        const struct address address = locate(site->key[1]), caller = locate(site->key[2]);
        /* A thread that is still running may have taken this entry and not yet filled it. */
        const char *name = site->key[0] ? (const char *)site->key[0] : "exit";
        add_line("site %s %" PRId64 " %" PRId64, name, nanoseconds(site->time), nanoseconds(site->detail));
        add_address(address);
        if (address.module >= 0) add_address(caller);
        add_line("\n");
    }
    EACH(stretch, stretches) {
        if (stretch->time <= 0) continue;
        add_line("stretch %ld %ld %" PRId64 "\n", site_number(stretch->key[0]), site_number(stretch->key[1]), nanoseconds(stretch->time));
    }
    EACH(wait, waits) {
        const struct address address = locate(wait->key[1]);
        if (wait->time <= 0 || address.module < 0) continue;
        add_line("wait %ld %" PRId64, site_number(wait->key[0]), nanoseconds(wait->time));
        add_address(address);
        add_line("\n");
    }
    const int64_t least = least_sample_written();
    EACH(sample, samples) {
        if (sample->time < least) continue;
        const struct entry *place = (const struct entry *)sample->key[0];
        const struct address address = locate(sample->detail);
        if (address.module < 0) continue;
        if (holds((struct extent){(uintptr_t)&sites, sizeof sites}, place)) {
            add_line("late %ld %" PRId64, site_number((word)place), sample->time);
        } else {
            add_line("sample %ld %ld %" PRId64, site_number(place->key[0]), site_number(place->key[1]), sample->time);
        }
        add_address(address);
        add_line("\n");
    }
}
