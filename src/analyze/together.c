#include "analyze/together.h"

#include <stdlib.h>

#include "base/error.h"

static int by_time(const void *left, const void *right)
{
    const fm_occasion *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static fm_occasion *item(void *items, size_t size, size_t index)
{
    return (fm_occasion *)((char *)items + index * size);
}

int fm_count_together(void *items, size_t count, size_t size, size_t rank_count, int64_t window)
{
    if (!count)
        return 0;
    uint32_t *inside = calloc(rank_count, sizeof *inside);
    if (!inside)
        return fm_fail_memory();
    qsort(items, count, size, by_time);
    int64_t ranks = 0;
    for (size_t i = 0, low = 0, high = 0; i < count; i++) {
        fm_occasion *each = item(items, size, i);
        for (; high < count && item(items, size, high)->time - window <= each->time; high++)
            ranks += !inside[item(items, size, high)->rank]++;
        for (; item(items, size, low)->time < each->time - window; low++)
            ranks -= !--inside[item(items, size, low)->rank];
        each->ranks = ranks;
    }
    free(inside);
    return 0;
}
