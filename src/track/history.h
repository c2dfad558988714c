/* Looking up and exporting what a tracker has kept. */
#pragma once

#include "base/vec.h"
#include "track/tracker.h"

typedef struct fm_selection {
    fm_history history;
    size_t window;    /* look only at this many of the latest; 0 for all */
    const char *type; /* or NULL for any */
    bool alerts_only;
    int64_t since_ns;
    size_t last; /* of those that match; 0 for all */
} fm_selection;

typedef FM_VEC(fm_track_event) fm_track_events;

/* Copies events, oldest first, into an empty `out`. */
int fm_tracker_select(fm_track_events *out, fm_tracker *tracker, const fm_selection *selection);
size_t fm_tracker_count(fm_tracker *tracker, const fm_selection *selection);
void fm_track_events_free(fm_track_events *events);

/* Leaves the last event with a reading in each span of `interval_ns` from the first event, and
 * dates it at the span's start. */
void fm_track_events_thin(fm_track_events *events, int64_t interval_ns);

/* Writes a JSON array, or CSV. `path` is for the message. */
int fm_track_events_export(const fm_track_events *events, const fm_track_voice *voice, bool csv,
                           int fd, const char *path);
