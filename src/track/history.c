#include "track/history.h"

#include <string.h>

#include "os/file.h"

static bool matches(const fm_track_event *event, const fm_selection *selection)
{
    return (!selection->alerts_only || fm_track_event_is_alert(event)) &&
           (!selection->type || strcmp(selection->type, fm_track_event_type(event)) == 0);
}

/* The index of the oldest that is selected. Walking back costs what is asked for, not what is kept.
 */
static size_t find_first(size_t *count, const fm_ring *ring, const fm_selection *selection)
{
    size_t window = selection->window ? FM_MIN(selection->window, ring->count) : ring->count;
    size_t first = ring->count;
    *count = 0;
    while (first > ring->count - window && (!selection->last || *count < selection->last) &&
           fm_ring_at(ring, first - 1)->time_ns >= selection->since_ns)
        *count += matches(fm_ring_at(ring, --first), selection);
    return first;
}

size_t fm_tracker_count(fm_tracker *tracker, const fm_selection *selection)
{
    size_t count;
    find_first(&count, fm_tracker_hold(tracker, selection->history), selection);
    fm_tracker_release(tracker);
    return count;
}

int fm_tracker_select(fm_track_events *out, fm_tracker *tracker, const fm_selection *selection)
{
    const fm_ring *ring = fm_tracker_hold(tracker, selection->history);
    size_t count, first = find_first(&count, ring, selection);
    int rc = FM_RESERVE(out, count + 1);
    for (size_t i = first; rc == 0 && i < ring->count; i++)
        if (matches(fm_ring_at(ring, i), selection))
            out->items[out->count++] = fm_track_event_keep(fm_ring_at(ring, i));
    fm_tracker_release(tracker);
    return rc;
}

void fm_track_events_free(fm_track_events *events)
{
    FM_EACH (event, events)
        fm_track_event_free(event);
    FM_RELEASE(events);
}

void fm_track_events_thin(fm_track_events *events, int64_t interval_ns)
{
    int64_t origin = events->count ? events->items[0].time_ns : 0;
    size_t kept = 0;
    for (size_t i = 0; i < events->count; i++) {
        fm_track_event event = events->items[i];
        if (!fm_known(fm_reading_load(&event.reading))) {
            fm_track_event_free(&event);
            continue;
        }
        event.time_ns -= (event.time_ns - origin) % interval_ns;
        if (kept && events->items[kept - 1].time_ns == event.time_ns)
            fm_track_event_free(&events->items[--kept]);
        events->items[kept++] = event;
    }
    events->count = kept;
}

static int drain(fm_buf *text, int fd, const char *path)
{
    FM_TRY(fm_buf_status(text));
    FM_TRY(fm_file_write(fd, text->data, text->size, path));
    fm_buf_clear(text);
    return 0;
}

int fm_track_events_export(const fm_track_events *events, const fm_track_voice *voice, bool csv,
                           int fd, const char *path)
{
    const char *line_end = voice->dialect == FM_DIALECT_HOST ? "\r\n" : "\n";
    fm_wording wording = {0};
    fm_buf text = {0};
    int rc = 0;
    if (csv)
        fm_telemetry_csv_header(&text, line_end);
    else
        fm_buf_text(&text, "[");
    for (size_t i = 0; i < events->count && rc == 0; i++) {
        fm_telemetry_event record;
        if ((rc = fm_wording_render(&record, &wording, voice, &events->items[i])) < 0)
            break;
        if (csv) {
            fm_telemetry_csv(&text, &record, line_end);
        } else {
            fm_buf_text(&text, i ? ",\n" : "\n");
            fm_telemetry_json(&text, &record, FM_TELEMETRY_ITEM);
        }
        if (text.size > 64 * FM_KIB)
            rc = drain(&text, fd, path);
    }
    fm_buf_text(&text, csv ? "" : "\n]\n");
    if (rc == 0)
        rc = drain(&text, fd, path);
    fm_buf_free(&text);
    fm_wording_free(&wording);
    return rc;
}
