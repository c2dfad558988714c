/* A source that a tracker can read by itself, on any thread and without waiting. */
#pragma once

#include "track/event.h"

typedef struct fm_meter {
    /* Fills in what it knows of `now`, and of `high`: the highest allocated and reserved since the
     * previous call. `tick` is false at a phase's boundary. Calls never overlap. */
    int (*read)(fm_reading *now, fm_reading *high, void *self, bool tick);
    /* Cheaper than `read`, or NULL. Fills in `now` and returns true only if the level is still that
     * of the previous reading. A spike in between waits for the next `read`. */
    bool (*glance)(fm_reading *now, void *self);
    /* Gives allocated and reserved, and leaves the high alone. NULL unless it follows a GPU. */
    void (*peek)(fm_reading *now, void *self);
    void (*close)(void *self);
    void *self;
} fm_meter;

/* This process's resident set. The kernel keeps only its all-time high, so a spike between two
 * readings is seen if it is the process's highest yet. */
int fm_meter_resident(fm_meter *out);
