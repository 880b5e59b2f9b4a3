/* Finds the functions that this library stands in front of. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_ours(const void *address) {
    Dl_info own, other;
    return dladdr(&sums, &own) && dladdr(address, &other) && own.dli_fbase == other.dli_fbase;
}

/* Before glibc 2.36, dlsym may give a symbol's oldest version, and OpenMP's oldest locks have another layout. */
static void *look_up(void *library, const char *name) {
    void *found = strncmp(name, "omp_set_", 8) == 0 ? dlvsym(library, name, "OMP_3.0") : NULL;
    if (!found) found = dlsym(library, name);
    /* The program must not take our failed search for one of its own. */
    dlerror();
    return found;
}

static void *find_in(const char *file, const char *name) {
    void *library = file && *file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) return NULL;
    void *found = look_up(library, name);
    dlclose(library);
    return found && !is_ours(found) ? found : NULL;
}

void *find_beside(const void *address, const char *name) {
    Dl_info holder;
    return dladdr(address, &holder) ? find_in(holder.dli_fname, name) : NULL;
}

void *find_symbol(const char *name, const void *caller) {
    void *found = look_up(RTLD_NEXT, name);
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

static int search(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct module *module = data;
    for (int place = 0; place < object->dlpi_phnum; place++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[place];
        const struct extent segment = {object->dlpi_addr + header->p_vaddr, header->p_memsz};
        if (header->p_type == PT_LOAD && header->p_flags & PF_R && holds(segment, (const void *)module->segment.start)) {
            *module = (struct module){object->dlpi_name, object->dlpi_addr, segment};
            return 1;
        }
    }
    return 0;
}

struct module module_of(const void *address) {
    struct module module = {NULL, 0, {(uintptr_t)address, 1}};
    dl_iterate_phdr(search, &module);
    return module;
}
