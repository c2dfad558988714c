#include "base/map.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"

struct fm_map_slot {
    uint64_t key;
    uint32_t stored; /* the value plus one: 0 is an empty slot */
};

static size_t home(const fm_map *map, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15U;
    return (size_t)(key >> 32) & (map->capacity - 1);
}

static struct fm_map_slot *find(const fm_map *map, uint64_t key)
{
    size_t i = home(map, key);
    while (map->slots[i].stored && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

uint32_t fm_map_get(const fm_map *map, uint64_t key)
{
    return map->count ? find(map, key)->stored - 1 : FM_NONE;
}

static int grow(fm_map *map)
{
    fm_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return fm_fail_memory();
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].stored)
            *find(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return 0;
}

int fm_map_put(fm_map *map, uint64_t key, uint32_t value)
{
    if (map->count >= map->capacity / 4 * 3)
        FM_TRY(grow(map));
    struct fm_map_slot *slot = find(map, key);
    map->count += !slot->stored;
    *slot = (struct fm_map_slot){key, value + 1};
    return 0;
}

void fm_map_remove(fm_map *map, uint64_t key)
{
    if (fm_map_get(map, key) == FM_NONE)
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(find(map, key) - map->slots);
    /* Pull back each later entry of the run that the hole would cut off from its home. */
    for (size_t i = (hole + 1) & mask; map->slots[i].stored; i = (i + 1) & mask) {
        if (((i - home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].stored = 0;
    map->count--;
}

void fm_map_free(fm_map *map)
{
    free(map->slots);
    *map = (fm_map){0};
}

uint64_t fm_map_hash(const void *data, size_t size, uint64_t seed)
{
    /* XXH3 XORs its seed into short input, so small seeds and small differences could cancel. */
    seed = (seed ^ seed >> 32) * 0x9e3779b97f4a7c15U;
    seed = (seed ^ seed >> 29) * 0xbf58476d1ce4e5b9U;
    return XXH3_64bits_withSeed(data, size, seed);
}
