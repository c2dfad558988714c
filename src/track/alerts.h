/* When a tracker raises an alert: as a condition begins, and not again while it lasts. */
#pragma once

#include "track/event.h"

/* INFINITY turns one off. */
typedef struct fm_thresholds {
    double warning_percent, critical_percent; /* of the total */
    double growth_bytes;                      /* in one step, or sustained */
    double fragmentation;                     /* inactive over reserved */
    double limit_bytes;                       /* allocated */
} fm_thresholds;

/* Follows the lowest value in each window of ticks, which a job's swings leave alone. */
typedef struct fm_growth {
    int ticks, rises;
    int64_t low, floor; /* of this window and the one before */
    int64_t risen, largest_rise;
    bool has_floor, told;
} fm_growth;

/* A zeroed one has seen nothing. */
typedef struct fm_alerts {
    bool warning, critical, fragmented, over_limit;
    fm_growth growth;
} fm_alerts;

typedef struct fm_alert_input {
    fm_reading now;
    int64_t high;   /* the most allocated since the last tick */
    int64_t change; /* of allocated */
    bool new_peak;
    int64_t inactive, inactive_of; /* the latest pair of inactive and reserved */
} fm_alert_input;

typedef struct fm_alert {
    fm_track_kind kind;
    double figure;
} fm_alert;

enum {
    FM_ALERTS_MAX = 5
};

/* Judges one tick, and returns how many alerts it raises. */
size_t fm_alerts_judge(fm_alert out[FM_ALERTS_MAX], fm_alerts *alerts,
                       const fm_thresholds *thresholds, const fm_alert_input *input);

/* Lets each condition whose threshold has changed be raised again. */
void fm_alerts_rearm(fm_alerts *alerts, const fm_thresholds *before, const fm_thresholds *after);
