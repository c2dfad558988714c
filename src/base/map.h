/* A hash map from 64-bit keys to 32-bit indices. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* No index. */
#define FM_NONE UINT32_MAX

typedef struct fm_map {
    struct fm_map_slot *slots;
    size_t count, capacity;
} fm_map;

/* The key's value, or FM_NONE. */
uint32_t fm_map_get(const fm_map *map, uint64_t key);
/* Adds or replaces. `value` is not FM_NONE. */
int fm_map_put(fm_map *map, uint64_t key, uint32_t value);
void fm_map_remove(fm_map *map, uint64_t key);
void fm_map_free(fm_map *map);

static inline uint64_t fm_map_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* A key for data too long to be one; chain calls through `seed`. Two inputs in a million-entry
 * table share a key with a chance under 1 in 10^7. */
uint64_t fm_map_hash(const void *data, size_t size, uint64_t seed);
