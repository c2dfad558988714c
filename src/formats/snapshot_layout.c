/* Where a pool's free memory lies, and which blocks keep it from being released. */
#include "formats/snapshot.h"

static int segments_by_address(const void *left, const void *right)
{
    const fm_pool_segment *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static int blocks_by_address(const void *left, const void *right)
{
    const fm_piece *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Counts the gap between two offsets into a segment, and returns the part that is stranded. */
static int64_t count_gap(fm_layout *layout, const fm_pool_segment *segment, int64_t from,
                         int64_t to)
{
    int64_t size = FM_MAX(to - from, 0), page = segment->page;
    if (segment->private_pool) {
        layout->private_free = fm_add_known(layout->private_free, size);
        return 0;
    }
    int64_t releasable = size == segment->size ? size : 0;
    if (page && !releasable)
        releasable = FM_MAX(to / page - (from + page - 1) / page, 0) * page;
    layout->largest_free = FM_MAX(layout->largest_free, size);
    layout->cached = fm_add_known(layout->cached, releasable);
    layout->stranded = fm_add_known(layout->stranded, size - releasable);
    return size - releasable;
}

int fm_snapshot_lay_out(fm_session *session, uint32_t space, fm_moment moment,
                        fm_pool_segments *segments, fm_pieces *blocks)
{
    FM_SORT(segments, segments_by_address);
    FM_SORT(blocks, blocks_by_address);
    fm_layout layout = {0};
    size_t next = 0;
    FM_EACH (segment, segments) {
        while (next < blocks->count && blocks->items[next].address < segment->address)
            next++;
        size_t first = next;
        int64_t reached = 0, stranded = 0;
        for (; next < blocks->count; next++) {
            int64_t offset = blocks->items[next].address - segment->address;
            if (offset >= segment->size)
                break;
            stranded += count_gap(&layout, segment, reached, offset);
            reached = FM_MAX(reached, offset + blocks->items[next].extent);
        }
        stranded += count_gap(&layout, segment, reached, segment->size);
        if (segment->private_pool)
            layout.private_reserved = fm_add_known(layout.private_reserved, segment->size);

        /* Any one block holds the whole segment, however small, so they share the blame evenly. */
        for (size_t i = first; i < next && stranded; i++) {
            uint32_t site;
            int64_t part = stranded / (int64_t)(next - i);
            FM_TRY(fm_session_site(&site, session, space, blocks->items[i].stack, FM_UNKNOWN, 0));
            int64_t *pinned = &session->sites.items[site].pinned[moment];
            *pinned = fm_add_known(*pinned, part);
            stranded -= part;
        }
    }
    session->spaces.items[space].layouts[moment] = layout;
    return 0;
}
