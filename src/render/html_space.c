/* One space for the HTML report: its levels, events, processes and holders. */
#include <math.h>

#include "analyze/roles.h"
#include "model/chart.h"
#include "render/html_data.h"
#include "render/makeup.h"
#include "render/text_space.h"

enum {
    PROCESS_COLUMNS = 64
};

void fm_html_put_frame(fm_json *json, const fm_session *session, const fm_frame *frame)
{
    fm_buf place = {0};
    fm_shorten_place(&place, session, frame);
    json->out->failed |= place.failed;
    fm_json_text(json, "place", fm_buf_string(&place));
    fm_buf_free(&place);
    fm_json_text(json, "file", frame->file);
    fm_json_known(json, "line", frame->line);
    if (frame->function)
        fm_json_text(json, "function", frame->function);
    if (frame->source)
        fm_json_text(json, "source", frame->source);
}

void fm_html_put_sketch(fm_json *json, const char *key, const fm_series *series, int64_t from,
                        int64_t to, size_t columns, int64_t top)
{
    fm_point points[FM_HTML_COLUMNS];
    char text[FM_HTML_COLUMNS + 1] = "";
    fm_series_resample(points, columns, series, from, FM_MAX(to, from));
    for (size_t i = 0; i < columns; i++) {
        double part = (double)FM_MIN(points[i].high, top) / (double)FM_MAX(top, 1);
        text[i] = (char)(fm_known(points[i].high) ? '~' - (int)((1 - part) * ('~' - '?')) : ' ');
    }
    fm_json_text(json, key, text);
}

/* Three numbers for each point: the time since the one before, its last value and its highest. The
 * highest is 0 where it is the last. */
static void put_level(fm_json *json, const fm_gauge *gauge, size_t most)
{
    fm_series thinned = {0};
    FM_EACH (point, &gauge->series.points)
        json->out->failed |= fm_series_add_point(&thinned, most, *point) < 0;
    fm_json_object(json, NULL);
    fm_json_known(json, "peak", gauge->peak);
    fm_json_known(json, "peakTime", gauge->peak_time);
    fm_json_known(json, "step", FM_MAX(thinned.step, gauge->series.step));
    fm_json_array(json, "points");
    int64_t before = 0;
    FM_EACH (point, &thinned.points) {
        int64_t time = FM_MAX(point->time, before);
        fm_json_known(json, NULL, time - before);
        fm_json_known(json, NULL, point->last);
        fm_json_known(json, NULL, point->high == point->last ? 0 : point->high);
        before = time;
    }
    fm_json_array_end(json);
    fm_json_object_end(json);
    fm_series_free(&thinned);
}

static void put_owner(fm_json *json, const fm_session *session, uint32_t process, uint32_t stack)
{
    const fm_frame *frame = fm_stacks_user_frame(&session->stacks, stack);
    if (frame)
        fm_html_put_frame(json, session, frame);
    if (process == FM_NONE)
        return;
    fm_json_known(json, "pid", session->processes.items[process].pid);
    fm_json_known(json, "rank", session->processes.items[process].rank);
}

static const char *event_name(const fm_event *event)
{
    switch (event->kind) {
    case FM_EVENT_REFUSAL:
        return "refusal";
    case FM_EVENT_OOM_KILL:
        return "kill";
    case FM_EVENT_VANISHED:
        return "vanished";
    case FM_EVENT_ALERT:
        return event->flags & FM_EVENT_CRITICAL ? "critical" : "warning";
    default:
        return NULL;
    }
}

/* The last ones, which are those that ended the job if any did. */
static void put_events(fm_json *json, const fm_session *session, uint32_t space, size_t most)
{
    size_t count = 0;
    fm_json_array(json, "events");
    for (size_t i = session->events.count; i-- > 0;) {
        const fm_event *event = &session->events.items[i];
        if (event->space != space || !event_name(event) || !fm_known(event->time) ||
            count++ >= most)
            continue;
        fm_json_object(json, NULL);
        fm_json_text(json, "kind", event_name(event));
        fm_json_known(json, "time", event->time);
        bool of_a_line = event->flags & FM_EVENT_SIGKILL; /* and not of where and how it ended */
        fm_json_known(json, "bytes", of_a_line ? FM_UNKNOWN : event->bytes);
        fm_json_known(json, "count", event->count);
        fm_json_text(json, "text", event->text);
        fm_json_flag(json, "inferred", event->flags & FM_EVENT_INFERRED);
        put_owner(json, session, event->process, of_a_line ? FM_NONE : event->stack);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_json_known(json, "eventCount", (int64_t)count);
}

static int by_peak(const void *left, const void *right)
{
    const fm_share *a = *(const fm_share *const *)left, *b = *(const fm_share *const *)right;
    int64_t first = fm_html_main_gauge(a->levels)->peak;
    int64_t second = fm_html_main_gauge(b->levels)->peak;
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

static void put_process(fm_json *json, const fm_session *session, const fm_share *share,
                        int64_t top)
{
    const fm_process *process = &session->processes.items[share->process];
    fm_json_object(json, NULL);
    put_owner(json, session, share->process, FM_NONE);
    fm_json_known(json, "parent", process->parent_pid);
    fm_json_flag(json, "forked", process->forked);
    fm_json_text(json, "command", process->command);
    fm_json_known(json, "start", process->start);
    fm_json_known(json, "end", process->end);
    fm_json_array(json, "peaks");
    for (fm_level level = 0; level <= FM_USED; level++)
        fm_json_known(json, NULL, share->levels[level].peak);
    fm_json_array_end(json);
    fm_html_put_sketch(json, "sketch", &fm_html_main_gauge(share->levels)->series, 0,
                       session->duration, PROCESS_COLUMNS, top);
    fm_json_object_end(json);
}

static void put_processes(fm_json *json, const fm_session *session, uint32_t space, size_t most)
{
    FM_VEC(const fm_share *) shares = {0};
    FM_EACH (share, &session->shares)
        if (share->space == space && share->process != FM_NONE)
            json->out->failed |= FM_PUSH(&shares, share) < 0;
    FM_SORT(&shares, by_peak);
    fm_json_known(json, "processCount", (int64_t)shares.count);
    fm_json_array(json, "processes");
    for (size_t i = 0; i < FM_MIN(shares.count, most); i++)
        put_process(json, session, shares.items[i],
                    fm_html_main_gauge(shares.items[0]->levels)->peak);
    fm_json_array_end(json);
    FM_RELEASE(&shares);
}

/* The latest census of each name, which has an entry for each main stack of what it keeps. */
static void put_holders(fm_json *json, const fm_session *session, uint32_t space, size_t most)
{
    fm_map seen = {0};
    fm_json_array(json, "holders");
    for (size_t i = session->holders.count; i-- > 0;) {
        const fm_holder *holder = &session->holders.items[i];
        uint64_t key =
            fm_map_hash((const void *)&holder->name, sizeof holder->name, holder->process);
        uint32_t latest = fm_map_get(&seen, key);
        if (holder->space != space ||
            (latest == FM_NONE ? seen.count >= most
                               : session->holders.items[latest].time != holder->time))
            continue;
        json->out->failed |= fm_map_put(&seen, key, (uint32_t)i) < 0;
        fm_json_object(json, NULL);
        fm_json_text(json, "name", holder->name);
        fm_json_text(json, "description", holder->description);
        fm_json_known(json, "bytes", holder->bytes);
        fm_json_flag(json, "estimated", holder->flags & FM_HOLDER_ESTIMATED);
        fm_json_known(json, "time", holder->time);
        put_owner(json, session, holder->process, holder->stack);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_map_free(&seen);
}

/* For each moment, the percentage that each role has, where the stacks tell. */
static void put_roles(fm_json *json, const fm_session *session, uint32_t space, bool wanted)
{
    fm_json_array(json, "roles");
    for (fm_moment moment = 0; wanted && moment < FM_MOMENTS; moment++) {
        fm_roles roles;
        bool known = fm_roles_at(&roles, session, space, moment);
        fm_json_object(json, NULL);
        for (fm_role role = 0; known && role < FM_ROLE_OTHER; role++)
            fm_json_known(json, fm_role_name(role),
                          llround(100 * (double)roles.bytes[role] / (double)roles.total));
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static void put_makeup(fm_json *json, const fm_session *session, uint32_t space)
{
    fm_makeup makeup = fm_makeup_of(session, space);
    if (!makeup.whole)
        return;
    fm_json_object(json, "makeup");
    fm_json_known(json, "refused", makeup.event->bytes);
    fm_json_array(json, "parts");
    for (const fm_part *part = makeup.parts; part < makeup.parts + makeup.count; part++) {
        fm_json_object(json, NULL);
        fm_json_text(json, "kind", part->kind);
        fm_json_known(json, "bytes", part->bytes);
        fm_json_flag(json, "guessed", part->guessed);
        fm_json_text(json, "meaning", part->meaning);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_json_object_end(json);
}

void fm_html_put_space(fm_json *json, const fm_session *session, uint32_t space,
                       const fm_html_detail *detail)
{
    const fm_space *entry = &session->spaces.items[space];
    fm_buf summary = {0};
    fm_describe_peak(&summary, session, entry);
    json->out->failed |= summary.failed;
    fm_json_text(json, "summary", fm_buf_string(&summary));
    fm_buf_free(&summary);
    fm_json_flag(json, "brief", !detail->stacks);
    fm_json_text(json, "product", entry->product);
    fm_json_flag(json, "wholeDevice", entry->flags & FM_SPACE_WHOLE_DEVICE);
    fm_json_flag(json, "usedInferred", entry->flags & FM_SPACE_USED_INFERRED);

    fm_json_array(json, "levels");
    for (fm_level level = 0; level < FM_LEVELS; level++)
        put_level(json, &entry->levels[level], detail->points);
    fm_json_array_end(json);
    fm_json_array(json, "moments");
    for (fm_moment moment = 0; moment < FM_MOMENTS; moment++)
        fm_json_known(json, NULL, fm_moment_time(session, space, moment));
    fm_json_array_end(json);

    put_makeup(json, session, space);
    put_roles(json, session, space, detail->stacks > 0);
    put_events(json, session, space, detail->events);
    put_processes(json, session, space, detail->processes);
    put_holders(json, session, space, detail->rows);
    fm_html_put_phases(json, session, space, detail);
    fm_html_put_sites(json, session, space, detail);
}
