/* The keys of a telemetry event, and where each is in the struct. */
#pragma once

#include "formats/json_reader.h"
#include "formats/telemetry.h"

typedef enum fm_telemetry_key {
    /* In export order. */
    FM_KEY_SCHEMA_VERSION,
    FM_KEY_SESSION_ID,
    FM_KEY_TIMESTAMP_NS,
    FM_KEY_EVENT_TYPE,
    FM_KEY_COLLECTOR,
    FM_KEY_INTERVAL,
    FM_KEY_PID,
    FM_KEY_HOST,
    FM_KEY_JOB_ID,
    FM_KEY_RANK,
    FM_KEY_LOCAL_RANK,
    FM_KEY_WORLD_SIZE,
    FM_KEY_DEVICE_ID,
    FM_KEY_ALLOCATED,
    FM_KEY_RESERVED,
    FM_KEY_ACTIVE,
    FM_KEY_INACTIVE,
    FM_KEY_CHANGE,
    FM_KEY_USED,
    FM_KEY_FREE,
    FM_KEY_TOTAL,
    FM_KEY_CONTEXT,
    FM_KEY_METADATA,
    FM_KEYS,
    /* Only in legacy rows. */
    FM_OLD_TIMESTAMP = FM_KEYS,
    FM_OLD_TYPE,
    FM_OLD_MESSAGE,
    FM_OLD_ALLOCATED,
    FM_OLD_MB,
    FM_OLD_RESERVED,
    FM_OLD_CHANGE,
    FM_OLD_TOTAL_MEMORY,
    FM_OLD_DEVICE_TOTAL,
    FM_OLD_TOTAL_BYTES,
    FM_OLD_DEVICE,
    FM_OLD_BACKEND,
    FM_OLD_USED,
    FM_OLD_FREE,
    FM_OLD_ACTIVE,
    FM_OLD_INACTIVE,
    /* Only in a profiler's snapshots. */
    FM_SNAPSHOT_ALLOCATED,
    FM_SNAPSHOT_RESERVED,
    FM_ALL_KEYS,
} fm_telemetry_key;

typedef enum fm_telemetry_type {
    FM_TYPE_OTHER,
    FM_TYPE_TEXT,
    FM_TYPE_INTEGER,
    FM_TYPE_SIZE,
} fm_telemetry_type;

typedef struct fm_telemetry_field {
    const char *name;
    size_t length;
    fm_telemetry_type type;
    size_t offset;
} fm_telemetry_field;

extern const fm_telemetry_field fm_telemetry_fields[FM_ALL_KEYS];

/* The key with that name, else FM_ALL_KEYS. `guess` is tried first. */
fm_telemetry_key fm_telemetry_key_of(const char *name, size_t length, fm_telemetry_key guess);

/* A numeric field. False if it is null. */
bool fm_telemetry_number(int64_t *out, const fm_telemetry_event *event, fm_telemetry_key key);
const char *fm_telemetry_text(const fm_telemetry_event *event, fm_telemetry_key key);

/* The event as it is written: with its version chosen, and metadata that is never NULL and may be
 * in `scratch`. */
fm_telemetry_event fm_telemetry_settle(fm_buf *scratch, const fm_telemetry_event *event);
