#include "render/phases.h"

#include "base/text.h"
#include "model/phases.h"

enum {
    PATH_WIDTH = 30
};

static void put_json_peak(fm_json *json, const fm_session *session, const fm_phase_peak *peak)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "name", session->spaces.items[peak->space].name);
    fm_json_known(json, "allocated_peak_bytes", peak->levels[FM_ALLOCATED]);
    fm_json_known(json, "reserved_peak_bytes", peak->levels[FM_RESERVED]);
    fm_json_known(json, "used_peak_bytes", peak->levels[FM_USED]);
    fm_json_object_end(json);
}

void fm_render_phases_json(fm_json *json, const fm_job *job)
{
    fm_buf path = {0};
    fm_json_array(json, "phases");
    FM_EACH (each, &job->sessions) {
        const fm_session *session = *each;
        fm_phase_summary summary = {0};
        json->out->failed |= fm_phases_summarise(&summary, session) < 0;
        FM_EACH (total, &summary.phases) {
            fm_buf_clear(&path);
            fm_phase_path(&path, session, total->phase);
            fm_json_object(json, NULL);
            fm_json_text(json, "path", fm_buf_string(&path));
            fm_json_text(json, "name", session->phases.items[total->phase].name);
            fm_json_text(json, "session", session->id);
            fm_json_known(json, "count", total->count);
            fm_json_known(json, "open", total->open);
            fm_json_seconds(json, "seconds", total->time);
            fm_json_array(json, "spaces");
            for (size_t i = 0; i < total->peak_count; i++)
                put_json_peak(json, session, &summary.peaks.items[total->first_peak + i]);
            fm_json_array_end(json);
            fm_json_object_end(json);
        }
        fm_phase_summary_free(&summary);
    }
    fm_json_array_end(json);
    json->out->failed |= path.failed;
    fm_buf_free(&path);
}

typedef struct highest {
    int64_t bytes;
    fm_level level;
    const char *space;
} highest;

/* A phase of every session: ranks on several machines share one row. */
typedef struct row {
    const char *path;
    size_t order;
    int64_t count, open, time;
    highest peaks[2]; /* on any GPU, and on the host */
} row;

typedef struct table {
    FM_VEC(row) rows;
    fm_pool pool;
    fm_map by_path;
} table;

static void take_peak(row *out, const fm_session *session, const fm_phase_peak *peak)
{
    const fm_space *space = &session->spaces.items[peak->space];
    fm_level level = fm_known(peak->levels[FM_ALLOCATED]) ? FM_ALLOCATED : FM_USED;
    highest *best = &out->peaks[space->kind == FM_SPACE_HOST];
    if (space->kind != FM_SPACE_SHM && peak->levels[level] > best->bytes)
        *best = (highest){peak->levels[level], level, space->name};
}

static int add_row(table *out, const fm_session *session, const fm_phase_summary *summary,
                   const fm_phase_total *total)
{
    fm_buf text = {0};
    const char *path = NULL;
    fm_phase_path(&text, session, total->phase);
    int rc = text.failed ? fm_fail_memory() : fm_pool_keep(&path, &out->pool, fm_buf_string(&text));
    fm_buf_free(&text);
    FM_TRY(rc);
    uint32_t index = fm_map_get(&out->by_path, (uintptr_t)path);
    if (index == FM_NONE) {
        index = (uint32_t)out->rows.count;
        highest none = {.bytes = FM_UNKNOWN};
        FM_TRY(FM_PUSH(&out->rows, (row){path, index, 0, 0, FM_UNKNOWN, {none, none}}));
        FM_TRY(fm_map_put(&out->by_path, (uintptr_t)path, index));
    }
    row *sum = &out->rows.items[index];
    sum->count = fm_add_known(sum->count, total->count);
    sum->open = fm_add_known(sum->open, total->open);
    sum->time = fm_add_known(sum->time, total->time);
    for (size_t i = 0; i < total->peak_count; i++)
        take_peak(sum, session, &summary->peaks.items[total->first_peak + i]);
    return 0;
}

static int gather(table *out, const fm_job *job)
{
    FM_EACH (session, &job->sessions) {
        fm_phase_summary summary = {0};
        int rc = fm_phases_summarise(&summary, *session);
        for (size_t i = 0; i < summary.phases.count && rc == 0; i++)
            rc = add_row(out, *session, &summary, &summary.phases.items[i]);
        fm_phase_summary_free(&summary);
        FM_TRY(rc);
    }
    return 0;
}

/* Of a phase and the child that gave it its peak, the child says more. */
static int by_peak(const void *left, const void *right)
{
    const row *a = left, *b = right;
    for (size_t i = 0; i < FM_COUNT(a->peaks); i++)
        if (a->peaks[i].bytes != b->peaks[i].bytes)
            return a->peaks[i].bytes < b->peaks[i].bytes ? 1 : -1;
    return (a->order < b->order) - (a->order > b->order);
}

static int by_order(const void *left, const void *right)
{
    const row *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

/* The end of a path says most. */
static void put_path(fm_screen *screen, const char *path, int width)
{
    size_t length = fm_text_length(path);
    bool cut = length > (size_t)width;
    for (; cut && length + 3 > (size_t)width; length--)
        fm_text_next(&path);
    fm_screen_put(screen, FM_PLAIN, "%s%s", cut ? "..." : "", path);
}

static void put_row(fm_screen *screen, const row *each, int width)
{
    fm_screen_pad(screen, 2);
    put_path(screen, each->path, width);
    fm_screen_pad(screen, 2 + width);
    for (size_t i = 0; i < FM_COUNT(each->peaks); i++) {
        const highest *peak = &each->peaks[i];
        if (fm_known(peak->bytes))
            fm_screen_put(screen, FM_PLAIN, "  %s %10s%s", peak->space,
                          fm_bytes_label(peak->bytes).text, peak->level == FM_USED ? " used" : "");
    }
    char rest[128];
    bool timed = fm_known(each->time);
    snprintf(rest, sizeof rest, "  %s%lldx%s%s", each->open ? "open, " : "", (long long)each->count,
             timed ? ", " : "", timed ? fm_duration_label(each->time).text : "");
    fm_screen_clip(screen, FM_DIM, FM_MAX(screen->width - screen->column, 4), rest);
    fm_screen_newline(screen);
}

void fm_render_phases(fm_screen *screen, const fm_job *job, int rows)
{
    table all = {0};
    screen->out->failed |= gather(&all, job) < 0;
    size_t count = all.rows.count;
    if (count) {
        FM_SORT(&all.rows, by_peak);
        all.rows.count = rows ? FM_MIN(count, (size_t)FM_MAX(rows - 1, 1)) : count;
        FM_SORT(&all.rows, by_order);
        fm_screen_newline(screen);
        fm_screen_put(screen, FM_BOLD, "phases");
        fm_screen_put(screen, FM_DIM, " by peak allocated");
        if (all.rows.count < count)
            fm_screen_put(screen, FM_DIM, ", %zu of %zu: floodmark report --lines 10 shows all",
                          all.rows.count, count);
        fm_screen_newline(screen);
    }
    int width = 0;
    FM_EACH (each, &all.rows)
        width = FM_MAX(width, (int)FM_MIN(fm_text_length(each->path), PATH_WIDTH));
    FM_EACH (each, &all.rows)
        put_row(screen, each, width);
    FM_RELEASE(&all.rows);
    fm_pool_free(&all.pool);
    fm_map_free(&all.by_path);
}
