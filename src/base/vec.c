#include "base/vec.h"

#include <string.h>

int fm_vec_grow_untouched(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted > SIZE_MAX / 2 / item_size)
        return fm_fail_memory();
    size_t grown = *capacity + *capacity / 2;
    if (grown < wanted)
        grown = wanted;
    if (grown < 4)
        grown = 4;

    char *old;
    memcpy(&old, items, sizeof old);
    char *block = realloc(old, grown * item_size);
    if (!block)
        return fm_fail_memory();
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return 0;
}

int fm_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t before = *capacity;
    FM_TRY(fm_vec_grow_untouched(items, capacity, wanted, item_size));
    char *block;
    memcpy(&block, items, sizeof block);
    memset(block + before * item_size, 0, (*capacity - before) * item_size);
    return 0;
}
