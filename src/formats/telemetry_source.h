/* What the parts of telemetry_stream.h share. */
#pragma once

#include "formats/telemetry_record.h"
#include "formats/telemetry_stream.h"

typedef struct fm_telemetry_source {
    fm_telemetry_catalog *catalog;
    const fm_telemetry_visitor *visitor;
    fm_telemetry_decoder decoder;

    /* The file being read. The strings are in the catalog's pool. */
    fm_input *input;
    const char *path;
    const char *session_id; /* for events that name none */
    bool lines;             /* it is known to hold one event a line */
    int64_t rows;
    bool telemetry; /* it has shown itself to be telemetry, even if no event was good */

    /* In a directory, a session's rank is taken only from the first sink or file that has it. */
    fm_map owners;
    uint32_t unit;
} fm_telemetry_source;

/* Reads one file of events, JSON or CSV. `session_id` may be NULL. */
int fm_source_file(fm_telemetry_source *source, const char *path, const char *session_id);
int fm_source_json(fm_telemetry_source *source);
int fm_source_csv(fm_telemetry_source *source);
bool fm_source_is_csv(fm_slice head, bool profiles);

/* FM_EABSENT if the directory is not a bundle. With a NULL source it only checks that. */
int fm_source_bundle(fm_telemetry_source *source, const char *directory);

/* Decodes a record and passes it on. */
int fm_source_record(fm_telemetry_source *source, const fm_telemetry_record *record, int64_t line);
/* Passes on an event. */
int fm_source_event(fm_telemetry_source *source, fm_telemetry_row *row);
/* Deals with a bad line, whose cause is the thread's error message: a warning or FM_EINPUT. */
int fm_source_reject(fm_telemetry_source *source, int64_t line);

/* A sample that was taken at `seconds` and holds `allocated`; false if either is no such number. */
bool fm_source_sample(fm_telemetry_row *out, double seconds, double allocated);
