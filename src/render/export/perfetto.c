/* Trace JSON for Perfetto: a process for each session, with counters for its
 * levels and largest lines, slices for its phases and instants for its findings. */
#include "formats/json_writer.h"
#include "model/chart.h"
#include "model/clocks.h"
#include "model/rows.h"
#include "render/export/export.h"

enum {
    MOST_LINES = 8,
    LINE_READINGS = 4096,
};

typedef struct trace {
    fm_export *export;
    fm_json json;
    const fm_session *session;
    int64_t pid, offset;
} trace;

static void begin_event(trace *out, const char *kind, const char *name, int64_t thread,
                        int64_t time)
{
    fm_export_drain(out->export, false);
    fm_json_object(&out->json, NULL);
    fm_json_text(&out->json, "ph", kind);
    fm_json_text(&out->json, "name", name);
    fm_json_integer(&out->json, "pid", out->pid);
    fm_json_integer(&out->json, "tid", thread);
    /* With no clock, times count readings, and each is given a microsecond. */
    bool timed = out->session->timeline == FM_TIMELINE_CLOCK;
    fm_json_integer(&out->json, "ts", timed ? (time + out->offset) / 1000 : FM_MAX(time, 0));
}

static void end_with_text(trace *out, const char *key, const char *text)
{
    fm_json_object(&out->json, "args");
    fm_json_text(&out->json, key, text);
    fm_json_object_end(&out->json);
    fm_json_object_end(&out->json);
}

/* Null would count as a parse failure, so an unknown value is left out. */
static void put_counters(trace *out, const char *name, int64_t time, const char *const *keys,
                         const int64_t *values, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++)
        any |= fm_known(values[i]);
    if (!any)
        return;
    begin_event(out, "C", name, 0, time);
    fm_json_object(&out->json, "args");
    for (size_t i = 0; i < count; i++)
        if (fm_known(values[i]))
            fm_json_known(&out->json, keys[i], values[i]);
    fm_json_object_end(&out->json);
    fm_json_object_end(&out->json);
}

static int put_lines(trace *out, uint32_t index)
{
    static const char *const keys[] = {"held"};
    const fm_session *session = out->session;
    int64_t end = FM_MAX(session->duration, 0);
    fm_chart chart = {0};
    fm_buf name = {0};
    int rc = fm_chart_make(&chart, session, index, 0, end, LINE_READINGS, MOST_LINES);
    FM_EACH (band, &chart.bands) {
        fm_buf_clear(&name);
        fm_buf_printf(&name, "%s ", session->spaces.items[index].name);
        fm_place_describe(&name, &band->line.frame);
        for (size_t i = 0; i < LINE_READINGS && rc == 0; i++)
            if (!i || band->bytes[i] != band->bytes[i - 1])
                put_counters(out, fm_buf_string(&name),
                             (int64_t)((double)end * (double)i / LINE_READINGS), keys,
                             &band->bytes[i], 1);
    }
    fm_buf_free(&name);
    fm_chart_free(&chart);
    return rc;
}

static int put_space(trace *out, uint32_t index)
{
    static const char *const levels[] = {"allocated", "reserved", "used", "all jobs"};
    const fm_session *session = out->session;
    const char *space = session->spaces.items[index].name;
    fm_rows rows = {.session = session, .space = index};
    for (fm_row row; fm_rows_next(&row, &rows);)
        put_counters(out, space, row.time, levels, row.levels, FM_LEVELS);
    return put_lines(out, index);
}

/* Slices must nest within a thread, and those of asyncio tasks need not, so these are async. */
static void put_spans(trace *out)
{
    const fm_session *session = out->session;
    FM_EACH (span, &session->spans) {
        if (span->phase == FM_NONE)
            continue;
        int64_t end = fm_known(span->end) ? span->end : session->duration;
        for (int side = 0; side < 2; side++) {
            begin_event(out, side ? "e" : "b", session->phases.items[span->phase].name, 0,
                        side ? end : span->start);
            fm_json_text(&out->json, "cat", "phase");
            fm_json_integer(&out->json, "id", out->pid << 32 | (span - session->spans.items));
            fm_json_object_end(&out->json);
        }
    }
}

static int put_session(trace *out)
{
    const fm_session *session = out->session;
    fm_buf title = {0};
    fm_buf_printf(&title, "%s%s%.200s", session->host ? session->host : "",
                  session->host ? ": " : "", session->command ? session->command : session->id);
    begin_event(out, "M", "process_name", 0, 0);
    end_with_text(out, "name", fm_buf_string(&title));
    fm_buf_free(&title);
    for (uint32_t i = 0; i < session->spaces.count; i++)
        if (fm_export_wants(out->export, &session->spaces.items[i]))
            FM_TRY(put_space(out, i));
    put_spans(out);
    FM_EACH (finding, &out->export->findings->list) {
        if (finding->session != session)
            continue;
        begin_event(out, "i", finding->title, 0,
                    fm_known(finding->time) ? finding->time : session->duration);
        fm_json_text(&out->json, "s", "p");
        end_with_text(out, "message", finding->message);
    }
    return 0;
}

int fm_export_perfetto(fm_export *export)
{
    const fm_job *job = export->job;
    fm_alignment *clocks = calloc(job->sessions.count + 1, sizeof *clocks);
    int rc = clocks ? fm_clocks_align(clocks, job) : fm_fail_memory();
    int64_t earliest = 0;
    for (size_t i = 0; i < job->sessions.count && rc == 0; i++)
        earliest = FM_MIN(earliest, clocks[i].offset);

    trace out = {.export = export};
    fm_json_open(&out.json, &export->text, false);
    fm_json_object(&out.json, NULL);
    fm_json_array(&out.json, "traceEvents");
    for (size_t i = 0; i < job->sessions.count && rc == 0; i++) {
        out.session = job->sessions.items[i];
        out.pid = (int64_t)i + 1;
        out.offset = clocks[i].offset - earliest;
        rc = put_session(&out);
    }
    fm_json_array_end(&out.json);
    fm_json_object_end(&out.json);
    fm_json_close(&out.json);
    fm_buf_text(&export->text, "\n");
    free(clocks);
    return rc;
}
