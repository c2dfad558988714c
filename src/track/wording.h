/* Puts a tracker's events into Stormlog's words. */
#pragma once

#include "formats/telemetry.h"
#include "track/event.h"

typedef enum fm_track_dialect {
    FM_DIALECT_DEVICE, /* MemoryTracker's */
    FM_DIALECT_HOST,   /* CPUMemoryTracker's: health keys only while there is trouble */
    FM_DIALECT_PLAIN,  /* TensorFlow's and JAX's: samples, but no events for changes or alerts */
} fm_track_dialect;

typedef struct fm_track_voice {
    fm_track_dialect dialect;
    fm_telemetry_event blank; /* the identity, and the metadata that every event has */
} fm_track_voice;

/* Room for the words. A zeroed one is ready. */
typedef struct fm_wording {
    fm_buf context, metadata, scratch;
} fm_wording;

/* `out` lasts until `wording` is next used. */
int fm_wording_render(fm_telemetry_event *out, fm_wording *wording, const fm_track_voice *voice,
                      const fm_track_event *event);
void fm_wording_free(fm_wording *wording);
