/* The phases that the HTML report draws over a space: one process's, a lane for each depth. */
#include "model/phases.h"
#include "render/html_data.h"

enum {
    LANES = 4,
    NAMES = 500
};

/* One span, or several that are too brief to tell apart. */
typedef struct band {
    uint32_t phase; /* FM_NONE if they differ */
    int64_t start, end, count;
} band;

/* Of the processes that have spans, the one that holds most in the space. */
static uint32_t choose_process(const fm_session *session, uint32_t space)
{
    uint32_t chosen = FM_NONE;
    int64_t most = INT64_MIN;
    FM_EACH (span, &session->spans) {
        uint32_t share = fm_map_get(&session->share_index, fm_map_pair(span->process, space));
        int64_t peak = share < session->shares.count
                           ? fm_html_main_gauge(session->shares.items[share].levels)->peak
                           : FM_UNKNOWN;
        if (peak > most) {
            most = peak;
            chosen = span->process;
        }
    }
    return chosen;
}

static int depth_of(const fm_session *session, uint32_t phase)
{
    int depth = -1;
    for (; phase != FM_NONE && depth < LANES; phase = session->phases.items[phase].parent)
        depth++;
    return depth;
}

static void put_band(fm_json *json, const band *entry)
{
    if (!entry->count)
        return;
    fm_json_known(json, NULL, entry->phase < NAMES ? (int64_t)entry->phase : FM_UNKNOWN);
    fm_json_known(json, NULL, entry->start);
    fm_json_known(json, NULL, entry->end - entry->start);
    fm_json_known(json, NULL, entry->count);
}

/* Four numbers for each band: phase, start, length and count. Spans merge until they last `brief`.
 */
static void put_lane(fm_json *json, const fm_session *session, uint32_t process, int lane,
                     int64_t brief)
{
    band open = {0};
    fm_json_array(json, NULL);
    FM_EACH (span, &session->spans) {
        if (span->process != process || !fm_known(span->start) ||
            depth_of(session, span->phase) != lane)
            continue;
        int64_t end = FM_MAX(fm_known(span->end) ? span->end : session->duration, span->start);
        if (open.count && brief && end - open.start < brief) {
            open.phase = open.phase == span->phase ? open.phase : FM_NONE;
            open.end = FM_MAX(open.end, end);
            open.count++;
            continue;
        }
        put_band(json, &open);
        open = (band){span->phase, span->start, end, 1};
    }
    put_band(json, &open);
    fm_json_array_end(json);
}

static int by_peak(const void *left, const void *right)
{
    const int64_t *a = ((const fm_phase_peak *)left)->levels;
    const int64_t *b = ((const fm_phase_peak *)right)->levels;
    fm_level level = a[FM_ALLOCATED] != b[FM_ALLOCATED] ? FM_ALLOCATED : FM_USED;
    return (a[level] < b[level]) - (a[level] > b[level]);
}

/* The phases in which the space held most. */
static void put_totals(fm_json *json, const fm_session *session, uint32_t space, size_t most)
{
    fm_phase_summary summary = {0};
    fm_buf path = {0};
    json->out->failed |= most && fm_phases_summarise(&summary, session) < 0;
    FM_SORT(&summary.peaks, by_peak);
    fm_json_array(json, "phaseTotals");
    FM_EACH (peak, &summary.peaks) {
        if (peak->space != space || !most || json->out->failed)
            continue;
        most--;
        fm_buf_clear(&path);
        fm_phase_path(&path, session, peak->phase);
        json->out->failed |= path.failed;
        fm_json_object(json, NULL);
        fm_json_text(json, "path", fm_buf_string(&path));
        fm_json_known(json, "count", summary.phases.items[peak->phase].count);
        fm_json_known(json, "time", summary.phases.items[peak->phase].time);
        fm_json_array(json, "peaks");
        for (fm_level level = 0; level <= FM_USED; level++)
            fm_json_known(json, NULL, peak->levels[level]);
        fm_json_array_end(json);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_buf_free(&path);
    fm_phase_summary_free(&summary);
}

void fm_html_put_phases(fm_json *json, const fm_session *session, uint32_t space,
                        const fm_html_detail *detail)
{
    put_totals(json, session, space, detail->rows);
    size_t most = detail->spans;
    uint32_t process = choose_process(session, space);
    size_t count = 0;
    FM_EACH (span, &session->spans)
        count += span->process == process;
    int64_t brief = count > most && most ? session->duration / (int64_t)most * LANES : 0;

    fm_json_array(json, "phases");
    for (size_t i = 0; most && i < FM_MIN(session->phases.count, NAMES); i++)
        fm_json_text(json, NULL, session->phases.items[i].name);
    fm_json_array_end(json);
    fm_json_array(json, "lanes");
    for (int lane = 0; most && lane < LANES; lane++)
        put_lane(json, session, process, lane, brief);
    fm_json_array_end(json);
}
