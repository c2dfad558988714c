#include "ledger/table.h"

#include <string.h>

#include "ledger/pages.h"

enum {
    FIRST_CAPACITY = 256,
    MAX_CAPACITY = 1 << 24
};

static size_t home(const fm_table *table, uint64_t key)
{
    return fm_table_mix(key) & (table->capacity - 1);
}

/* The key's slot, or the empty one where it belongs. */
static fm_table_slot *locate(const fm_table *table, uint64_t key)
{
    size_t i = home(table, key);
    while (table->slots[i].key && table->slots[i].key != key)
        i = (i + 1) & (table->capacity - 1);
    return &table->slots[i];
}

static void grow(fm_table *table)
{
    fm_table grown = {.count = table->count,
                      .capacity = table->slots ? table->capacity * 2 : FIRST_CAPACITY};
    grown.slots = fm_pages_new_unforked(grown.capacity * sizeof *grown.slots);
    if (!grown.slots)
        return;
    for (size_t i = 0; table->slots && i < table->capacity; i++)
        if (table->slots[i].key)
            *locate(&grown, table->slots[i].key) = table->slots[i];
    fm_table_free(table);
    *table = grown;
}

uint64_t *fm_table_find(const fm_table *table, uint64_t key)
{
    fm_table_slot *slot = table->slots ? locate(table, key) : NULL;
    return slot && slot->key ? &slot->value : NULL;
}

uint64_t *fm_table_claim(fm_table *table, uint64_t key)
{
    /* Growing early leaves room for a job that has run out of address space. */
    if (table->count >= table->capacity / 2 && table->capacity < MAX_CAPACITY)
        grow(table);
    if (!table->slots)
        return NULL;
    fm_table_slot *slot = locate(table, key);
    if (!slot->key) {
        if (table->count >= table->capacity / 8 * 7)
            return NULL;
        *slot = (fm_table_slot){key, 0};
        table->count++;
    }
    return &slot->value;
}

bool fm_table_take(uint64_t *value, fm_table *table, uint64_t key)
{
    fm_table_slot *slot = table->slots ? locate(table, key) : NULL;
    if (!slot || !slot->key)
        return false;
    *value = slot->value;
    size_t mask = table->capacity - 1, hole = (size_t)(slot - table->slots);
    for (size_t i = (hole + 1) & mask; table->slots[i].key; i = (i + 1) & mask) {
        if (((i - home(table, table->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            table->slots[hole] = table->slots[i];
            hole = i;
        }
    }
    table->slots[hole].key = 0;
    table->count--;
    return true;
}

void fm_table_free(fm_table *table)
{
    fm_pages_free(table->slots, table->capacity * sizeof *table->slots);
    *table = (fm_table){0};
}

uint64_t fm_table_text_key(const char *text, size_t size)
{
    uint64_t hash = fm_table_mix(size + 1), word = 0;
    for (; size >= sizeof word; text += sizeof word, size -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = fm_table_mix(hash ^ word);
    }
    word = 0;
    memcpy(&word, text, size);
    return fm_table_mix(hash ^ word) | 1;
}
