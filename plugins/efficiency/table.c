/* Adds entries to the tables that probe.h describes. */
#include "probe.h"

unsigned entries_in(const struct table *table) {
    return (unsigned)smaller(__atomic_load_n(&table->taken, __ATOMIC_RELAXED), TABLE_SIZE);
}

struct entry *enter(struct table *table, struct entry wanted) {
    struct entry *known = find_entry(table, wanted.key[0], wanted.key[1], wanted.key[2]);
    if (known || entries_in(table) == TABLE_SIZE) return known;
    const unsigned place = __atomic_fetch_add(&table->taken, 1, __ATOMIC_RELAXED);
    if (place >= TABLE_SIZE) return NULL;
    table->entries[place] = wanted;
    /* There are twice as many buckets as entries, so one is free. */
    unsigned bucket = first_bucket(wanted.key[0], wanted.key[1], wanted.key[2]);
    while (!__sync_bool_compare_and_swap(&table->index[bucket], 0, place + 1)) bucket = (bucket + 1) % (2 * TABLE_SIZE);
    return &table->entries[place];
}
