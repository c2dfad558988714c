/* Stormlog's telemetry event and session summary, and how they are written. */
#pragma once

#include "base/buf.h"
#include "model/session.h"

/* `change` is signed, so it has an unknown of its own. */
#define FM_CHANGE_UNKNOWN INT64_MIN

/* Every string is borrowed. A size may be FM_UNKNOWN. */
typedef struct fm_telemetry_event {
    /* 2 to 4. For 0 or 3 the writer gives 3, or 4 if allocated, reserved, change or used is
     * unknown. For 4 the writer adds `memory_capabilities` to metadata that lacks it. */
    int schema_version;
    const char *session_id;
    int64_t timestamp_ns; /* Unix time */
    const char *event_type, *collector;
    int64_t sampling_interval_ms, pid;
    const char *host;
    const char *job_id; /* or NULL */
    int64_t rank, local_rank, world_size;
    int64_t device_id; /* -1 is the CPU */
    int64_t allocated, reserved, active, inactive, change;
    int64_t used, free, total;
    const char *context;  /* or NULL */
    const char *metadata; /* a JSON object, on one line; NULL for an empty one */
} fm_telemetry_event;

/* Every size unknown, rank 0 of 1, on the CPU, and no strings. */
fm_telemetry_event fm_telemetry_event_blank(void);

/* FM_EINVALID, naming the key, unless the event is valid under its schema. */
int fm_telemetry_check(const fm_telemetry_event *event);

typedef enum fm_telemetry_layout {
    FM_TELEMETRY_LINE,   /* one line, keys in export order */
    FM_TELEMETRY_SORTED, /* one line, keys sorted; metadata's keys stay as given */
    FM_TELEMETRY_ITEM,   /* export order, indented as an item of a top-level array */
} fm_telemetry_layout;

/* Appends one JSON object, with no line end after it. Check fm_buf_status(). */
void fm_telemetry_json(fm_buf *out, const fm_telemetry_event *event, fm_telemetry_layout layout);

/* Each appends one CSV row and `line_end`. Metadata is JSON. Text that a spreadsheet would run as
 * a formula gets a leading apostrophe, which the reader takes off again. */
void fm_telemetry_csv_header(fm_buf *out, const char *line_end);
void fm_telemetry_csv(fm_buf *out, const fm_telemetry_event *event, const char *line_end);

/* Every string is borrowed. */
typedef struct fm_telemetry_session {
    const char *session_id;
    fm_status status;
    int64_t started_at_ns, ended_at_ns; /* Unix time; the end may be FM_UNKNOWN */
    const char *host;
    int64_t pid;
    const char *job_id; /* or NULL */
    int64_t rank, local_rank, world_size;
    const char *source;
} fm_telemetry_session;
