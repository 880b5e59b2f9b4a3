/* Finds the functions that this library stands in front of. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_ours(const void *address) {
    Dl_info own, other;
    return dladdr(&sums, &own) && dladdr(address, &other) && own.dli_fbase == other.dli_fbase;
}

static void *find_in(const char *file, const char *name) {
    void *library = file && *file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) return NULL;
    void *found = dlsym(library, name);
    dlclose(library);
    return found && !is_ours(found) ? found : NULL;
}

void *find_beside(const void *address, const char *name) {
    Dl_info holder;
    return dladdr(address, &holder) ? find_in(holder.dli_fname, name) : NULL;
}

void *find_symbol(const char *name, const void *caller) {
    void *found = dlsym(RTLD_NEXT, name);
    /* Python and its like load a module's libraries where only that module sees them. */
    if (!found) found = find_beside(caller, name);
    /* After a tail call the caller is not known. */
    for (const struct link_map *loaded = _r_debug.r_map; loaded && !found; loaded = loaded->l_next)
        found = find_in(loaded->l_name, name);
    return found;
}

void *find_function(const char *name, const void *caller) {
    void *found = find_symbol(name, caller);
    if (found) return found;
    fprintf(stderr, "scalerun: the program calls %s, which only the efficiency probe defines\n", name);
    abort();
}

/* Widens an extent of one address, if this object holds it. */
static int widen(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct extent *extent = data;
    for (int place = 0; place < object->dlpi_phnum; place++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[place];
        const struct extent segment = {object->dlpi_addr + header->p_vaddr, header->p_memsz};
        if (header->p_type == PT_LOAD && holds(segment, (const void *)extent->start)) {
            *extent = segment;
            return 1;
        }
    }
    return 0;
}

struct extent segment_of(const void *address) {
    struct extent extent = {(uintptr_t)address, 1};
    dl_iterate_phdr(widen, &extent);
    return extent;
}
