#include "formats/stormlog_run.h"

#include <inttypes.h>
#include <string.h>

#include "base/oom_message.h"
#include "base/text.h"
#include "formats/bundle_lines.h"
#include "model/phases.h"

enum {
    SORTED_ROWS = 16384, /* rows are put in order of time within a window of this many */
    DEVICE_LIMIT = 1024,
    ALERT_LIMIT = 500,
};

/* 31 years. Times stay far enough from INT64_MAX for analyses to add them. */
#define LONGEST (1000000000 * FM_SECOND)

typedef enum step_kind {
    READING,
    OUTAGE,
    REFUSAL,
    ENTER,
    EXIT,
} step_kind;

/* What the model needs of a row. */
typedef struct step {
    int64_t time, order;
    int64_t levels[FM_LEVELS];
    uint64_t scope;
    int64_t thread;
    uint32_t space, phase;
    step_kind kind;
} step;

typedef struct device {
    int64_t id;
    bool charged; /* `used` is the driver's: Stormlog's only repeats the allocator's figure */
    bool shared;  /* `free` is the driver's too, and so tells of other programs */
} device;

/* An alert, which Stormlog repeats at every tick for as long as its condition lasts. */
typedef struct alert {
    fm_event event; /* the first; its time is Unix time */
    int64_t latest;
} alert;

struct fm_stormlog_run {
    fm_session *session;
    FM_VEC(step) steps;     /* not yet in the session */
    FM_VEC(device) devices; /* by space */
    fm_map open;            /* spans, by scope */
    FM_VEC(alert) alerts;
    fm_map last_alert; /* by space and wording */
    fm_buf scratch;
    int64_t rows, latest, late, outages;
    bool disordered, too_many_alerts;
};

int fm_stormlog_run_create(fm_stormlog_run **out, fm_session *session,
                           const fm_telemetry_event *first)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return fm_fail_memory();
    (*out)->session = session;
    fm_process process = fm_process_blank();
    process.pid = session->pid = (int)first->pid;
    session->first_rank = (int)first->rank;
    if (first->world_size > 1 || first->rank > 0) {
        process.rank = (int)first->rank;
        session->world_size = (int)FM_MIN(FM_MAX(first->world_size, first->rank + 1), INT32_MAX);
    }
    session->process_count = session->most_processes = 1;
    if (first->sampling_interval_ms > 0 && first->sampling_interval_ms < INT32_MAX)
        session->interval = first->sampling_interval_ms * FM_MILLISECOND;
    if (strcmp(first->host, "unknown") != 0)
        FM_TRY(fm_pool_keep(&session->host, &session->pool, first->host));
    FM_TRY(fm_pool_keep(&session->job_id, &session->pool, first->job_id));
    return FM_PUSH(&session->processes, process);
}

static int find_space(uint32_t *out, fm_stormlog_run *run, const fm_telemetry_row *row)
{
    int64_t id = row->event.device_id;
    for (*out = 0; *out < run->devices.count; ++*out)
        if (run->devices.items[*out].id == id)
            return 0;
    if (*out == DEVICE_LIMIT)
        return fm_fail(FM_EINPUT, "a session is over the limit of %d devices", DEVICE_LIMIT);
    /* JAX numbers a CPU as it does any other device. */
    bool host = id == -1 || (fm_json_is(fm_json_member(row->metadata, "backend"), "cpu") &&
                             fm_text_ends(row->event.collector, "jax.memory_tracker"));
    char name[32];
    snprintf(name, sizeof name, host ? "host" : id < 0 ? "device" : "gpu%" PRId64, id);
    FM_TRY(fm_session_space(out, run->session, host ? FM_SPACE_HOST : FM_SPACE_GPU, name));
    if (fm_text_ends(row->event.collector, "mps_tracker"))
        run->session->spaces.items[*out].flags |= FM_SPACE_UNIFIED;
    return *out < run->devices.count ? 0 : FM_PUSH(&run->devices, (device){.id = id});
}

static int read_phase(step *out, fm_stormlog_run *run, const fm_json_value *scope)
{
    const fm_json_value *path = fm_json_member(scope, "path");
    const fm_json_value *id = fm_json_member(scope, "scope_id");
    out->thread = fm_json_count(scope, "thread_id");
    out->phase = FM_NONE;
    if (!fm_json_has(path, FM_JSON_ARRAY))
        return 0;
    FM_JSON_EACH(part, path)
    {
        const char *name = fm_json_string(&run->scratch, part);
        if (name)
            FM_TRY(fm_session_phase(&out->phase, run->session, out->phase, name));
    }
    out->scope = id ? fm_map_hash(id->text, id->size, 0) : fm_map_pair(out->phase, out->thread);
    return 0;
}

static int read_alert(fm_stormlog_run *run, uint32_t space, const fm_telemetry_event *row)
{
    const char *text = row->context && *row->context ? row->context : row->event_type;
    bool critical = strcmp(row->event_type, "critical") == 0;
    uint64_t key = fm_map_hash(text, strcspn(text, "0123456789"), 2 * (uint64_t)space + critical);
    uint32_t index = fm_map_get(&run->last_alert, key);
    int64_t pause = FM_MAX(3 * run->session->interval, FM_SECOND);
    if (index != FM_NONE && llabs(row->timestamp_ns - run->alerts.items[index].latest) <= pause) {
        run->alerts.items[index].latest = row->timestamp_ns;
        run->alerts.items[index].event.count++;
        return 0;
    }
    run->too_many_alerts |= run->alerts.count == ALERT_LIMIT;
    if (run->too_many_alerts)
        return 0;
    alert added = {fm_event_blank(FM_EVENT_ALERT), row->timestamp_ns};
    added.event.flags = critical ? FM_EVENT_CRITICAL : 0;
    added.event.space = space;
    added.event.process = 0;
    added.event.time = row->timestamp_ns;
    char printable[160];
    fm_text_printable(printable, sizeof printable, text);
    FM_TRY(fm_pool_keep(&added.event.text, &run->session->pool, printable));
    FM_TRY(fm_map_put(&run->last_alert, key, (uint32_t)run->alerts.count));
    return FM_PUSH(&run->alerts, added);
}

static int classify(step *out, fm_stormlog_run *run, const fm_telemetry_row *row)
{
    const char *type = row->event.event_type;
    if (fm_text_starts(type, "phase_e")) {
        FM_TRY(read_phase(out, run, fm_json_member(row->metadata, "phase_scope")));
        if (out->phase != FM_NONE)
            out->kind = strcmp(type, "phase_enter") == 0 ? ENTER : EXIT;
    } else if (fm_telemetry_is_oom(row)) {
        out->kind = REFUSAL;
    } else if (strcmp(type, "warning") == 0 || strcmp(type, "critical") == 0) {
        return read_alert(run, out->space, &row->event);
    }
    return 0;
}

/* Before its first sample Stormlog writes zeros, and while it cannot read, its last figures. */
static void read_levels(step *out, fm_stormlog_run *run, const fm_telemetry_row *row)
{
    const fm_telemetry_event *event = &row->event;
    int64_t pool = FM_MAX(event->allocated, event->reserved);
    for (int level = 0; level < FM_LEVELS; level++)
        out->levels[level] = FM_UNKNOWN;
    if (strcmp(event->event_type, "sample") != 0 &&
        strcmp(event->event_type, "deallocation") != 0) {
        bool blind =
            fm_json_is(fm_json_member(row->metadata, "collector_health_status"), "unhealthy");
        if (blind && strcmp(event->event_type, "collector_degraded") == 0)
            out->kind = OUTAGE;
        if (FM_MAX(pool, event->used) <= 0 || (blind && out->kind != REFUSAL))
            return;
    }
    fm_space *space = &run->session->spaces.items[out->space];
    device *card = &run->devices.items[out->space];
    bool room = fm_known(event->free) && event->free <= event->total;
    out->levels[FM_ALLOCATED] = event->allocated;
    out->levels[FM_RESERVED] = event->reserved;
    out->levels[FM_USED] = event->used;
    out->levels[FM_EVERYONE] = room ? event->total - event->free : FM_UNKNOWN;
    card->shared |= room && out->levels[FM_EVERYONE] != event->used;
    card->charged |=
        fm_known(event->used) && event->used != pool && event->used != event->allocated;
    if (card->charged &&
        fm_json_is(fm_json_member(row->metadata, "device_used_scope"), "device_total"))
        space->flags |= FM_SPACE_WHOLE_DEVICE;
}

static int apply_levels(fm_session *session, const step *s, int64_t time)
{
    uint32_t share;
    FM_TRY(fm_session_share(&share, session, 0, s->space));
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        int64_t value = s->levels[level];
        if (!fm_known(value) && s->kind != OUTAGE)
            continue;
        FM_TRY(fm_space_sample(session, s->space, level, time, value, value));
        if (level != FM_EVERYONE)
            FM_TRY(fm_share_sample(session, share, level, time, value, value));
    }
    return 0;
}

static int add_refusal(fm_session *session, const step *s, int64_t time)
{
    fm_event event = fm_event_blank(FM_EVENT_REFUSAL);
    event.space = s->space;
    event.process = 0;
    event.time = time;
    memcpy(event.levels, s->levels, sizeof event.levels);
    FM_EACH (earlier, &session->events) {
        if (earlier->space == s->space) {
            event.count += earlier->count;
            *earlier = event;
            return 0;
        }
    }
    return FM_PUSH(&session->events, event);
}

static int apply(fm_stormlog_run *run, const step *s)
{
    fm_session *session = run->session;
    int64_t time = FM_MIN(FM_MAX(s->time - session->start_unix_ns, 0), LONGEST);
    run->late += s->time < session->start_unix_ns || time < session->duration - FM_SECOND;
    time = session->duration = FM_MAX(session->duration, time);
    const fm_space *space = &session->spaces.items[s->space];
    run->outages += s->kind == OUTAGE && fm_known(space->levels[fm_space_main_level(space)].peak);
    FM_TRY(apply_levels(session, s, time));
    if (s->kind == REFUSAL)
        return add_refusal(session, s, time);
    if (s->kind == ENTER) {
        session->phases.items[s->phase].count++;
        FM_TRY(fm_map_put(&run->open, s->scope, (uint32_t)session->spans.count));
        return FM_PUSH(
            &session->spans,
            (fm_span){.phase = s->phase, .thread = s->thread, .start = time, .end = FM_UNKNOWN});
    }
    uint32_t span = s->kind == EXIT ? fm_map_get(&run->open, s->scope) : FM_NONE;
    if (span != FM_NONE) {
        session->spans.items[span].end = time;
        fm_map_remove(&run->open, s->scope);
    }
    return 0;
}

static int compare_steps(const void *a, const void *b)
{
    const step *first = a, *second = b;
    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return (first->order > second->order) - (first->order < second->order);
}

/* Applies all but the latest `kept` steps. */
static int release(fm_stormlog_run *run, size_t kept)
{
    if (run->steps.count <= kept)
        return 0;
    if (run->disordered)
        FM_SORT(&run->steps, compare_steps);
    run->disordered = false;
    step *steps = run->steps.items;
    if (!fm_known(run->session->start_unix_ns))
        run->session->start_unix_ns = steps[0].time;
    size_t count = run->steps.count - kept;
    for (size_t i = 0; i < count; i++)
        FM_TRY(apply(run, &steps[i]));
    memmove(steps, steps + count, kept * sizeof *steps);
    run->steps.count = kept;
    return 0;
}

int fm_stormlog_run_add(fm_stormlog_run *run, const fm_telemetry_row *row)
{
    step s = {.time = row->event.timestamp_ns, .order = run->rows++};
    FM_TRY(find_space(&s.space, run, row));
    FM_TRY(classify(&s, run, row));
    read_levels(&s, run, row);
    if (row->event.total > 0)
        run->session->spaces.items[s.space].limit = row->event.total;
    run->disordered |= s.time < run->latest;
    run->latest = FM_MAX(run->latest, s.time);
    FM_TRY(FM_PUSH(&run->steps, s));
    return run->steps.count < SORTED_ROWS ? 0 : release(run, SORTED_ROWS / 2);
}

static int judge_space(fm_session *session, uint32_t index, const device *card)
{
    fm_space *space = &session->spaces.items[index];
    if (!card->shared) {
        fm_series_free(&space->levels[FM_EVERYONE].series);
        space->levels[FM_EVERYONE] = fm_space_blank().levels[FM_EVERYONE];
        FM_EACH (event, &session->events)
            if (event->space == index)
                event->levels[FM_EVERYONE] = FM_UNKNOWN;
    }
    if (!fm_known(space->levels[fm_space_main_level(space)].peak))
        return fm_session_note(session, true, "The file has no reading of memory on %s.",
                               space->name);
    if (space->kind != FM_SPACE_GPU || card->charged || card->shared ||
        !fm_known(space->levels[FM_USED].peak))
        return 0;
    space->flags |= FM_SPACE_USED_INFERRED;
    return fm_session_note(session, false,
                           "The file's \"used\" only repeats the allocator's figure, so memory "
                           "outside the allocator is not shown.");
}

/* What a bundle says besides its events. */
static int add_bundle(fm_session *session, const fm_telemetry_entry *entry)
{
    FM_TRY(fm_pool_keep(&session->command, &session->pool, entry->command));
    if (!session->spaces.count)
        return 0;
    fm_level level = entry->peak_is_used ? FM_USED : FM_ALLOCATED;
    fm_gauge_raise(&session->spaces.items[0].levels[level], 0, entry->peak);
    if (entry->oom_count > 0 && !session->events.count) {
        fm_event event = fm_event_blank(FM_EVENT_REFUSAL);
        event.space = event.process = 0;
        event.count = entry->oom_count;
        event.time = session->duration;
        FM_TRY(FM_PUSH(&session->events, event));
    }
    fm_oom_message message;
    if (!entry->oom_message || !session->events.count ||
        !fm_oom_message_parse(&message, entry->oom_message))
        return 0;
    fm_event *event = &session->events.items[session->events.count - 1];
    event->bytes = message.tried;
    event->free = message.free;
    event->cap = message.limit;
    return 0;
}

/* They go before the refusals, since a view that is short of room keeps the last events. */
static int add_alerts(fm_stormlog_run *run)
{
    fm_session *session = run->session;
    size_t refusals = session->events.count, count = run->alerts.count;
    if (!count)
        return 0;
    FM_TRY(FM_RESERVE(&session->events, refusals + count));
    fm_event *events = session->events.items;
    memmove(events + count, events, refusals * sizeof *events);
    session->events.count += count;
    for (size_t i = 0; i < count; i++) {
        events[i] = run->alerts.items[i].event;
        events[i].time =
            FM_MIN(FM_MAX(events[i].time - session->start_unix_ns, 0), session->duration);
    }
    if (!run->too_many_alerts)
        return 0;
    return fm_session_note(session, false, "Only the file's first %d alerts are shown.",
                           ALERT_LIMIT);
}

int fm_stormlog_run_finish(fm_stormlog_run *run, const fm_telemetry_entry *entry)
{
    fm_session *session = run->session;
    FM_TRY(release(run, 0));
    session->status = entry->summary.status;
    FM_TRY(fm_pool_keep(&session->id, &session->pool, entry->summary.session_id));
    session->processes.items[0].start = 0;
    if (session->status == FM_COMPLETED)
        session->processes.items[0].end = session->duration;
    if (!run->rows) {
        session->start_unix_ns = entry->summary.started_at_ns;
        FM_TRY(fm_session_note(session, true, "No reading of this session was kept."));
    }
    FM_TRY(add_bundle(session, entry));
    if (entry->oom_directory)
        FM_TRY(fm_bundle_lines_add(session, entry->oom_directory));
    FM_TRY(add_alerts(run));
    for (uint32_t space = 0; space < run->devices.count; space++)
        FM_TRY(judge_space(session, space, &run->devices.items[space]));
    if (run->outages)
        FM_TRY(fm_session_note(session, true,
                               "The tracker could not read the device for a while, so the timeline "
                               "has %s.",
                               run->outages > 1 ? "gaps" : "a gap"));
    if (run->late)
        FM_TRY(fm_session_note(session, true,
                               "%" PRId64 " events are far out of order. Peaks are right, but the "
                               "timeline is not: sort the file by timestamp_ns.",
                               run->late));
    return 0;
}

void fm_stormlog_run_free(fm_stormlog_run *run)
{
    if (!run)
        return;
    FM_RELEASE(&run->steps);
    FM_RELEASE(&run->devices);
    FM_RELEASE(&run->alerts);
    fm_map_free(&run->last_alert);
    fm_map_free(&run->open);
    fm_buf_free(&run->scratch);
    free(run);
}
