#include "model/series.h"

static void merge(fm_point *into, const fm_point *later)
{
    if (!fm_known(into->low) || (fm_known(later->low) && later->low < into->low))
        into->low = later->low;
    into->high = FM_MAX(into->high, later->high);
    into->last = later->last;
}

static inline void append(fm_series *series, fm_point point)
{
    size_t count = series->points.count;
    if (count && point.time < series->merge_before) {
        merge(&series->points.items[count - 1], &point);
        return;
    }
    series->points.items[series->points.count++] = point;
    series->merge_before = series->step ? (point.time | (series->step - 1)) + 1 : 0;
}

static void thin(fm_series *series, size_t limit)
{
    const fm_point *points = series->points.items;
    size_t count = series->points.count;
    int64_t span = points[count - 1].time - points[0].time;
    /* Powers of two, so that a merged point never straddles two buckets of a later step. */
    series->step = FM_MAX(series->step, 1);
    while (span / series->step > (int64_t)(limit / 2))
        series->step *= 2;
    series->points.count = 0;
    for (size_t i = 0; i < count; i++)
        append(series, points[i]);
}

static inline int add_point(fm_series *series, size_t limit, fm_point point)
{
    size_t count = series->points.count;
    int64_t held = count ? series->points.items[count - 1].last : FM_UNKNOWN;
    if (point.low == held && point.high == held && point.last == held)
        return 0;
    if (count)
        point.time = FM_MAX(point.time, series->points.items[count - 1].time);
    if (limit && count >= FM_MAX(limit, 8))
        thin(series, FM_MAX(limit, 8));
    FM_TRY(FM_RESERVE(&series->points, series->points.count + 1));
    append(series, point);
    return 0;
}

int fm_series_add_point(fm_series *series, size_t limit, fm_point point)
{
    return add_point(series, limit, point);
}

int fm_series_append(fm_series *series, size_t limit, int64_t time, int64_t value, int64_t high)
{
    return add_point(series, limit, (fm_point){time, value, FM_MAX(high, value), value});
}

/* The number of points at or before `time`. */
static size_t count_until(const fm_series *series, int64_t time)
{
    size_t low = 0, high = series->points.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (series->points.items[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t fm_series_at(const fm_series *series, int64_t time)
{
    size_t count = count_until(series, time);
    return count ? series->points.items[count - 1].last : FM_UNKNOWN;
}

void fm_series_resample(fm_point *out, size_t count, const fm_series *series, int64_t from,
                        int64_t to)
{
    const fm_point *points = series->points.items;
    size_t next = count_until(series, from - 1);
    int64_t held = fm_series_at(series, from - 1), start = from;
    for (size_t i = 0; i < count; i++) {
        double part = (double)(i + 1) / (double)count;
        int64_t end = i + 1 == count ? to + 1 : from + (int64_t)((double)(to - from) * part);
        if (next < series->points.count && points[next].time == start && start < end)
            held = FM_UNKNOWN;
        out[i] = (fm_point){start, held, held, held};
        for (; next < series->points.count && points[next].time < end; next++)
            merge(&out[i], &points[next]);
        held = out[i].last;
        start = end;
    }
}

void fm_series_free(fm_series *series)
{
    FM_RELEASE(&series->points);
    *series = (fm_series){0};
}
