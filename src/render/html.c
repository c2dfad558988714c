/* The HTML report: the page, then its data as JSON. Each space is a block of its own, which the
 * page parses only when it is shown. */
#include "render/html.h"

#include <string.h>

#include "base/text.h"
#include "model/readings.h"
#include "render/html_data.h"
#include "render/names.h"
#include "render/remarks.h"
#include "render/render.h"
#include "render/text_space.h"

/* src/render/html, joined by cmake/page.cmake. */
extern const unsigned char fm_html_page[];

enum {
    FILE_BYTES = 4500 * 1000,
    SPACE_BYTES = 1500 * 1000,
    FINDINGS = 200,
    SKETCH_COLUMNS = 48,
    FAVOURED = 4, /* each space may take this fraction of what is to spare */
};

static const fm_html_detail details[] = {
    {8192, 1024, 3000, 1000, 6000, 200, 200, 200},
    {4096, 512, 1500, 500, 3000, 100, 100, 100},
    {4096, 512, 400, 200, 2000, 100, 64, 20},
    {2048, 256, 200, 100, 1000, 50, 32, 20},
    {1024, 128, 100, 50, 500, 20, 16, 10},
    {256, 64, 24, 16, 100, 10, 8, 4},
    {64, 16, 0, 8, 16, 4, 2, 2},
    {16, 4, 0, 2, 0, 2, 0, 0},
    {8, 1, 0, 0, 0, 1, 0, 0},
};

/* Appends JSON as an inert script element. No '<' is left in it, so no text can end the element. */
static void embed(fm_buf *out, const char *id, const fm_buf *json)
{
    out->failed |= json->failed;
    fm_buf_printf(out, "<script type=\"application/json\" id=\"%s\">", id);
    for (const char *text = fm_buf_string(json); *text;) {
        size_t plain = strcspn(text, "<");
        fm_buf_add(out, text, plain);
        fm_buf_text(out, text[plain] ? "\\u003c" : "");
        text += plain + (text[plain] != 0);
    }
    fm_buf_text(out, "</script>\n");
}

int64_t fm_html_session_index(const fm_job *job, const fm_session *session)
{
    FM_EACH (each, &job->sessions)
        if (*each == session)
            return each - job->sessions.items;
    return FM_UNKNOWN;
}

static void put_space_summary(fm_json *json, fm_html_run run, const fm_session *session,
                              uint32_t index)
{
    static const char *const kinds[] = {"host", "gpu", "shm"};
    const fm_space *space = &session->spaces.items[index];
    const fm_gauge *main = &space->levels[fm_space_main_level(space)];
    int64_t peak = fm_space_peak(space);
    fm_json_object(json, NULL);
    fm_json_text(json, "name", space->name);
    fm_json_text(json, "label", fm_space_label(session, index, run.job).text);
    fm_json_text(json, "kind", kinds[space->kind]);
    fm_json_known(json, "limit", space->limit);
    fm_json_known(json, "peak", peak);
    fm_json_flag(json, "atLeast", fm_peak_is_bound(session, space));
    fm_json_known(json, "urgency", (int64_t)(100 * fm_space_urgency(session, index, run.findings)));
    /* Cards are compared by eye, so an idle one must not look full. */
    bool to_limit = space->kind == FM_SPACE_GPU || peak > space->limit / 4;
    int64_t top = to_limit ? FM_MAX(space->limit, peak) : peak;
    fm_html_put_sketch(json, "sketch", &main->series, 0, session->duration, SKETCH_COLUMNS, top);
    fm_json_object_end(json);
}

static void put_session(fm_json *json, fm_html_run run, const fm_session *session)
{
    static const char *const timelines[] = {"clock", "order", "none"};
    fm_json_object(json, NULL);
    fm_json_text(json, "id", session->id);
    fm_json_text(json, "host", session->host);
    fm_json_text(json, "origin", session->origin);
    fm_json_text(json, "timeline", timelines[session->timeline]);
    fm_json_text(json, "status", fm_status_name(session->status));
    fm_json_text(json, "started",
                 fm_known(session->start_unix_ns) ? fm_date_label(session->start_unix_ns).text
                                                  : NULL);
    fm_json_known(json, "duration", session->duration);
    fm_json_known(json, "interval", session->interval);
    fm_json_array(json, "spaces");
    for (uint32_t i = 0; i < session->spaces.count; i++)
        put_space_summary(json, run, session, i);
    fm_json_array_end(json);
    fm_json_object_end(json);
}

static void put_finding(fm_json *json, const fm_job *job, const fm_finding *finding, bool ranked)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "kind", finding->kind);
    fm_json_text(json, "title", finding->title);
    fm_json_text(json, "severity", fm_severity_name(finding->severity));
    fm_json_known(json, "session", fm_html_session_index(job, finding->session));
    fm_json_known(json, "space", fm_html_index(finding->space));
    fm_json_known(json, "rank", ranked ? finding->rank : FM_UNKNOWN);
    fm_json_known(json, "time", finding->time);
    fm_json_known(json, "from", finding->from);
    fm_json_known(json, "to", finding->to);
    fm_json_object(json, "evidence");
    for (size_t i = 0; i < FM_EVIDENCE_MAX && finding->evidence[i].key; i++)
        fm_json_known(json, finding->evidence[i].key, finding->evidence[i].value);
    fm_json_object_end(json);
    fm_json_text(json, "phase", finding->phase);
    fm_json_text(json, "message", finding->message);
    fm_json_text(json, "advice", finding->advice);
    if (finding->place.file)
        fm_html_put_frame(json, finding->session, &finding->place);
    fm_json_object_end(json);
}

static void put_remarks(fm_json *json, const fm_job *job)
{
    fm_remarks remarks = {0};
    json->out->failed |= fm_remarks_gather(&remarks, job) < 0;
    fm_json_array(json, "notes");
    FM_EACH (note, &remarks.list) {
        fm_json_object(json, NULL);
        fm_json_flag(json, "warning", note->warning);
        fm_json_text(json, "text", note->text);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_remarks_free(&remarks);
}

static void put_run(fm_json *json, fm_html_run run)
{
    fm_buf outcome = {0};
    const fm_session *lead = fm_job_outcome(&outcome, run.job, run.findings);
    fm_json_object(json, NULL);
    fm_json_text(json, "title", fm_session_title(lead));
    fm_json_text(json, "outcome", fm_buf_string(&outcome));
    fm_json_known(json, "lead", fm_html_session_index(run.job, lead));
    json->out->failed |= outcome.failed;
    fm_buf_free(&outcome);

    fm_json_array(json, "sessions");
    FM_EACH (session, &run.job->sessions)
        put_session(json, run, *session);
    fm_json_array_end(json);
    fm_json_known(json, "findingCount", (int64_t)run.findings->list.count);
    fm_json_array(json, "findings");
    for (size_t i = 0; i < FM_MIN(run.findings->list.count, FINDINGS); i++)
        put_finding(json, run.job, &run.findings->list.items[i], run.findings->ranked);
    fm_json_array_end(json);
    put_remarks(json, run.job);
    fm_html_put_ranks(json, run.job);
    fm_json_object_end(json);
}

typedef struct block {
    const fm_session *session;
    uint32_t space;
    double urgency;
    fm_label id; /* "space-RUN-SESSION-SPACE" */
} block;

typedef FM_VEC(block) blocks;

static int list_blocks(blocks *out, fm_html_run run, size_t number)
{
    for (size_t i = 0; i < run.job->sessions.count; i++) {
        const fm_session *session = run.job->sessions.items[i];
        for (uint32_t space = 0; space < session->spaces.count; space++) {
            block added = {session, space, fm_space_urgency(session, space, run.findings), {{0}}};
            snprintf(added.id.text, sizeof added.id.text, "space-%u-%u-%u", (unsigned)number,
                     (unsigned)i, space);
            FM_TRY(FM_PUSH(out, added));
        }
    }
    return 0;
}

static int by_urgency(const void *left, const void *right)
{
    const block *a = left, *b = right;
    int order = (a->urgency < b->urgency) - (a->urgency > b->urgency);
    return order ? order : strverscmp(a->id.text, b->id.text);
}

/* Puts the most detailed version of a space that fits `room`, or else the least detailed. */
static void put_block(fm_buf *out, const block *entry, size_t room)
{
    fm_buf text = {0};
    size_t start = out->size;
    for (size_t level = 0; level < FM_COUNT(details) && !out->failed; level++) {
        /* A level with more points than `room` has bytes is not worth a try. */
        if (details[level].points > room / 8 && level + 1 < FM_COUNT(details))
            continue;
        fm_json json;
        fm_buf_clear(&text);
        fm_json_open(&json, &text, false);
        fm_json_object(&json, NULL);
        fm_html_put_space(&json, entry->session, entry->space, &details[level]);
        fm_json_object_end(&json);
        fm_json_close(&json);
        out->size = start;
        embed(out, entry->id.text, &text);
        if (out->size - start <= room)
            break;
    }
    fm_buf_free(&text);
}

/* Every space is sure of half an equal share of the file. The most urgent draw first on the rest.
 */
static void put_blocks(fm_buf *out, const fm_html_run *runs, size_t count, size_t end)
{
    blocks all = {0};
    for (size_t i = 0; i < count; i++)
        out->failed |= list_blocks(&all, runs[i], i) < 0;
    FM_SORT(&all, by_urgency);
    size_t least = end > out->size && all.count ? (end - out->size) / 2 / all.count : 0;
    for (size_t i = 0; i < all.count; i++) {
        size_t left = all.count - i, promised = out->size + least * left;
        size_t spare = end > promised ? end - promised : 0;
        put_block(out, &all.items[i], FM_MIN(least + spare / FM_MIN(left, FAVOURED), SPACE_BYTES));
    }
    FM_RELEASE(&all);
}

static void render(fm_buf *out, const fm_html_run *runs, size_t run_count, const fm_diff *diff)
{
    size_t end = out->size + FILE_BYTES;
    fm_buf text = {0};
    fm_json json;
    fm_json_open(&json, &text, false);
    fm_json_object(&json, NULL);
    fm_json_text(&json, "version", FM_VERSION);
    fm_json_array(&json, "runs");
    for (size_t i = 0; i < run_count; i++)
        put_run(&json, runs[i]);
    fm_json_array_end(&json);
    if (diff)
        fm_html_put_changes(&json, diff);
    fm_json_object_end(&json);
    fm_json_close(&json);

    fm_buf_text(out, (const char *)fm_html_page);
    embed(out, "report", &text);
    fm_buf_free(&text);
    put_blocks(out, runs, run_count, end);
}

void fm_render_html(fm_buf *out, fm_html_run run)
{
    render(out, &run, 1, NULL);
}

void fm_render_html_diff(fm_buf *out, fm_html_run before, fm_html_run after, const fm_diff *diff)
{
    render(out, (fm_html_run[]){before, after}, 2, diff);
}
