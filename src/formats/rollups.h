/* A sink's rollups.json: counts and peaks for each session, rank and window of time. */
#pragma once

#include "formats/sink_manifest.h"
#include "formats/telemetry_stream.h"

#define FM_ROLLUPS_FILE "rollups.json"

/* Set `window_ns` in a zeroed one, and fill the catalog as rows are added. */
typedef struct fm_rollups {
    int64_t window_ns;
    int64_t pruned_count, pruned_bytes; /* either may be FM_UNKNOWN */
    fm_telemetry_catalog catalog;
    FM_VEC(struct fm_session_rollup *) sessions; /* by catalog entry */
} fm_rollups;

/* An fm_telemetry_visitor's callback, whose context is an fm_rollups. */
int fm_rollups_add(void *rollups, const fm_telemetry_row *row);

/* Appends the file's content. `manifest` may be NULL. */
int fm_rollups_json(fm_buf *out, fm_rollups *rollups, const fm_sink_manifest *manifest);
void fm_rollups_free(fm_rollups *rollups);
