/* Streams the events of anything that Stormlog writes: a JSON, JSONL or CSV export, a TensorFlow or
 * JAX track file, a sink, a diagnose or OOM bundle, or a directory of these. It changes nothing. */
#pragma once

#include "formats/input.h"
#include "formats/json_reader.h"
#include "formats/telemetry.h"

/* The device_id of readings from a file that does not say where they were taken. */
#define FM_DEVICE_UNSTATED (-2)

/* What is known of one session. */
typedef struct fm_telemetry_entry {
    fm_telemetry_session summary; /* from a manifest, else from the events so far */
    bool listed;                  /* in a manifest */
    int64_t event_count;
    int64_t first_ns, last_ns;    /* of its events, or FM_UNKNOWN */
    FM_VEC(const char *) sources; /* the files that hold them */

    /* What only a bundle or a track file says: NULL or FM_UNKNOWN otherwise. */
    const char *command, *oom_message, *oom_directory;
    int64_t peak, oom_count;
    bool peak_is_used; /* the driver's figure, and not the allocator's */
} fm_telemetry_entry;

/* What a TensorFlow or JAX track file says of its whole session, beside its last events. */
typedef struct fm_telemetry_stated {
    double peak_mb, mean_mb, seconds; /* or 0 */
    int64_t alerts;
    bool has_alerts;
} fm_telemetry_stated;

/* A zeroed one is empty. It owns its strings. */
typedef struct fm_telemetry_catalog {
    FM_VEC(fm_telemetry_entry) entries; /* as they were met; one may have no events */
    fm_job remarks;                     /* only its warnings are used */
    fm_telemetry_stated stated;         /* by the last such file */
    fm_pool pool;
    fm_map by_id;
} fm_telemetry_catalog;

/* It lasts until the callback returns. */
typedef struct fm_telemetry_row {
    fm_telemetry_event event;      /* of schema 3 or 4, with a session id */
    const fm_json_value *metadata; /* parsed, for fm_json_member(); may be NULL */
    uint32_t entry;                /* its session in the catalog */
} fm_telemetry_row;

typedef struct fm_telemetry_visitor {
    /* Hears each event in the order of the files, which need not be that of time. A negative result
     * ends the reading and is returned. */
    int (*visit)(void *context, const fm_telemetry_row *row);
    void *context;
    /* A bad event is FM_EINPUT, by Stormlog's rules, unless it is a torn last line. Otherwise it
     * costs only itself and a warning. */
    bool strict;
    bool refuse_legacy;
    bool profiles;          /* take the snapshots in a profiler's export for samples */
    bool skip_metadata;     /* leave `event.metadata` NULL, which is faster; not with `strict` */
    const char *events_key; /* the array to read in a top-level object; NULL for "events" */
} fm_telemetry_visitor;

/* Each adds to `catalog`. FM_EABSENT if the input is not telemetry at all. */
int fm_telemetry_stream(fm_telemetry_catalog *catalog, const char *path,
                        const fm_telemetry_visitor *visitor);
int fm_telemetry_stream_input(fm_telemetry_catalog *catalog, fm_input *input,
                              const fm_telemetry_visitor *visitor);

bool fm_telemetry_recognise(fm_slice head);
/* Whether the directory itself is a sink or a bundle. */
bool fm_telemetry_recognise_directory(const char *path);

/* Adds a session from a manifest. */
int fm_telemetry_catalog_list(uint32_t *out, fm_telemetry_catalog *catalog,
                              const fm_telemetry_session *session);
/* Counts an event, and adds its session if that is new. `path` is in the catalog's pool. */
int fm_telemetry_catalog_count(uint32_t *out, fm_telemetry_catalog *catalog,
                               const fm_telemetry_event *event, const char *path);

/* Stormlog's default among the sessions with events: completed, then interrupted, incomplete and
 * running, and within a status the latest. NULL if there is none. */
const fm_telemetry_entry *fm_telemetry_catalog_default(const fm_telemetry_catalog *catalog);
void fm_telemetry_catalog_free(fm_telemetry_catalog *catalog);

/* Whether the row is an `error` that reports running out of memory. */
bool fm_telemetry_is_oom(const fm_telemetry_row *row);
