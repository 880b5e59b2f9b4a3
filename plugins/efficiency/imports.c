/* Changes the addresses that the loader has written into each module for the functions that it imports. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct walk {
    /* Returns the address that an import should have. */
    void *(*wanted)(const struct walk *walk, const char *name, bool is_weak, void *present);
    const struct redirection *list;
    size_t count;
    struct extent own_code;
    bool writes;
    int differing;
};

/* The loader makes a part of the module read-only once it has filled it in: the whole pages of PT_GNU_RELRO. */
static void write_slot(const struct dl_phdr_info *object, void **slot, void *address) {
    const uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & -page_size);
    bool is_writable = false, is_sealed = false;
    for (int place = 0; place < object->dlpi_phnum; place++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[place];
        const struct extent extent = {object->dlpi_addr + header->p_vaddr, header->p_memsz};
        if (!holds(extent, slot) && !holds(extent, (char *)page + page_size - 1)) continue;
        is_writable |= header->p_type == PT_LOAD && header->p_flags & PF_W && holds(extent, slot);
        is_sealed |= header->p_type == PT_GNU_RELRO && (uintptr_t)page + page_size <= extent.start + extent.size;
    }
    if (!is_writable || (is_sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)) return;
    __atomic_store_n(slot, address, __ATOMIC_RELAXED);
    if (is_sealed) mprotect(page, page_size, PROT_READ);
}

/* On most machines the loader has already added the module's base to the addresses in its dynamic section. */
static const void *loaded(const struct dl_phdr_info *object, uintptr_t address) {
    return (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
}

static int visit(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct walk *walk = data;
    uintptr_t tags[DT_JMPREL + 1] = {0};
    for (int place = 0; place < object->dlpi_phnum; place++) {
        if (object->dlpi_phdr[place].p_type != PT_DYNAMIC) continue;
        const ElfW(Dyn) *tag = (const void *)(object->dlpi_addr + object->dlpi_phdr[place].p_vaddr);
        for (; tag->d_tag != DT_NULL; tag++)
            if (tag->d_tag > 0 && tag->d_tag <= DT_JMPREL) tags[tag->d_tag] = tag->d_un.d_val;
    }
    if (!tags[DT_SYMTAB] || !tags[DT_STRTAB]) return 0;
    const ElfW(Sym) *symbols = loaded(object, tags[DT_SYMTAB]);
    const char *names = loaded(object, tags[DT_STRTAB]);
    const uintptr_t lists[2][2] = {{tags[DT_RELA], tags[DT_RELASZ]}, {tags[DT_JMPREL], tags[DT_PLTREL] == DT_RELA ? tags[DT_PLTRELSZ] : 0}};
    for (int list = 0; list < 2; list++) {
        const ElfW(Rela) *relocations = loaded(object, lists[list][0]);
        for (size_t place = 0; place < lists[list][1] / sizeof *relocations; place++) {
            const ElfW(Rela) *relocation = &relocations[place];
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
            void **slot = (void **)(object->dlpi_addr + relocation->r_offset);
            if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF || relocation->r_addend || (uintptr_t)slot % sizeof *slot) continue;
            void *wanted = walk->wanted(walk, names + symbol->st_name, ELF64_ST_BIND(symbol->st_info) == STB_WEAK, *slot);
            if (wanted == *slot) continue;
            walk->differing++;
            if (walk->writes) write_slot(object, slot, wanted);
        }
    }
    return 0;
}

static void *as_listed(const struct walk *walk, const char *name, bool is_weak, void *present) {
    (void)is_weak;
    if (strncmp(name + (*name == 'P'), "MPI_", 4) != 0) return present;
    for (size_t place = 0; place < walk->count; place++)
        if (strcmp(name, walk->list[place].symbol) == 0) return walk->list[place].to;
    return present;
}

int redirect_imports(const struct redirection *list, size_t count, bool writes) {
    struct walk walk = {.wanted = as_listed, .list = list, .count = count, .writes = writes};
    if (count > 0) dl_iterate_phdr(visit, &walk);
    return walk.differing;
}

static void *unless_only_ours(const struct walk *walk, const char *name, bool is_weak, void *present) {
    const bool is_ours = is_weak && holds(walk->own_code, present);
    /* LLVM's runtime looks for a tool by a weak import, and for once we are what is meant. */
    return is_ours && strcmp(name, "ompt_start_tool") != 0 && !dlsym(RTLD_NEXT, name) ? NULL : present;
}

void withdraw_weak_imports(void) {
    struct walk walk = {.wanted = unless_only_ours, .own_code = module_of(visit).segment, .writes = true};
    dl_iterate_phdr(visit, &walk);
}
