/* Finds the line of the program that made a call, behind MPI's Fortran bindings, a wrapper library or a tail call.
 *
 * Unwinding the stack takes microseconds, so it is done once for each chain of callers. It shows where on the stack
 * each return address lies, and later calls read them from there. */
#include "probe.h"

#include <string.h>
#include <unwind.h>

#define MAX_FRAMES 6
/* A call may be this many frames deep in a library, and still be put down to the library's caller. */
#define WRAPPER_DEPTH 2
/* A frame's size may change from call to call. Every stack has this much above its frames, so the read stays inside. */
#define FARTHEST_SLOT 2048

const char REGION_NAME[] = "region";

/* By the callee or the frame below, and the return address. `detail` is where the next return address lies, or 0 at
 * the end of the chain. `link` is the site of a chain that ends here. */
static struct table frames;

struct trail {
    int length;
    word addresses[MAX_FRAMES];
    /* Each frame's stack pointer, or NULL until the walk has come to the first. */
    const char *stack[MAX_FRAMES];
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct trail *trail = data;
    const word address = (word)_Unwind_GetIP(context);
    if (!trail->stack[0] && address != trail->addresses[0]) return _URC_NO_REASON;
    const int place = trail->stack[0] ? trail->length++ : 0;
    trail->addresses[place] = address;
    trail->stack[place] = (const char *)_Unwind_GetCFA(context);
    return trail->length < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static __attribute__((no_sanitize_address)) word on_stack(const char *address) { return *(const word *)address; }

/* Where this frame's return address lies, as a distance from `stack`, or 0. */
static int64_t slot_of(const struct trail *trail, int frame, const char *stack) {
    if (frame >= trail->length || trail->stack[frame] - stack > FARTHEST_SLOT) return 0;
    for (const char *slot = trail->stack[frame] - sizeof(word); slot >= trail->stack[frame - 1]; slot -= sizeof(word))
        if (on_stack(slot) == trail->addresses[frame]) return slot - stack;
    return 0;
}

static bool is_named(struct module module, const char *start) {
    const char *slash = strrchr(module.path, '/');
    return strncmp(slash ? slash + 1 : module.path, start, strlen(start)) == 0;
}

static bool is_runtime(struct module module) {
    static const char *const names[] = {"libgomp", "libomp", "libiomp", "libc.", "libc-", "libpthread", "libstdc++", "ld-"};
    for (size_t place = 0; place < sizeof names / sizeof *names; place++)
        if (is_named(module, names[place])) return true;
    return holds(module.segment, (const void *)is_runtime);
}

#ifdef __x86_64__
/* The address that an instruction names in its last four bytes, given its end. */
static const uint8_t *operand_before(const uint8_t *end) {
    int32_t distance;
    memcpy(&distance, end - sizeof distance, sizeof distance);
    return (const uint8_t *)((word)end + distance);
}

static bool is_readable(const uint8_t *start, size_t size) {
    const struct module module = module_of(start);
    return module.path && holds(module.segment, start + size - 1);
}

/* Whether this is the module's stub for the callee: `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`. */
static bool is_stub_for(const uint8_t *code, const void *callee) {
    if (!is_readable(code, 11)) return false;
    if (memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0) code += 4;
    if (*code == 0xf2) code++;
    const uint8_t *slot = operand_before(code + 6);
    return memcmp(code, "\xff\x25", 2) == 0 && is_readable(slot, sizeof callee) && memcmp(slot, &callee, sizeof callee) == 0;
}

/* A function that ends in a call may jump to it, and the return address is then in that function's caller.
 * Returns the address of the jump if the function has just one, or else of the call. */
static word true_call(word return_address, const void *callee, struct extent code) {
    const uint8_t *end = (const uint8_t *)return_address, *found = NULL;
    const uint8_t *function = holds(code, end - 5) && end[-5] == 0xe8 ? operand_before(end) : NULL;
    for (const uint8_t *at = function; holds(code, at) && holds(code, at + 4); at++) {
        if (*at != 0xe9) continue;
        if (_Unwind_FindEnclosingFunction((void *)(at + 1)) != function) break;
        if (!is_stub_for(operand_before(at + 5), callee)) continue;
        if (found) return return_address - 1;
        found = at;
    }
    return found ? (word)found : return_address - 1;
}
#else
static word true_call(word return_address, const void *callee, struct extent code) {
    (void)callee, (void)code;
    return return_address - 1;
}
#endif

static __attribute__((noinline)) struct entry *learn(const char *name, const void *callee, const void *return_address, const char *stack) {
    if (entries_in(&frames) == TABLE_SIZE) return NULL;
    struct trail trail = {1, {(word)return_address}, {NULL}};
    const char *first_path = module_of(return_address).path;
    if (stack && first_path && *first_path) _Unwind_Backtrace(add_frame, &trail);
    /* The first frame outside MPI's own libraries. */
    word inner = 0;
    int inner_depth = 0;
    const char *inner_path = NULL;
    word below = (word)callee;
    for (int depth = 0;; depth++) {
        const word address = trail.addresses[depth];
        const struct module module = module_of((const void *)address);
        word outer = 0;
        if (!inner && module.path && !is_named(module, "libmpi")) {
            inner = true_call(address, callee, module.segment);
            inner_depth = depth;
            inner_path = module.path;
        } else if (inner && module.path && module.path != inner_path && !is_runtime(module)) {
            outer = address - 1;
        }
        const bool goes_on = module.path && *module.path && (!inner || (module.path == inner_path && depth - inner_depth < WRAPPER_DEPTH));
        const int64_t slot = goes_on ? slot_of(&trail, depth + 1, stack) : 0;
        /* A frame inside MPI's libraries stands for the call only if the chain ends there. */
        struct entry *site = site_at(name, inner ? inner : address - 1, outer);
        struct entry *frame = enter(&frames, (struct entry){.key = {below, address}, .detail = slot, .link = site});
        if (!frame) return site;
        /* A frame whose size has changed ends the chain from now on. */
        if (__atomic_load_n(&frame->detail, __ATOMIC_RELAXED) != slot) __atomic_store_n(&frame->detail, 0, __ATOMIC_RELAXED);
        if (__atomic_load_n(&frame->detail, __ATOMIC_RELAXED) == 0) return frame->link;
        below = (word)frame;
    }
}

struct entry *site_of_call(const char *name, const void *callee, const void *return_address, const char *stack) {
    struct entry *frame = find_entry(&frames, (word)callee, (word)return_address, 0);
    for (int64_t slot; frame && (slot = __atomic_load_n(&frame->detail, __ATOMIC_RELAXED));)
        frame = find_entry(&frames, (word)frame, on_stack(stack + slot), 0);
    return frame ? frame->link : learn(name, callee, return_address, stack);
}

struct entry *site_of_code(word code) { return site_at(REGION_NAME, code, 0); }
