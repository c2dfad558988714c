#include "probe/ranges.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 512,
    MAX_CAPACITY = 1 << 20
};

/* The first range that starts below `end`. */
static size_t first_below(const fm_ranges *ranges, uintptr_t end)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start < end)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool grow(fm_ranges *ranges)
{
    size_t size = ranges->capacity * sizeof(fm_range);
    size_t capacity = ranges->items ? ranges->capacity * 2 : FIRST_CAPACITY;
    if (capacity > MAX_CAPACITY)
        return false;
    fm_range *items = ranges->items ? fm_pages_resize(ranges->items, size, size * 2)
                                    : fm_pages_new_unforked(capacity * sizeof(fm_range));
    if (items)
        *ranges = (fm_ranges){items, ranges->count, capacity};
    return items != NULL;
}

static bool insert(fm_ranges *ranges, fm_writer *writer, size_t index, fm_range range)
{
    if (ranges->count == ranges->capacity && !grow(ranges)) {
        fm_writer_flag(writer, FM_LEDGER_BLOCKS_FULL);
        return false;
    }
    memmove(&ranges->items[index + 1], &ranges->items[index],
            (ranges->count++ - index) * sizeof range);
    ranges->items[index] = range;
    return true;
}

void fm_ranges_remove(fm_ranges *ranges, fm_writer *writer, uintptr_t start, uintptr_t end)
{
    size_t i = first_below(ranges, end);
    while (start < end && i < ranges->count && ranges->items[i].end > start) {
        fm_range old = ranges->items[i];
        uintptr_t from = FM_MAX(old.start, start), to = FM_MIN(old.end, end);
        if (to < old.end) {
            ranges->items[i++].start = to;
            /* A piece that finds no room counts as unmapped, or it would look like a leak. */
            if (old.start < from &&
                !insert(ranges, writer, i++, (fm_range){old.start, from, old.site}))
                from = old.start;
        } else if (old.start < from) {
            ranges->items[i++].end = from;
        } else {
            memmove(&ranges->items[i], &ranges->items[i + 1], (--ranges->count - i) * sizeof old);
        }
        fm_writer_change(writer, old.site, -(int64_t)(to - from), from);
    }
}

void fm_ranges_add(fm_ranges *ranges, fm_writer *writer, fm_range range)
{
    fm_ranges_remove(ranges, writer, range.start, range.end);
    if (insert(ranges, writer, first_below(ranges, range.end), range))
        fm_writer_change(writer, range.site, (int64_t)(range.end - range.start), range.start);
}

uint32_t fm_ranges_site(const fm_ranges *ranges, uintptr_t address)
{
    size_t i = first_below(ranges, address + 1);
    return i < ranges->count && ranges->items[i].end > address ? ranges->items[i].site : FM_NONE;
}
