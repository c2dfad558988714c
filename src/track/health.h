/* Whether a tracker's source can be read, and when to try again. */
#pragma once

#include "track/event.h"

typedef enum fm_health_status {
    FM_HEALTHY,
    FM_DEGRADED,  /* sampling goes on without some counters */
    FM_UNHEALTHY, /* there are no samples */
} fm_health_status;

typedef struct fm_health {
    fm_health_status status;
    int64_t failures; /* in a row */
    int64_t retry_at; /* steady clock; 0 unless unhealthy */
    /* Never NULL. `text` is the last error, `label` the missing fields and `object` the health
     * keys. */
    fm_track_note *note;
} fm_health;

int fm_health_init(fm_health *out);

/* Takes in the outcome of a read. `missing` lists fields, separated by spaces; it and `error` may
 * be NULL. Returns the note for an event if that left or regained health, else NULL. */
fm_track_note *fm_health_update(fm_health *health, fm_health_status status, const char *error,
                                const char *missing);

void fm_health_free(fm_health *health);
