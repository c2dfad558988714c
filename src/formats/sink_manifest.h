/* The manifest of a Stormlog sink: its sessions, and the segments that hold their events. */
#pragma once

#include "formats/json_reader.h"
#include "formats/json_writer.h"
#include "formats/telemetry.h"

#define FM_SINK_MANIFEST "manifest.json"
#define FM_SINK_FORMAT "stormlog.append_only_telemetry_sink"

typedef struct fm_sink_segment {
    const char *filename;
    const char *session_id; /* or NULL */
    int64_t event_count, size_bytes;
    bool closed;
} fm_sink_segment;

/* A zeroed one is empty. */
typedef struct fm_sink_manifest {
    int64_t schema_version;
    FM_VEC(fm_telemetry_session) sessions;
    FM_VEC(fm_sink_segment) segments; /* by number */
    fm_pool pool;
} fm_sink_manifest;

/* FM_EABSENT if the directory has no sink's manifest, and FM_EINPUT if it is damaged. */
int fm_sink_manifest_read(fm_sink_manifest *out, const char *directory);

/* Drops the segments whose files are gone, and adds unlisted ones as closed, with their size and
 * an unknown count. */
int fm_sink_manifest_match(fm_sink_manifest *manifest, const char *directory);

int fm_sink_manifest_json(fm_buf *out, const fm_sink_manifest *manifest);
void fm_sink_manifest_free(fm_sink_manifest *manifest);

/* The session with that id, or NULL. */
fm_telemetry_session *fm_sink_manifest_session(const fm_sink_manifest *manifest, const char *id);
/* Adds a copy in order of start, or replaces the one with its id. */
int fm_sink_manifest_put(fm_sink_manifest *manifest, const fm_telemetry_session *session);

/* The number in "segment-000012.jsonl"; FM_UNKNOWN for any other name. */
int64_t fm_sink_segment_number(const char *name);

/* A session summary as JSON. Reading puts its strings in `pool`; FM_EINVALID names the key. */
int fm_telemetry_session_read(fm_telemetry_session *out, fm_pool *pool,
                              const fm_json_value *object);
void fm_telemetry_session_write(fm_json *json, const char *key,
                                const fm_telemetry_session *session);
/* Moves its strings into `pool`. */
int fm_telemetry_session_keep(fm_telemetry_session *session, fm_pool *pool);
