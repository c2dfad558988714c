#include "model/lines.h"

#include <string.h>

static fm_frame group(const char *file, const char *function)
{
    return (fm_frame){FM_FRAME_NATIVE, FM_UNKNOWN, file, function, NULL};
}

fm_frame fm_site_frame(const fm_session *session, const fm_site *site)
{
    if (site->flags & FM_SITE_OVERFLOW)
        return group("<other>", "other");
    if (site->flags & FM_SITE_IMPORT)
        return group("<imports>", "imports");
    const fm_frame *frame = fm_stacks_user_frame(&session->stacks, site->stack);
    return frame ? *frame : group("<unknown>", NULL);
}

static uint64_t line_key(const fm_frame *frame, bool inferred)
{
    return fm_map_hash(frame->file, strlen(frame->file), fm_map_pair(inferred, frame->line));
}

uint64_t fm_site_line_key(const fm_session *session, const fm_site *site)
{
    fm_frame frame = fm_site_frame(session, site);
    return line_key(&frame, site->flags & FM_SITE_INFERRED);
}

static int compare_lines(const void *left, const void *right)
{
    const fm_line *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    int order = strcmp(a->frame.file, b->frame.file);
    return order ? order : (a->frame.line > b->frame.line) - (a->frame.line < b->frame.line);
}

/* With `sum` false, a line gets its heaviest site's weight alone. */
static int gather(fm_lines *out, const fm_session *session, uint32_t space, fm_site_weight *weigh,
                  const void *context, bool sum)
{
    fm_map index = {0};
    int rc = 0;
    out->count = 0;
    for (uint32_t i = 0; i < session->sites.count && rc == 0; i++) {
        const fm_site *site = &session->sites.items[i];
        int64_t bytes = site->space == space ? weigh(site, context) : 0;
        if (bytes <= 0)
            continue;
        fm_line added = {.frame = fm_site_frame(session, site),
                         .bytes = bytes,
                         .estimated = site->flags & FM_SITE_ESTIMATED ? bytes : 0,
                         .inferred = site->flags & FM_SITE_INFERRED,
                         .site = i};
        uint64_t key = line_key(&added.frame, added.inferred);
        uint32_t at = fm_map_get(&index, key);
        if (at >= out->count) {
            rc = fm_map_put(&index, key, (uint32_t)out->count);
            rc = rc < 0 ? rc : FM_PUSH(out, added);
            continue;
        }
        fm_line before = out->items[at];
        if (bytes > weigh(&session->sites.items[before.site], context))
            out->items[at] = added;
        if (sum) {
            out->items[at].bytes = fm_add_known(before.bytes, added.bytes);
            out->items[at].estimated = fm_add_known(before.estimated, added.estimated);
        }
    }
    fm_map_free(&index);
    FM_SORT(out, compare_lines);
    return rc;
}

int fm_lines_by(fm_lines *out, const fm_session *session, uint32_t space, fm_site_weight *weigh,
                const void *context)
{
    return gather(out, session, space, weigh, context, true);
}

static int64_t allocated_at(const fm_site *site, const void *moment)
{
    return site->flags & FM_SITE_MAPPED ? 0 : site->at[*(const fm_moment *)moment];
}

int fm_lines_at(fm_lines *out, const fm_session *session, uint32_t space, fm_moment moment)
{
    return fm_lines_by(out, session, space, allocated_at, &moment);
}

typedef struct rank_moment {
    int rank;
    fm_moment moment;
} rank_moment;

static int64_t allocated_by(const fm_site *site, const void *context)
{
    const rank_moment *which = context;
    return site->rank == which->rank ? allocated_at(site, &which->moment) : 0;
}

int fm_lines_of_rank(fm_lines *out, const fm_session *session, uint32_t space, fm_moment moment,
                     int rank)
{
    return fm_lines_by(out, session, space, allocated_by, &(rank_moment){rank, moment});
}

static int64_t mapped(const fm_site *site, const void *context)
{
    (void)context;
    return site->flags & FM_SITE_MAPPED ? site->at[FM_AT_PEAK] : 0;
}

int fm_lines_mapped(fm_lines *out, const fm_session *session, uint32_t space)
{
    return fm_lines_by(out, session, space, mapped, NULL);
}

static int64_t high_above(const fm_site *site, const void *least)
{
    bool counts = !(site->flags & (FM_SITE_MAPPED | FM_SITE_IMPORT));
    return counts && site->high >= *(const int64_t *)least ? site->high : 0;
}

int fm_lines_off_peak(fm_lines *out, const fm_session *session, uint32_t space)
{
    int64_t peak = session->spaces.items[space].levels[FM_ALLOCATED].peak;
    int64_t least = FM_MIN(FM_MAX(peak / 10, 16 * FM_MIB), 256 * FM_MIB);
    FM_TRY(gather(out, session, space, high_above, &least, false));

    fm_lines at_peak = {0};
    int rc = fm_lines_at(&at_peak, session, space, FM_AT_PEAK);
    size_t kept = 0;
    FM_EACH (line, out) {
        bool shown = !at_peak.count; /* an OOM bundle has no lines for the peak to differ from */
        for (size_t i = 0; i < at_peak.count && at_peak.items[i].bytes >= line->bytes / 2; i++)
            shown |= at_peak.items[i].frame.file == line->frame.file &&
                     at_peak.items[i].frame.line == line->frame.line;
        if (!shown)
            out->items[kept++] = *line;
    }
    out->count = kept;
    FM_RELEASE(&at_peak);
    return rc;
}

bool fm_line_is_estimate(const fm_line *line)
{
    return line->estimated > line->bytes / 100;
}

const fm_line *fm_lines_culprit(const fm_lines *lines)
{
    FM_EACH (line, lines) {
        /* A line that is dwarfed by imports or native code is not what filled the space. */
        if (line->bytes < lines->items[0].bytes / 4)
            break;
        if (fm_known(line->frame.line) && !line->inferred)
            return line;
    }
    return NULL;
}
