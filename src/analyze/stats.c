#include "analyze/stats.h"

#include <math.h>
#include <stdlib.h>

#include "base/units.h"

enum {
    SLOPE_POINTS = 32
};

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double fm_stats_quantile(double *values, size_t count, double share)
{
    if (!count)
        return NAN;
    qsort(values, count, sizeof *values, ascending);
    double position = share * (double)(count - 1);
    size_t below = (size_t)position, above = FM_MIN(below + 1, count - 1);
    return values[below] + (values[above] - values[below]) * (position - (double)below);
}

double fm_stats_median(double *values, size_t count)
{
    return fm_stats_quantile(values, count, 0.5);
}

double fm_stats_deviation(double *values, size_t count, double median)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);
    return fm_stats_median(values, count);
}

double fm_stats_slope(const double *values, size_t count)
{
    double slopes[SLOPE_POINTS * (SLOPE_POINTS - 1) / 2];
    size_t points = FM_MIN(count, SLOPE_POINTS), pairs = 0;
    for (size_t i = 1; i < points; i++) {
        for (size_t j = 0; j < i; j++) {
            size_t late = i * (count - 1) / (points - 1), early = j * (count - 1) / (points - 1);
            slopes[pairs++] = (values[late] - values[early]) / (double)(late - early);
        }
    }
    return fm_stats_median(slopes, pairs);
}
