/* Turns one record, legacy or of schema 2 to 4, into an event. */
#pragma once

#include "formats/telemetry_keys.h"

/* Set the options in a zeroed one. It holds the strings of the last event it gave. */
typedef struct fm_telemetry_decoder {
    /* Apply Stormlog's rules to the letter. Otherwise ignore unknown keys, take 3.0 and "3" for 3,
     * and leave unknown what a legacy row does not say. */
    bool strict;
    bool refuse_legacy;
    bool skip_metadata;    /* leave the event's metadata NULL, which is faster; not with `strict` */
    const char *collector; /* for legacy rows that do not show theirs; NULL for legacy.unknown */
    int64_t interval_ms;   /* likewise */

    fm_buf texts[FM_ALL_KEYS];
    fm_telemetry_key order[FM_ALL_KEYS]; /* of the last object's keys: the next is often alike */
} fm_telemetry_decoder;

typedef struct fm_telemetry_record {
    const fm_json_value *values[FM_ALL_KEYS]; /* NULL for a key that it lacks */
    const fm_json_value *object;              /* NULL for a CSV row, whose values are strings */
    const fm_json_value *stranger;            /* its first key that no schema has, or NULL */
} fm_telemetry_record;

void fm_telemetry_gather(fm_telemetry_record *out, fm_telemetry_decoder *decoder,
                         const fm_json_value *object);

/* Whether it has a time, and a type or a size. */
bool fm_telemetry_resembles(const fm_telemetry_record *record);

/* The event is of schema 3 or 4, with a NULL `session_id` if the record has none. FM_EINVALID names
 * the key at fault. */
int fm_telemetry_decode(fm_telemetry_event *out, fm_telemetry_decoder *decoder,
                        const fm_telemetry_record *record);

void fm_telemetry_decoder_free(fm_telemetry_decoder *decoder);
