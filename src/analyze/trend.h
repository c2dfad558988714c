/* Whether a series keeps growing.
 *
 * What is judged is its floor: at each moment, the least that it ever holds again. Temporaries and
 * noise never reach the floor, and a pause only delays it. Growth is sustained if the floor rises
 * many times, all through a stretch that lasts until the series ends or is released.
 */
#pragma once

#include "model/series.h"

typedef enum fm_trend_verdict {
    FM_TREND_NONE,
    FM_TREND_TOO_SHORT, /* too little time, or too few readings, to tell */
    FM_TREND_GROWING,
} fm_trend_verdict;

typedef struct fm_trend_rules {
    int64_t from, to;    /* the stretch to look at */
    int64_t least_bytes; /* of growth */
    int64_t least_time;  /* that it lasts */
    int64_t grace;       /* how long before `to` it may stop, however short it was */
    bool cut_short;      /* the series ends in a failure, so growth counts however late it began */
    bool one_line;       /* so equal steps are one statement run again, and three are enough */
} fm_trend_rules;

/* All but the verdict is set only for FM_TREND_GROWING. */
typedef struct fm_trend {
    fm_trend_verdict verdict;
    int64_t from, to;
    int64_t start, growth; /* the floor at `from`, and its rise until `to` */
    double rate;           /* bytes a second */
    double bend;           /* its furthest from a straight line, as a share of `growth` */
    bool released;         /* it was given back at the end */
    int64_t held_to;       /* until when half of it was still held */
} fm_trend;

static inline int64_t fm_trend_rate(const fm_trend *trend)
{
    return (int64_t)FM_MIN(trend->rate, (double)FM_BYTES_MAX);
}

/* Rules for a series of levels whose highest value is `peak`. */
fm_trend_rules fm_trend_rules_for(int64_t from, int64_t to, int64_t peak);

/* Takes time in proportion to the points. */
fm_trend fm_trend_of(const fm_series *series, fm_trend_rules rules);

/* The same for plain readings in time order, under the rules for levels. `times` may be NULL for
 * one reading a second. */
int fm_trend_of_readings(fm_trend *out, const int64_t *times, const int64_t *values, size_t count);

/* Whether evenly spaced sizes without a clock grow by `least`, and go on growing. A line fits one
 * step or a warm-up well, but this does not. Four values are enough. */
bool fm_trend_keeps_rising(const double *values, size_t count, double least);

/* How much higher a series is in the last quarter of a stretch than in the first: the most of what
 * its lows, its middles and its highs say, and at least 0. FM_UNKNOWN if either has no reading. */
int64_t fm_trend_rise(const fm_series *series, int64_t from, int64_t to);

/* The value that a series stays at or under for `share` of a stretch, or FM_UNKNOWN. */
int64_t fm_trend_usual(const fm_series *series, int64_t from, int64_t to, double share);
