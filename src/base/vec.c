#include "base/vec.h"

#include <string.h>

int fm_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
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
    memset(block + *capacity * item_size, 0, (grown - *capacity) * item_size);
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return 0;
}
