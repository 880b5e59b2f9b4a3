/* Finds the program's own busy waits, which take CPU time as work does: loops of sched_yield, and samples in a loop that
 * pauses or that only another thread can end. A loop that counts, stores or calls is taken for work. */
#include "probe.h"

#include <link.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In microseconds. A yield that takes longer gave its CPU away, which is contention. */
#define LONGEST_YIELD 20

static PER_THREAD int64_t last_yield;

EXPORTED int sched_yield(void) {
    const int64_t start = now();
    const int status = (int)syscall(SYS_sched_yield);
    const int64_t end = now();
    if (start - last_yield < about(LONGEST_SPIN) && end - start < about(LONGEST_YIELD)) self.yielded += end - last_yield;
    last_yield = end;
    return status;
}

#ifdef __x86_64__
#define LONGEST_LOOP 12
/* A way through more conditions is mostly one that no run can take. */
#define MOST_CONDITIONS 2
#define LONGEST_INSTRUCTION 15
#define REGISTERS 16
#define ESCAPED 0x100

/* An instruction that changes no more than the flags, one register and a lock. */
struct instruction {
    /* Where it may go on. Either may be NULL. */
    const uint8_t *next, *target;
    /* The register that it writes, or -1, and a mask of those from which it makes the value. */
    int written;
    unsigned read;
    bool loads;
};

static int32_t four_bytes(const uint8_t *at) {
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* Decodes an instruction with a ModRM byte, which is at `at`. Any that is not known leads nowhere. */
static struct instruction with_operands(const uint8_t *at, int code, int rex, int immediate) {
    const int mode = *at >> 6, group = *at >> 3 & 7, own = group | (rex & 4) << 1, low = *at++ & 7;
    const bool is_memory = mode != 3, has_index = is_memory && low == 4;
    const int index = has_index ? (*at >> 3 & 7) | (rex & 2) << 2 : 4, base = has_index ? *at++ & 7 : low;
    const bool has_base = mode != 0 || base != 5;
    const int other = base | (rex & 1) << 3;
    const unsigned operand = (has_base ? 1u << other : 0) | (index != 4 ? 1u << index : 0), both = operand | 1u << own;
    at += mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0;
    switch (code) {
    case ESCAPED | 0x1f: return (struct instruction){at, NULL, -1, 0, false}; /* nop */
    case ESCAPED | 0xae: return (struct instruction){is_memory ? NULL : at, NULL, -1, 0, false}; /* fences */
    case 0x38 ... 0x3b: case 0x84: case 0x85: return (struct instruction){at, NULL, -1, 0, is_memory}; /* cmp, test */
    case 0xf6: case 0xf7: return (struct instruction){group ? NULL : at + (code & 1 ? immediate : 1), NULL, -1, 0, is_memory};
    case 0x80: case 0x81: case 0x83: /* cmp, or arithmetic with a constant */
        at += code == 0x81 ? immediate : 1;
        return (struct instruction){is_memory && group != 7 ? NULL : at, NULL, group == 7 ? -1 : other, operand, is_memory};
    case 0x63: case 0x8a: case 0x8b: case ESCAPED | 0xb6: case ESCAPED | 0xb7: case ESCAPED | 0xbe: case ESCAPED | 0xbf: /* mov */
        return (struct instruction){at, NULL, own, operand, is_memory};
    case 0x8d: return (struct instruction){at, NULL, own, operand, false}; /* lea */
    case 0x88: case 0x89: return (struct instruction){is_memory ? NULL : at, NULL, other, 1u << own, false};
    case 0x31: return (struct instruction){is_memory || own != other ? NULL : at, NULL, own, 0, false}; /* xor that clears */
    case 0x86: case 0x87: return (struct instruction){is_memory ? at : NULL, NULL, own, operand, true}; /* xchg */
    case ESCAPED | 0xb0: case ESCAPED | 0xb1: return (struct instruction){at, NULL, 0, both | 1, is_memory}; /* cmpxchg */
    default: return (struct instruction){0};
    }
}

static struct instruction decode(const uint8_t *at) {
    int immediate = 4;
    for (int prefixes = 0; prefixes < 4 && (*at == 0x66 || *at == 0x2e || *at == 0xf0); prefixes++)
        if (*at++ == 0x66) immediate = 2;
    const int rex = *at >> 4 == 4 ? *at++ : 0;
    int code = *at++;
    if (code == 0x0f) code = ESCAPED | *at++;
    switch (code) {
    case 0x90: return (struct instruction){rex ? NULL : at, NULL, -1, 0, false}; /* nop */
    case 0x3c: case 0xa8: return (struct instruction){at + 1, NULL, -1, 0, false}; /* cmp, test */
    case 0x3d: case 0xa9: return (struct instruction){at + immediate, NULL, -1, 0, false};
    case 0xb8 ... 0xbf: return (struct instruction){at + (rex & 8 ? 8 : immediate), NULL, (code & 7) | (rex & 1) << 3, 0, false};
    case 0x70 ... 0x7f: case 0xeb: /* jumps */
        return (struct instruction){code == 0xeb ? NULL : at + 1, at + 1 + (int8_t)*at, -1, 0, false};
    case (ESCAPED | 0x80) ... (ESCAPED | 0x8f): case 0xe9:
        return (struct instruction){code == 0xe9 ? NULL : at + 4, at + 4 + four_bytes(at), -1, 0, false};
    default: return with_operands(at, code, rex, immediate);
    }
}

/* A way through the code. Each register that it has written has a mask of those at the start from which it was made. */
struct path {
    const uint8_t *start;
    struct extent code;
    int length, conditions;
    bool loads;
    unsigned written, origins[REGISTERS];
};

/* Whether the path can come back to its start having read memory, with no register made from its own last value. */
static bool comes_round_unchanged(struct path path, const uint8_t *at) {
    if (at == path.start && path.length > 0) {
        for (int place = 0; place < REGISTERS; place++)
            if (path.origins[place] >> place & 1) return false;
        return path.loads;
    }
    if (++path.length > LONGEST_LOOP || !holds(path.code, at) || !holds(path.code, at + LONGEST_INSTRUCTION + 1)) return false;
    const struct instruction step = decode(at);
    if (step.next && step.target && ++path.conditions > MOST_CONDITIONS) return false;
    path.loads |= step.loads;
    if (step.written >= 0) {
        unsigned origins = step.read & ~path.written;
        for (int place = 0; place < REGISTERS; place++)
            if (step.read >> place & 1) origins |= path.origins[place];
        path.origins[step.written] = origins;
        path.written |= 1u << step.written;
    }
    return comes_round_unchanged(path, step.next) || comes_round_unchanged(path, step.target);
}

/* The loader holds its lock during this call, so no other thread can unload the code. */
static int judge(struct dl_phdr_info *first, size_t size, void *data) {
    (void)first, (void)size;
    struct entry *sampled = data;
    const uint8_t *at = (const uint8_t *)sampled->key[0];
    const struct module module = module_of(at);
    /* A rank that spins for its GPU has work going on there. */
    if (!module.path || strstr(module.path, "/libcuda.") || strstr(module.path, "/libhsa-runtime")) return 1;
    /* A sample has the address after the instruction that took the time. */
    const bool has_paused = holds(module.segment, at - 2) && at[-2] == 0xf3 && at[-1] == 0x90;
    sampled->detail = has_paused || comes_round_unchanged((struct path){.start = at, .code = module.segment}, at);
    return 1;
}

bool is_spinning_at(word address) {
    /* By address. `detail` is the answer. */
    static struct table judged;
    const struct entry *known = find_entry(&judged, address, 0, 0);
    if (known) return known->detail;
    struct entry sampled = {.key = {address}};
    dl_iterate_phdr(judge, &sampled);
    enter(&judged, sampled);
    return sampled.detail;
}
#else
bool is_spinning_at(word address) {
    (void)address;
    return false;
}
#endif
