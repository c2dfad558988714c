/* A size over time, as steps: each value holds until the next. A zeroed series is empty. */
#pragma once

#include "base/units.h"
#include "base/vec.h"

/* One reading, or several merged. A field is FM_UNKNOWN if no reading gave it. */
typedef struct fm_point {
    int64_t time; /* of its first reading: nanoseconds since the session began */
    int64_t low, high;
    int64_t last; /* what holds until the next point */
} fm_point;

typedef struct fm_series {
    FM_VEC(fm_point) points; /* in time order; a reading that repeats the last adds none */
    int64_t step;            /* readings within one multiple of this are merged; 0 for none */
    int64_t merge_before;    /* where the last point's multiple ends */
} fm_series;

/* Appends a point. A time that runs backwards counts as the last. Past `limit` points (0 for no
 * limit) neighbours merge, keeping every low and high. */
int fm_series_add_point(fm_series *series, size_t limit, fm_point point);

/* The slow path of fm_series_add(). */
int fm_series_append(fm_series *series, size_t limit, int64_t time, int64_t value, int64_t high);

/* Appends a reading in the same way; `high` is the most since the one before. Nearly every reading
 * of a long capture merges into the last point, so that case is inline. */
static inline int fm_series_add(fm_series *series, size_t limit, int64_t time, int64_t value,
                                int64_t high)
{
    if (time >= series->merge_before || !series->points.count)
        return fm_series_append(series, limit, time, value, high);
    fm_point *open = &series->points.items[series->points.count - 1];
    /* As unsigned, FM_UNKNOWN is above every size. */
    open->low = (int64_t)FM_MIN((uint64_t)open->low, (uint64_t)value);
    open->high = FM_MAX(open->high, FM_MAX(high, value));
    open->last = value;
    return 0;
}

/* The value in force at `time`: FM_UNKNOWN before the first point. */
int64_t fm_series_at(const fm_series *series, int64_t time);

/* Splits from..to, both included, into `count` equal buckets and summarises each. */
void fm_series_resample(fm_point *out, size_t count, const fm_series *series, int64_t from,
                        int64_t to);

void fm_series_free(fm_series *series);
