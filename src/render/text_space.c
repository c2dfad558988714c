#include "render/text_space.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/roles.h"
#include "base/text.h"
#include "formats/capture_schema.h"
#include "model/lines.h"
#include "model/readings.h"
#include "render/text_refusal.h"

enum {
    PLACE_LIMIT = 40
};

/* Those alive at `time`, and not a launcher's brief helpers from before. */
static void describe_processes(fm_buf *out, const fm_session *session, int64_t time)
{
    int64_t alive = 0;
    FM_EACH (process, &session->processes)
        alive += process->start <= time && (!fm_known(process->end) || time < process->end);
    bool told = fm_known(time) && session->processes.count < FM_CAPTURE_PROCESSES;
    int64_t count = told ? FM_MIN(alive, session->most_processes) : session->most_processes;
    if (count > 1)
        fm_buf_printf(out, " in %s%" PRId64 " processes", told ? "" : "up to ", count);
}

void fm_describe_peak(fm_buf *out, const fm_session *session, const fm_space *space)
{
    static const char *const suffixes[] = {" allocated", " reserved", "", " by all jobs"};
    fm_level main = fm_space_main_level(space);
    fm_buf_printf(out, "%s%s%s%s%s", session->timeline == FM_TIMELINE_NONE ? "" : "peak ",
                  fm_peak_is_bound(session, space) ? "at least " : "",
                  space->flags & FM_SPACE_USED_INFERRED ? "~" : "",
                  fm_bytes_label(fm_space_peak(space)).text, suffixes[main]);
    if (fm_known(space->limit))
        fm_buf_printf(out, " of %s", fm_bytes_label(space->limit).text);
    if (space->flags & FM_SPACE_CGROUP_LIMIT)
        fm_buf_text(out, " (cgroup)");
    if (space->flags & FM_SPACE_UNIFIED)
        fm_buf_text(out, " shared with the host");
    if ((space->flags & FM_SPACE_WHOLE_DEVICE) && main == FM_USED)
        fm_buf_text(out, space->kind == FM_SPACE_GPU ? " (whole device)" : " (all of /dev/shm)");
    if (space->kind == FM_SPACE_HOST)
        describe_processes(out, session, space->levels[main].peak_time);

    /* Each level's own peak: they need not fall at one moment, so none is subtracted. */
    const char *separator = ": ";
    for (fm_level level = 0; level < main && level <= FM_RESERVED; level++) {
        if (!fm_known(space->levels[level].peak) ||
            (level == FM_RESERVED && space->kind == FM_SPACE_HOST))
            continue;
        fm_buf_printf(out, "%s%s%s", separator, fm_bytes_label(space->levels[level].peak).text,
                      suffixes[level]);
        separator = ", ";
    }
    if (space->flags & FM_SPACE_LOST)
        fm_buf_text(out, "; the device was lost");
}

void fm_shorten_place(fm_buf *out, const fm_session *session, const fm_frame *frame)
{
    const char *file = frame->file, *package = strstr(file, "-packages/");
    size_t length = session->directory ? strlen(session->directory) : 0;
    if (frame->kind == FM_FRAME_NATIVE)
        file = fm_text_basename(file);
    else if (package)
        file = package + strlen("-packages/");
    else if (length && fm_text_starts(file, session->directory) && file[length] == '/')
        file += length + 1;
    fm_buf_clear(out);
    bool cut = false;
    for (; fm_text_length(file) > PLACE_LIMIT - 9 && strchr(file, '/'); cut = true)
        file = strchr(file, '/') + 1;
    fm_buf_printf(out, "%s%s", cut ? ".../" : "", file);
    if (fm_known(frame->line))
        fm_buf_printf(out, ":%d", frame->line);
}

/* Lines that share their columns, each with an optional remark. */
typedef struct row {
    fm_line line;
    const char *remark;
} row;

typedef FM_VEC(row) table;

/* Moves up to `room` of the lines that are worth a row into the table. */
static int take(table *rows, const fm_lines *lines, int room, const char *remark)
{
    int taken = 0;
    FM_EACH (line, lines) {
        if (taken >= room || line->bytes < lines->items[0].bytes / 200)
            break;
        taken += FM_PUSH(rows, (row){*line, remark}) == 0;
    }
    return taken;
}

static void put_row(fm_screen *screen, const row *entry, const char *place, int place_width)
{
    const fm_line *line = &entry->line;
    char size[48];
    snprintf(size, sizeof size, "%s%s", fm_line_is_estimate(line) ? "~" : "",
             fm_bytes_label(line->bytes).text);
    fm_screen_put(screen, FM_PLAIN, "%*s  ", FM_AMOUNT_WIDTH, size);
    fm_screen_put(screen, fm_known(line->frame.line) ? FM_BOLD : FM_PLAIN, "%s", place);
    fm_screen_pad(screen, FM_AMOUNT_WIDTH + 2 + place_width);
    fm_screen_put(screen, FM_PLAIN, "  ");

    char remark[64] = "";
    if (entry->remark || line->inferred)
        snprintf(remark, sizeof remark, "  (%s%s%s)", entry->remark ? entry->remark : "",
                 entry->remark && line->inferred ? ", " : "", line->inferred ? "inferred" : "");
    int room = screen->width - screen->column - (int)strlen(remark);
    int start = screen->column;
    if (line->frame.source) {
        fm_screen_clip(screen, FM_PLAIN, room, line->frame.source);
    } else if (fm_known(line->frame.line) && line->frame.function) {
        fm_screen_put(screen, FM_DIM, "in ");
        fm_screen_clip(screen, FM_DIM, room - 3, line->frame.function);
    }
    if (remark[0])
        fm_screen_put(screen, FM_DIM, "%s", remark + (screen->column == start ? 2 : 0));
    fm_screen_newline(screen);
}

static int64_t total(const fm_lines *lines)
{
    int64_t sum = 0;
    FM_EACH (line, lines)
        sum = fm_add_known(sum, line->bytes);
    return sum;
}

/* Whether two moments would show the same lines with sizes that nobody could tell apart. */
static bool alike(const fm_lines *a, const fm_lines *b)
{
    int64_t tolerance = total(a) / 100;
    for (size_t i = 0; i < FM_MAX(a->count, b->count); i++) {
        int64_t left = i < a->count ? a->items[i].bytes : 0;
        int64_t right = i < b->count ? b->items[i].bytes : 0;
        if (FM_MAX(left, right) <= tolerance)
            break;
        if (!left || !right || llabs(left - right) > tolerance ||
            a->items[i].frame.file != b->items[i].frame.file ||
            a->items[i].frame.line != b->items[i].frame.line)
            return false;
    }
    return true;
}

/* Memory that the allocator's lines cannot explain, but direct mappings can. */
static bool mappings_matter(const fm_space *space)
{
    int64_t used = space->levels[FM_USED].peak, allocated = space->levels[FM_ALLOCATED].peak;
    return fm_known(allocated) && used - allocated > FM_MAX(used / 4, 64 * FM_MIB);
}

/* Returns how many of the rows, at the start, are those of an OOM that differs from the peak. */
static int choose_rows(table *rows, const fm_session *session, uint32_t index, int room)
{
    const fm_space *space = &session->spaces.items[index];
    fm_lines peak = {0}, oom = {0}, brief = {0}, mapped = {0};
    int rc = fm_lines_at(&peak, session, index, FM_AT_PEAK);
    rc = rc < 0 ? rc : fm_lines_at(&oom, session, index, FM_AT_OOM);
    rc = rc < 0 ? rc : fm_lines_off_peak(&brief, session, index);
    if (rc == 0 && mappings_matter(space))
        rc = fm_lines_mapped(&mapped, session, index);
    size_t kept = 0;
    FM_EACH (line, &mapped)
        if (!(session->sites.items[line->site].flags & FM_SITE_IMPORT) &&
            line->bytes > space->levels[FM_USED].peak / 8)
            mapped.items[kept++] = *line;
    mapped.count = kept;

    int at_oom = 0;
    if (rc == 0 && oom.count && !alike(&oom, &peak) && room >= 4) {
        room -= 2; /* the two captions */
        at_oom = take(rows, &oom, (room + 1) / 2, NULL);
        room -= at_oom;
    }
    if (rc == 0) {
        int extra = room > 2 ? (brief.count > 0) + (mapped.count > 0) : 0;
        room -= take(rows, &peak, room - extra, NULL);
        room -= take(rows, &mapped, FM_MIN(room - (extra > 1), 2), "mapped, maybe untouched");
        take(rows, &brief, FM_MIN(room, 2), "at another time");
    }
    FM_RELEASE(&peak);
    FM_RELEASE(&oom);
    FM_RELEASE(&brief);
    FM_RELEASE(&mapped);
    return rc < 0 ? rc : at_oom;
}

static void put_caption(fm_screen *screen, const char *caption)
{
    fm_screen_put(screen, FM_DIM, "  %s", caption);
    fm_screen_newline(screen);
}

static void put_lines(fm_screen *screen, const fm_session *session, uint32_t index, int room)
{
    table rows = {0};
    fm_buf place = {0};
    int at_oom = choose_rows(&rows, session, index, room), width = 0;
    FM_EACH (entry, &rows) {
        fm_shorten_place(&place, session, &entry->line.frame);
        width = FM_MAX(width, (int)fm_text_length(fm_buf_string(&place)));
    }
    FM_EACH (entry, &rows) {
        if (at_oom > 0 && entry == rows.items)
            put_caption(screen, "at the OOM");
        else if (at_oom > 0 && entry == rows.items + at_oom)
            put_caption(screen, "at the peak");
        fm_shorten_place(&place, session, &entry->line.frame);
        put_row(screen, entry, fm_buf_string(&place), FM_MIN(width, PLACE_LIMIT));
    }
    screen->out->failed |= at_oom < 0 || place.failed;
    fm_buf_free(&place);
    FM_RELEASE(&rows);
}

/* Returns the rows that it took: none or one. */
static int put_roles(fm_screen *screen, const fm_session *session, uint32_t space)
{
    fm_roles roles;
    if (!fm_roles_at(&roles, session, space, FM_AT_PEAK))
        return 0;
    char text[128];
    bool host = session->spaces.items[space].kind == FM_SPACE_HOST;
    size_t length =
        (size_t)snprintf(text, sizeof text, "  inferred%s:", host ? ", imports aside" : "");
    size_t shown = 0;
    for (fm_role role = 0; role < FM_ROLE_OTHER; role++) {
        double share = 100 * (double)roles.bytes[role] / (double)roles.total;
        if (share >= 0.5)
            length += (size_t)snprintf(text + length, sizeof text - length, "%s %.0f%% %s",
                                       shown++ ? "," : "", share, fm_role_name(role));
    }
    fm_screen_clip(screen, FM_DIM, screen->width, text);
    fm_screen_newline(screen);
    return 1;
}

void fm_render_space(fm_screen *screen, const fm_session *session, uint32_t space, const char *name,
                     int name_width, int rows)
{
    const fm_space *entry = &session->spaces.items[space];
    fm_screen_put(screen, FM_BOLD, "%s", name);
    fm_screen_pad(screen, name_width + 2);
    if (fm_render_refusal(screen, session, space, rows))
        return;
    if (session->timeline != FM_TIMELINE_NONE) {
        fm_screen_sparkline(screen, &entry->levels[fm_space_main_level(entry)].series,
                            session->duration);
        fm_screen_put(screen, FM_PLAIN, "  ");
    }
    fm_buf peak = {0};
    fm_describe_peak(&peak, session, entry);
    fm_screen_wrap(screen, FM_PLAIN, screen->column, fm_buf_string(&peak));
    fm_screen_newline(screen);
    screen->out->failed |= peak.failed;
    fm_buf_free(&peak);
    if (rows > 3)
        rows -= put_roles(screen, session, space);
    if (rows > 0)
        put_lines(screen, session, space, rows);
}
