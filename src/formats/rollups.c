#include "formats/rollups.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

typedef struct peak {
    bool known;
    int64_t value, time, rank, device;
} peak;

typedef enum alert {
    CRITICAL,
    ERROR,
    WARNING,
    ALERTS,
} alert;

static const char *const alert_names[ALERTS] = {"critical", "error", "warning"};

/* The rows of a session, or of one of its ranks or windows. A zeroed one is empty. */
typedef struct tally {
    int64_t key; /* the rank, or the window's index */
    int64_t events, samples, first, last;
    peak peaks[3]; /* allocated, reserved, used */
    int64_t alerts[ALERTS], degraded, recovered, ooms, bundles;

    int64_t ranks; /* of a window */

    /* Of a rank. The gap is used minus reserved, over samples. */
    int64_t local_rank, world_size;
    peak first_gap, last_gap, peak_gap;
    bool failing;
    int64_t failing_since, failing_ns;
} tally;

typedef FM_VEC(tally) tallies;

typedef struct fm_session_rollup {
    tally all;
    tallies ranks, windows;
    fm_map rank_index, window_index, pairs;
    int64_t origin; /* where window 0 starts */
    const char *health;
} rollup;

static void raise_peak(peak *best, int64_t value, const fm_telemetry_event *event)
{
    if (!best->known || value > best->value ||
        (value == best->value && event->timestamp_ns < best->time))
        *best = (peak){true, value, event->timestamp_ns, event->rank, event->device_id};
}

static bool is(const fm_telemetry_row *row, const char *type)
{
    return strcmp(row->event.event_type, type) == 0;
}

/* What one row adds. */
static tally tally_of(const fm_telemetry_row *row)
{
    tally one = {.samples = is(row, "sample"),
                 .degraded = is(row, "collector_degraded"),
                 .recovered = is(row, "collector_recovered"),
                 .ooms = fm_telemetry_is_oom(row)};
    for (alert kind = 0; kind < ALERTS; kind++)
        one.alerts[kind] = is(row, alert_names[kind]);
    one.bundles =
        one.ooms && fm_json_has(fm_json_member(row->metadata, "oom_dump_path"), FM_JSON_STRING);
    return one;
}

static void count(tally *into, const tally *one, const fm_telemetry_event *event)
{
    into->first = into->events++ ? FM_MIN(into->first, event->timestamp_ns) : event->timestamp_ns;
    into->last = FM_MAX(into->last, event->timestamp_ns);
    into->samples += one->samples;
    into->degraded += one->degraded;
    into->recovered += one->recovered;
    into->ooms += one->ooms;
    into->bundles += one->bundles;
    for (alert kind = 0; kind < ALERTS; kind++)
        into->alerts[kind] += one->alerts[kind];
    int64_t values[] = {event->allocated, event->reserved, event->used};
    for (size_t i = 0; i < FM_COUNT(values); i++)
        if (fm_known(values[i]))
            raise_peak(&into->peaks[i], values[i], event);
}

static void follow_rank(tally *rank, const tally *one, const fm_telemetry_event *event)
{
    int64_t time = event->timestamp_ns;
    rank->local_rank = FM_MAX(event->local_rank, 0);
    rank->world_size = FM_MAX(event->world_size, 1);
    if (one->degraded && !rank->failing)
        rank->failing_since = time;
    if (one->recovered && rank->failing)
        rank->failing_ns = fm_add_known(rank->failing_ns, time - rank->failing_since);
    rank->failing = one->degraded || (rank->failing && !one->recovered);
    if (!one->samples || !fm_known(event->used) || !fm_known(event->reserved))
        return;
    peak gap = {.known = true, .value = event->used - event->reserved, .time = time};
    if (!rank->first_gap.known || time < rank->first_gap.time)
        rank->first_gap = gap;
    if (time >= rank->last_gap.time)
        rank->last_gap = gap;
    raise_peak(&rank->peak_gap, gap.value, event);
}

static int find(tally **out, tallies *all, fm_map *index, int64_t key)
{
    uint32_t place = fm_map_get(index, (uint64_t)key);
    if (place == FM_NONE) {
        place = (uint32_t)all->count;
        FM_TRY(FM_PUSH(all, (tally){.key = key}));
        FM_TRY(fm_map_put(index, (uint64_t)key, place));
    }
    *out = &all->items[place];
    return 0;
}

static int session_at(rollup **out, fm_rollups *rollups, size_t entry)
{
    FM_TRY(FM_EXTEND(&rollups->sessions, entry + 1));
    rollup **slot = &rollups->sessions.items[entry];
    if (!*slot && (*slot = calloc(1, sizeof **slot)))
        (*slot)->origin = rollups->catalog.entries.items[entry].summary.started_at_ns;
    *out = *slot;
    return *out ? 0 : fm_fail_memory();
}

int fm_rollups_add(void *context, const fm_telemetry_row *row)
{
    static const char *const states[] = {"healthy", "degraded", "unhealthy"};
    fm_rollups *rollups = context;
    const fm_telemetry_event *event = &row->event;
    rollup *session;
    tally one = tally_of(row), *rank, *window;
    FM_TRY(session_at(&session, rollups, row->entry));
    int64_t index = FM_MAX(event->timestamp_ns - session->origin, 0) / rollups->window_ns;
    FM_TRY(find(&rank, &session->ranks, &session->rank_index, event->rank));
    FM_TRY(find(&window, &session->windows, &session->window_index, index));
    count(&session->all, &one, event);
    count(rank, &one, event);
    count(window, &one, event);
    follow_rank(rank, &one, event);
    if (one.degraded || one.recovered) {
        const fm_json_value *status = fm_json_member(row->metadata, "collector_health_status");
        session->health = states[fm_json_is(status, states[2]) ? 2 : one.degraded];
    }
    uint64_t pair = fm_map_pair((uint32_t)(window - session->windows.items), (uint32_t)event->rank);
    if (fm_map_get(&session->pairs, pair) != FM_NONE)
        return 0;
    window->ranks++;
    return fm_map_put(&session->pairs, pair, 0);
}

static void put(fm_json *json, const char *key, bool known, int64_t value)
{
    if (known)
        fm_json_integer(json, key, value);
    else
        fm_json_text(json, key, NULL);
}

static void write_counts(fm_json *json, const tally *t, bool times)
{
    static const char *const names[] = {"allocator_allocated_bytes", "allocator_reserved_bytes",
                                        "device_used_bytes"};
    fm_json_object(json, "counters");
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        const peak *p = &t->peaks[i];
        fm_json_object(json, names[i]);
        put(json, "device_id", p->known, p->device);
        put(json, "rank", p->known, p->rank);
        put(json, "timestamp_ns", p->known, p->time);
        put(json, "value", p->known, p->value);
        fm_json_object_end(json);
    }
    fm_json_object_end(json);
    fm_json_known(json, "event_count", t->events);
    fm_json_known(json, "sample_count", t->samples);
    if (times) {
        put(json, "first_timestamp_ns", t->events, t->first);
        put(json, "last_timestamp_ns", t->events, t->last);
    }
}

static int64_t alert_count(const tally *t)
{
    return t->alerts[CRITICAL] + t->alerts[ERROR] + t->alerts[WARNING];
}

static void write_alerts(fm_json *json, const tally *t)
{
    fm_json_object(json, "alerts");
    fm_json_object(json, "event_type_counts");
    for (alert kind = 0; kind < ALERTS; kind++)
        if (t->alerts[kind])
            fm_json_known(json, alert_names[kind], t->alerts[kind]);
    fm_json_object_end(json);
    fm_json_object(json, "severity_counts");
    if (t->alerts[CRITICAL] || t->alerts[ERROR])
        fm_json_known(json, "critical", t->alerts[CRITICAL] + t->alerts[ERROR]);
    if (t->alerts[WARNING])
        fm_json_known(json, "warning", t->alerts[WARNING]);
    fm_json_object_end(json);
    fm_json_known(json, "total_count", alert_count(t));
    fm_json_object_end(json);
}

static void write_trouble(fm_json *json, const rollup *session)
{
    const tally *all = &session->all;
    int64_t failing_ns = 0;
    FM_EACH (rank, &session->ranks)
        failing_ns = fm_add_known(fm_add_known(failing_ns, rank->failing_ns),
                                  rank->failing ? rank->last - rank->failing_since : 0);
    write_alerts(json, all);
    fm_json_object(json, "collector_health");
    fm_json_known(json, "degraded_count", all->degraded);
    fm_json_known(json, "degraded_time_ns", failing_ns);
    fm_json_text(json, "last_status", session->health);
    fm_json_known(json, "recovered_count", all->recovered);
    fm_json_known(json, "transition_count", all->degraded + all->recovered);
    fm_json_object_end(json);
    fm_json_object(json, "oom");
    fm_json_known(json, "bundle_path_count", all->bundles);
    fm_json_known(json, "event_count", all->ooms);
    fm_json_known(json, "marker_count", all->ooms);
    fm_json_object_end(json);
}

static void write_rank(fm_json *json, const tally *rank)
{
    bool known = rank->first_gap.known;
    int64_t delta = rank->last_gap.value - rank->first_gap.value;
    int64_t elapsed = rank->last_gap.time - rank->first_gap.time;
    fm_json_object(json, NULL);
    fm_json_known(json, "rank", rank->key);
    fm_json_known(json, "local_rank", rank->local_rank);
    fm_json_known(json, "world_size", rank->world_size);
    write_counts(json, rank, true);
    put(json, "hidden_gap_first_bytes", known, rank->first_gap.value);
    put(json, "hidden_gap_latest_bytes", known, rank->last_gap.value);
    put(json, "hidden_gap_peak_bytes", known, rank->peak_gap.value);
    put(json, "hidden_gap_delta_bytes", known, delta);
    fm_json_real(json, "hidden_gap_drift_bytes_per_second",
                 elapsed > 0 ? round((double)delta / (double)elapsed * 1e15) / 1e6 : NAN);
    fm_json_object_end(json);
}

static void write_window(fm_json *json, const tally *window, int64_t origin, int64_t length)
{
    int64_t start = origin + window->key * length;
    fm_json_object(json, NULL);
    fm_json_known(json, "index", window->key);
    fm_json_known(json, "start_ns", start);
    fm_json_known(json, "end_ns", start + FM_MIN(length, INT64_MAX - start));
    write_counts(json, window, false);
    fm_json_known(json, "rank_count", window->ranks);
    fm_json_known(json, "alert_count", alert_count(window));
    fm_json_known(json, "collector_transition_count", window->degraded + window->recovered);
    fm_json_known(json, "oom_count", window->ooms);
    fm_json_object_end(json);
}

static int compare_tallies(const void *a, const void *b)
{
    int64_t first = ((const tally *)a)->key, second = ((const tally *)b)->key;
    return (first > second) - (first < second);
}

static void write_session(fm_json *json, rollup *session, const fm_telemetry_entry *entry,
                          int64_t window_ns)
{
    FM_SORT(&session->ranks, compare_tallies);
    FM_SORT(&session->windows, compare_tallies);
    fm_json_object(json, NULL);
    fm_telemetry_session_write(json, "session", &entry->summary);
    write_counts(json, &session->all, true);
    write_trouble(json, session);
    fm_json_known(json, "source_count", (int64_t)entry->sources.count);
    fm_json_array(json, "sources_loaded");
    FM_EACH (source, &entry->sources)
        fm_json_text(json, NULL, *source);
    fm_json_array_end(json);
    fm_json_array(json, "warnings");
    fm_json_array_end(json);
    fm_json_array(json, "ranks");
    FM_EACH (rank, &session->ranks)
        write_rank(json, rank);
    fm_json_array_end(json);
    fm_json_array(json, "windows");
    FM_EACH (window, &session->windows)
        write_window(json, window, session->origin, window_ns);
    fm_json_array_end(json);
    fm_json_object_end(json);
}

static void write_coverage(fm_json *json, const fm_rollups *rollups,
                           const fm_sink_manifest *manifest)
{
    int64_t events = 0, bytes = 0;
    fm_json_object(json, "coverage");
    fm_json_array(json, "retained_segment_filenames");
    FM_EACH (segment, &manifest->segments) {
        fm_json_text(json, NULL, segment->filename);
        events = fm_add_known(events, segment->event_count);
        bytes = fm_add_known(bytes, segment->size_bytes);
    }
    fm_json_array_end(json);
    fm_json_known(json, "retained_segment_count", (int64_t)manifest->segments.count);
    fm_json_known(json, "retained_event_count", events);
    fm_json_known(json, "retained_bytes", bytes);
    fm_json_known(json, "pruned_segment_count", rollups->pruned_count);
    fm_json_known(json, "pruned_bytes", rollups->pruned_bytes);
    fm_json_object_end(json);
}

static int write_all(fm_buf *out, fm_rollups *rollups, const fm_sink_manifest *manifest)
{
    static const fm_sink_manifest none = {.schema_version = FM_UNKNOWN};
    fm_json json;
    fm_json_open(&json, out, true);
    fm_json_object(&json, NULL);
    fm_json_known(&json, "schema_version", 1);
    fm_json_text(&json, "format", "stormlog.telemetry_rollups");
    fm_json_known(&json, "generated_at_ns", fm_clock_wall());
    fm_json_text(&json, "source_manifest", manifest ? FM_SINK_MANIFEST : NULL);
    manifest = manifest ? manifest : &none;
    fm_json_known(&json, "source_manifest_schema_version", manifest->schema_version);
    fm_json_known(&json, "window_duration_ns", rollups->window_ns);
    write_coverage(&json, rollups, manifest);
    fm_json_array(&json, "sessions");
    for (size_t i = 0; i < rollups->catalog.entries.count; i++) {
        rollup *session;
        if (session_at(&session, rollups, i) < 0)
            out->failed = true;
        else
            write_session(&json, session, &rollups->catalog.entries.items[i], rollups->window_ns);
    }
    fm_json_array_end(&json);
    fm_json_object_end(&json);
    return fm_json_close(&json);
}

int fm_rollups_json(fm_buf *out, fm_rollups *rollups, const fm_sink_manifest *manifest)
{
    fm_buf text = {0};
    fm_json_document document = {0};
    int rc = write_all(&text, rollups, manifest);
    if (rc == 0 && fm_json_parse(&document, text.data, text.size, FM_JSON_PLAIN) == 0) {
        fm_json_render_sorted(out, document.values.items);
        fm_buf_text(out, "\n");
    } else if (rc == 0) {
        /* Past the parser's limits, keys out of order are better than no file. */
        fm_buf_add(out, text.data, text.size);
    }
    fm_json_document_free(&document);
    fm_buf_free(&text);
    return rc < 0 ? rc : fm_buf_status(out);
}

void fm_rollups_free(fm_rollups *rollups)
{
    FM_EACH (slot, &rollups->sessions) {
        rollup *session = *slot;
        if (!session)
            continue;
        FM_RELEASE(&session->ranks);
        FM_RELEASE(&session->windows);
        fm_map_free(&session->rank_index);
        fm_map_free(&session->window_index);
        fm_map_free(&session->pairs);
        free(session);
    }
    FM_RELEASE(&rollups->sessions);
    fm_telemetry_catalog_free(&rollups->catalog);
}
