/* What floodmark._plots.report draws. Times are nanoseconds. */
#include "model/chart.h"
#include "model/phases.h"
#include "render/html_data.h"
#include "render/picture.h"
#include "render/render.h"
#include "render/text_space.h"

enum {
    COLUMNS = 1200,
    BANDS = 6,
    MOST_MARKS = 50,
    DEPTHS = 3,
    MOST_SPANS = 3000, /* at one depth: any more are a blur */
};

static void put_made(fm_json *json, const char *key, fm_buf *text)
{
    json->out->failed |= text->failed;
    fm_json_text(json, key, fm_buf_string(text));
    fm_buf_free(text);
}

static void put_sizes(fm_json *json, const char *key, const int64_t *sizes)
{
    fm_json_array(json, key);
    for (size_t i = 0; i < COLUMNS; i++)
        fm_json_known(json, NULL, sizes[i]);
    fm_json_array_end(json);
}

static void put_chart(fm_json *json, const fm_session *session, const fm_space *space,
                      const fm_chart *chart)
{
    fm_json_array(json, "levels");
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        const fm_gauge *gauge = &space->levels[level];
        int64_t highs[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++)
            highs[i] = fm_chart_shows(space, level) ? chart->levels[level][i].high : FM_UNKNOWN;
        fm_json_object(json, NULL);
        fm_json_known(json, "peak", gauge->peak);
        fm_json_known(json, "peak_time", gauge->peak_time);
        put_sizes(json, "bytes", highs);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_json_known(json, "main_level", fm_space_main_level(space));
    fm_json_array(json, "bands");
    FM_EACH (band, &chart->bands) {
        fm_json_object(json, NULL);
        fm_html_put_frame(json, session, &band->line.frame);
        fm_json_flag(json, "estimated", fm_line_is_estimate(&band->line));
        fm_json_flag(json, "inferred", band->line.inferred);
        put_sizes(json, "bytes", band->bytes);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    put_sizes(json, "rest", chart->rest);
}

static void put_marks(fm_json *json, const fm_session *session, uint32_t space)
{
    size_t count = 0;
    fm_json_array(json, "marks");
    for (size_t i = session->events.count; i-- > 0 && count < MOST_MARKS;) {
        const fm_event *event = &session->events.items[i];
        bool refusal = event->kind == FM_EVENT_REFUSAL;
        if (event->space != space || !fm_known(event->time) ||
            (!refusal && event->kind != FM_EVENT_OOM_KILL))
            continue;
        count++;
        fm_json_array(json, NULL);
        fm_json_known(json, NULL, event->time);
        fm_json_text(json, NULL, refusal ? "out of memory" : "killed for memory");
        fm_json_array_end(json);
    }
    fm_json_array_end(json);
}

/* Any depth past the last that is drawn counts as DEPTHS. */
static int depth_of(const fm_session *session, const fm_span *span)
{
    if (span->process != session->spans.items[0].process)
        return DEPTHS;
    int depth = 0;
    for (uint32_t at = session->phases.items[span->phase].parent; at != FM_NONE && depth < DEPTHS;
         at = session->phases.items[at].parent)
        depth++;
    return depth;
}

/* Those of the process that entered one first. */
static void put_phases(fm_json *json, const fm_session *session)
{
    size_t counts[DEPTHS + 1] = {0};
    FM_EACH (span, &session->spans)
        counts[depth_of(session, span)]++;
    fm_json_array(json, "phases");
    FM_EACH (span, &session->spans) {
        int depth = depth_of(session, span);
        if (depth == DEPTHS || counts[depth] > MOST_SPANS)
            continue;
        fm_json_array(json, NULL);
        fm_json_known(json, NULL, FM_MAX(span->start, 0));
        fm_json_known(json, NULL, fm_known(span->end) ? span->end : FM_MAX(session->duration, 0));
        fm_json_text(json, NULL, session->phases.items[span->phase].name);
        fm_json_known(json, NULL, depth);
        fm_json_array_end(json);
    }
    fm_json_array_end(json);
}

static void put_space(fm_json *json, fm_pictured shown, bool with_session)
{
    const fm_session *session = shown.session;
    const fm_space *space = &session->spaces.items[shown.space];
    int64_t duration = FM_MAX(session->duration, 0);
    fm_chart chart = {0};
    if (fm_chart_make(&chart, session, shown.space, 0, duration, COLUMNS, BANDS) < 0) {
        json->out->failed = true;
        return;
    }
    fm_buf title = {0};
    fm_picture_title(&title, shown, with_session);
    fm_json_object(json, NULL);
    put_made(json, "title", &title);
    fm_json_known(json, "duration", duration);
    fm_json_flag(json, "clock", session->timeline == FM_TIMELINE_CLOCK);
    fm_json_known(json, "limit", space->limit);
    fm_json_flag(json, "whole_device", space->flags & FM_SPACE_WHOLE_DEVICE);
    fm_json_flag(json, "used_inferred", space->flags & FM_SPACE_USED_INFERRED);
    put_chart(json, session, space, &chart);
    put_marks(json, session, shown.space);
    put_phases(json, session);
    fm_json_object_end(json);
    fm_chart_free(&chart);
}

int fm_render_plot_data(fm_buf *out, const fm_job *job, const fm_findings *findings)
{
    fm_pictured shown[FM_PICTURE_SPACES + 1];
    size_t all = fm_picture_choose(shown, job, findings);
    fm_buf text = {0};
    fm_json json;
    fm_json_open(&json, out, false);
    fm_json_object(&json, NULL);
    fm_json_text(&json, "version", FM_VERSION);
    fm_json_text(&json, "command", fm_session_title(fm_job_outcome(&text, job, findings)));
    put_made(&json, "outcome", &text);
    if (findings->list.count) {
        fm_buf finding = {0};
        fm_buf_printf(&finding, "%s: %s", findings->list.items[0].title,
                      findings->list.items[0].message);
        put_made(&json, "finding", &finding);
    }
    fm_json_known(&json, "space_count", (int64_t)all);
    fm_json_array(&json, "spaces");
    for (size_t i = 0; i < FM_MIN(all, FM_PICTURE_SPACES); i++)
        put_space(&json, shown[i], job->sessions.count > 1);
    fm_json_array_end(&json);
    fm_json_object_end(&json);
    return fm_json_close(&json);
}
