#include "analyzer/spans.h"

#include "analyzer/digest.h"

static int by_boundary(const void *left, const void *right)
{
    const fm_span_row *a = left, *b = right;
    if (a->start != b->start)
        return a->start > b->start ? 1 : -1;
    if (a->sequence != b->sequence)
        return a->sequence > b->sequence ? 1 : -1;
    return b->entry - a->entry;
}

int fm_span_rows_pair(fm_span_rows *rows, int64_t last)
{
    fm_map open = {0};
    fm_span_row *spans = rows->items;
    uint32_t count = 0;
    int rc = 0;
    FM_SORT(rows, by_boundary);
    for (size_t i = 0; i < rows->count && rc == 0; i++) {
        uint64_t parts[] = {(uint64_t)spans[i].thread, (uintptr_t)spans[i].scope_id};
        uint64_t key = fm_map_hash(parts, sizeof parts, 0);
        uint32_t entry = fm_map_get(&open, key);
        if (spans[i].entry) {
            spans[count] = spans[i];
            spans[count].end = last;
            rc = fm_map_put(&open, key, count++);
        } else if (entry != FM_NONE) {
            spans[entry].end = spans[i].start;
            spans[entry].entry = false;
            fm_map_remove(&open, key);
        }
    }
    fm_map_free(&open);
    rows->count = count;
    fm_span_rows_link(rows);
    return rc;
}

void fm_span_rows_link(fm_span_rows *rows)
{
    fm_span_row *spans = rows->items;
    for (uint32_t i = 0; i < rows->count; i++) {
        uint32_t other = i ? i - 1 : FM_NONE;
        while (other != FM_NONE && spans[other].end <= spans[i].end)
            other = spans[other].outlaster;
        spans[i].outlaster = other;
    }
}

const fm_span_row *fm_span_rows_open(const fm_span_rows *rows, int64_t time,
                                     const fm_span_row *after)
{
    const fm_span_row *spans = rows->items;
    size_t before = after              ? (size_t)(after - spans)
                    : time < INT64_MAX ? FM_DIGEST_SEARCH(rows, time + 1)
                                       : rows->count;
    uint32_t index = before ? (uint32_t)before - 1 : FM_NONE;
    while (index != FM_NONE && spans[index].end < time)
        index = spans[index].outlaster;
    return index == FM_NONE ? NULL : &spans[index];
}
