#include "formats/prometheus.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/lines.h"
#include "model/readings.h"

enum {
    MOST_LINES = 5
};

typedef enum figure {
    LAST,
    PEAK,
    LIMIT,
    REFUSALS,
    LINES
} figure;

static const struct metric {
    const char *name, *help;
    figure figure;
    fm_level level;
} metrics[] = {
    {"used_bytes", "What the kernel or driver charges the job.", LAST, FM_USED},
    {"reserved_bytes", "The allocator's pool.", LAST, FM_RESERVED},
    {"allocated_bytes", "What the program holds.", LAST, FM_ALLOCATED},
    {"device_used_bytes", "What counts against the limit, other jobs included.", LAST, FM_EVERYONE},
    {"used_peak_bytes", "The most that the job has used.", PEAK, FM_USED},
    {"reserved_peak_bytes", "The most that the job has reserved.", PEAK, FM_RESERVED},
    {"allocated_peak_bytes", "The most that the job has allocated.", PEAK, FM_ALLOCATED},
    {"limit_bytes", "The size of the space.", LIMIT, 0},
    {"refused_requests_total", "Requests that an allocator refused.", REFUSALS, 0},
    {"line_peak_bytes", "What the largest lines held at the allocated peak.", LINES, 0},
};

static void put_label(fm_buf *out, const char *before, const char *name, const char *value)
{
    fm_buf_printf(out, "%s%s=\"", before, name);
    while (value && *value) {
        const char *start = value;
        uint32_t code = fm_text_next(&value);
        if (code == '\\' || code == '"' || code == '\n')
            fm_buf_printf(out, "\\%c", code == '\n' ? 'n' : (char)code);
        else if (code < ' ' || code == FM_REPLACEMENT)
            fm_buf_text(out, "\xef\xbf\xbd");
        else
            fm_buf_add(out, start, (size_t)(value - start));
    }
    fm_buf_text(out, "\"");
}

/* Leaves the braces open. */
static void begin_sample(fm_buf *out, const char *name, const fm_session *session,
                         const fm_space *space)
{
    fm_buf_printf(out, "floodmark_%s", name);
    put_label(out, "{", "session", session->id);
    if (session->host)
        put_label(out, ",", "host", session->host);
    if (session->job_id)
        put_label(out, ",", "job_id", session->job_id);
    if (fm_known(session->first_rank))
        fm_buf_printf(out, ",first_rank=\"%d\"", session->first_rank);
    if (space)
        put_label(out, ",", "space", space->name);
    if (space && space->uuid)
        put_label(out, ",", "uuid", space->uuid);
}

static void put_lines(fm_buf *out, const char *name, const fm_session *session, uint32_t space)
{
    fm_lines lines = {0};
    out->failed |= fm_lines_at(&lines, session, space, FM_AT_PEAK) < 0;
    for (size_t i = 0; i < FM_MIN(lines.count, MOST_LINES); i++) {
        const fm_line *line = &lines.items[i];
        if (line->inferred)
            continue;
        begin_sample(out, name, session, &session->spaces.items[space]);
        put_label(out, ",", "file", line->frame.file);
        if (fm_known(line->frame.line))
            fm_buf_printf(out, ",line=\"%d\"", line->frame.line);
        fm_buf_printf(out, "} %" PRId64 "\n", line->bytes);
    }
    FM_RELEASE(&lines);
}

static int64_t value_of(const struct metric *metric, const fm_session *session, uint32_t index)
{
    const fm_space *space = &session->spaces.items[index];
    const fm_gauge *gauge = &space->levels[metric->level];
    if (metric->figure == LAST)
        return fm_series_at(&gauge->series, INT64_MAX);
    if (metric->figure != REFUSALS)
        return metric->figure == PEAK ? fm_level_peak(space, metric->level) : space->limit;
    /* Refusals are heard only where allocations are followed. */
    bool heard =
        fm_known(space->levels[FM_ALLOCATED].peak) && session->timeline != FM_TIMELINE_NONE;
    int64_t count = heard ? 0 : FM_UNKNOWN;
    FM_EACH (event, &session->events)
        if (event->kind == FM_EVENT_REFUSAL && event->space == index)
            count = fm_add_known(count, event->count);
    return count;
}

static void put_heading(fm_buf *out, const char *name, const char *help, bool counter)
{
    fm_buf_printf(out, "# HELP floodmark_%s %s\n# TYPE floodmark_%s %s\n", name, help, name,
                  counter ? "counter" : "gauge");
}

void fm_prometheus_write(fm_buf *out, fm_session *const *sessions, size_t count)
{
    put_heading(out, "running", "Whether the job is still being recorded.", false);
    for (size_t i = 0; i < count; i++) {
        begin_sample(out, "running", sessions[i], NULL);
        fm_buf_printf(out, "} %d\n", sessions[i]->status == FM_RUNNING);
    }
    for (const struct metric *metric = metrics; metric < metrics + FM_COUNT(metrics); metric++) {
        put_heading(out, metric->name, metric->help, metric->figure == REFUSALS);
        for (size_t i = 0; i < count; i++) {
            for (uint32_t space = 0; space < sessions[i]->spaces.count; space++) {
                if (metric->figure == LINES) {
                    put_lines(out, metric->name, sessions[i], space);
                    continue;
                }
                int64_t value = value_of(metric, sessions[i], space);
                if (!fm_known(value))
                    continue;
                begin_sample(out, metric->name, sessions[i], &sessions[i]->spaces.items[space]);
                fm_buf_printf(out, "} %" PRId64 "\n", value);
            }
        }
    }
}
