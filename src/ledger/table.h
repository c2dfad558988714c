/* A hash table of 64-bit keys and values for code that cannot call malloc. A zeroed one is empty.
 * Forked children do not inherit its memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fm_table_slot {
    uint64_t key, value;
} fm_table_slot;

typedef struct fm_table {
    fm_table_slot *slots;
    size_t count, capacity;
} fm_table;

/* No key is 0. A pointer to a value lasts until the table next changes. */
uint64_t *fm_table_find(const fm_table *table, uint64_t key);
/* The key's value, which is 0 if the key is new. NULL when out of memory, or past 14 million keys
 * (256 MiB). */
uint64_t *fm_table_claim(fm_table *table, uint64_t key);
/* Removes the key, and tells whether it was there. */
bool fm_table_take(uint64_t *value, fm_table *table, uint64_t key);
void fm_table_free(fm_table *table);

/* A key for a text: a hash of 63 bits. */
uint64_t fm_table_text_key(const char *text, size_t size);

/* Spreads every bit of `value` over the result, one to one. */
static inline uint64_t fm_table_mix(uint64_t value)
{
    value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}
