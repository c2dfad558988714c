#include "track/wording.h"

#include <inttypes.h>
#include <string.h>

#include "formats/json_writer.h"

/* Stormlog's way: "1.00 GB" for a GiB. */
static void add_size(fm_buf *out, const char *before, double bytes)
{
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < FM_COUNT(units); unit++)
        bytes /= 1024;
    /* By whole numbers: the job may have set a locale with a decimal comma. */
    int64_t hundredths = (int64_t)(bytes * 100 + 0.5);
    if (hundredths)
        fm_buf_printf(out, "%s%" PRId64 ".%02" PRId64 " %s", before, hundredths / 100,
                      hundredths % 100, units[unit]);
    else
        fm_buf_printf(out, "%s0 B", before);
}

static void add_percent(fm_buf *out, const char *before, double percent)
{
    int64_t tenths = (int64_t)(FM_MIN(percent, 1e9) * 10 + 0.5);
    fm_buf_printf(out, "%s%" PRId64 ".%" PRId64 "%%", before, tenths / 10, tenths % 10);
}

static void add_figure(fm_buf *out, const char *key, double value)
{
    int64_t billionths = (int64_t)(FM_MIN(value, 1e9) * 1e9 + 0.5);
    fm_buf_printf(out, "\"%s\":%" PRId64 ".%09" PRId64 ",", key, billionths / FM_SECOND,
                  billionths % FM_SECOND);
}

/* Appends an object's members, and a comma after them. */
static void add_members(fm_buf *out, const char *object)
{
    const char *end = object ? strrchr(object, '}') : NULL;
    if (end && end > object + 1) {
        fm_buf_add(out, object + 1, (size_t)(end - object - 1));
        fm_buf_text(out, ",");
    }
}

static size_t depth_of(const fm_track_note *scope)
{
    size_t depth = 0;
    for (; scope; scope = scope->parent)
        depth++;
    return depth;
}

static void add_scope_id(fm_json *json, const char *key, const char *session,
                         const fm_track_note *scope)
{
    char id[160];
    if (scope)
        snprintf(id, sizeof id, "%s:%" PRId64, session, scope->sequence);
    fm_json_text(json, key, scope ? id : NULL);
}

static int add_phase(fm_wording *wording, const char *session, const fm_track_event *event)
{
    const fm_track_note *scope = event->note;
    bool entry = event->kind == FM_TRACK_PHASE_ENTER;
    size_t depth = depth_of(scope);
    fm_buf_text(&wording->context, entry ? "Phase entered: " : "Phase exited: ");
    fm_buf_clear(&wording->scratch);
    fm_json json;
    fm_json_open(&json, &wording->scratch, false);
    fm_json_object(&json, NULL);
    fm_json_known(&json, "depth", (int64_t)depth);
    fm_json_text(&json, "name", scope->text);
    add_scope_id(&json, "parent_scope_id", session, scope->parent);
    fm_json_array(&json, "path");
    while (depth--) {
        const fm_track_note *outer = scope;
        for (size_t up = 0; up < depth && outer->parent; up++)
            outer = outer->parent;
        fm_json_text(&json, NULL, outer->text);
        fm_buf_printf(&wording->context, "%s%s", outer->text, depth ? " / " : "");
    }
    fm_json_array_end(&json);
    add_scope_id(&json, "scope_id", session, scope);
    fm_json_known(&json, "sequence", (int64_t)event->figure);
    fm_json_known(&json, "thread_id", (int64_t)(scope->thread_id & INT64_MAX));
    fm_json_text(&json, "thread_name", scope->label);
    fm_json_object_end(&json);
    FM_TRY(fm_json_close(&json));

    fm_buf *out = &wording->metadata;
    fm_buf_printf(out, "\"phase_scope\":{\"action\":\"%s\",", entry ? "enter" : "exit");
    if (scope->object)
        fm_buf_printf(out, "\"attributes\":%s,", scope->object);
    fm_buf_printf(out, "%s,", fm_buf_string(&wording->scratch) + 1);
    return 0;
}

static int add_particulars(fm_wording *wording, const fm_track_voice *voice,
                           const fm_track_event *event)
{
    fm_buf *context = &wording->context, *metadata = &wording->metadata;
    bool host = voice->dialect == FM_DIALECT_HOST;
    switch (event->kind) {
    case FM_TRACK_START:
    case FM_TRACK_STOP:
        fm_buf_printf(context, "%s tracking %s", host ? "CPU memory" : "Memory",
                      event->kind == FM_TRACK_START ? "started" : "stopped");
        break;
    case FM_TRACK_SAMPLE:
        if (voice->dialect != FM_DIALECT_PLAIN)
            fm_buf_text(context,
                        host ? "Collected CPU telemetry sample." : "Collected telemetry sample.");
        break;
    case FM_TRACK_PASSED_PEAK:
    case FM_TRACK_PEAK:
        if (event->kind == FM_TRACK_PASSED_PEAK)
            fm_buf_text(metadata, "\"between_samples\":true,");
        add_size(context, host ? "New CPU peak RSS: " : "New peak memory: ",
                 (double)event->reading.allocated);
        break;
    case FM_TRACK_ALLOCATION:
        add_size(context, host ? "RSS increased by " : "Memory allocated: ", (double)event->change);
        break;
    case FM_TRACK_DEALLOCATION:
        add_size(context, host ? "RSS decreased by " : "Memory freed: ", -(double)event->change);
        break;
    case FM_TRACK_PHASE_ENTER:
    case FM_TRACK_PHASE_EXIT:
        return add_phase(wording, voice->blank.session_id, event);
    case FM_TRACK_NOTED:
        fm_buf_text(context, event->note->text ? event->note->text : "");
        add_members(metadata, event->note->object);
        break;
    case FM_TRACK_CRITICAL:
    case FM_TRACK_WARNING:
        fm_buf_text(context, event->kind == FM_TRACK_WARNING ? "WARNING" : "CRITICAL");
        add_percent(context, ": Memory usage at ", event->figure);
        add_figure(metadata, "usage_percent", event->figure);
        break;
    case FM_TRACK_LARGE_STEP:
        add_size(context, "Large allocation detected: ", event->figure);
        fm_buf_text(metadata, "\"large_allocation\":true,");
        break;
    case FM_TRACK_GROWTH:
        add_size(context, "Sustained growth detected: ", event->figure);
        fm_buf_printf(metadata, "\"growth_bytes\":%" PRId64 ",\"sustained_growth\":true,",
                      (int64_t)event->figure);
        break;
    case FM_TRACK_FRAGMENTATION:
        add_percent(context, "High fragmentation: ", 100 * event->figure);
        add_figure(metadata, "fragmentation", event->figure);
        break;
    case FM_TRACK_OVER_LIMIT:
        add_size(context, "Memory usage of ", (double)event->reading.allocated);
        add_size(context, " exceeds the threshold of ", event->figure);
        fm_buf_printf(metadata, "\"threshold_bytes\":%" PRId64 ",", (int64_t)event->figure);
        break;
    }
    return 0;
}

int fm_wording_render(fm_telemetry_event *out, fm_wording *wording, const fm_track_voice *voice,
                      const fm_track_event *event)
{
    fm_buf *metadata = &wording->metadata;
    fm_buf_clear(&wording->context);
    fm_buf_clear(metadata);
    fm_buf_text(metadata, "{");
    add_members(metadata, voice->blank.metadata);
    if (event->health)
        add_members(metadata, event->health->object);
    if (event->whole_device)
        fm_buf_text(metadata, "\"device_used_scope\":\"device_total\",");
    FM_TRY(add_particulars(wording, voice, event));
    FM_TRY(fm_buf_status(metadata));
    FM_TRY(fm_buf_status(&wording->context));
    metadata->data[metadata->size - 1] = '}';

    const fm_reading *reading = &event->reading;
    *out = voice->blank;
    out->timestamp_ns = event->time_ns;
    out->event_type = fm_track_event_type(event);
    out->allocated = reading->allocated;
    out->reserved = reading->reserved;
    out->active = reading->active;
    out->inactive = reading->inactive;
    out->change = fm_known(reading->allocated) ? event->change : FM_CHANGE_UNKNOWN;
    out->used = reading->used;
    out->free = reading->free;
    out->total = reading->total;
    out->context = wording->context.size ? wording->context.data : NULL;
    out->metadata = metadata->size > 1 ? metadata->data : NULL;
    return 0;
}

void fm_wording_free(fm_wording *wording)
{
    fm_buf_free(&wording->context);
    fm_buf_free(&wording->metadata);
    fm_buf_free(&wording->scratch);
}
