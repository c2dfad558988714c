/* Statistics that a few wild values cannot move. Each gives NaN for no values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Sorts `values`, and interpolates linearly. `share` is from 0 to 1. */
double fm_stats_quantile(double *values, size_t count, double share);
double fm_stats_median(double *values, size_t count);

/* The same quantile of values without NaN, in linear time. It leaves them in no order. */
double fm_stats_select(double *values, size_t count, double share);

/* For each value, the median of those at most `reach` places from it. `reach` is at most 31. */
void fm_stats_running_median(double *out, const double *values, size_t count, size_t reach);

/* The median distance from `median`. It overwrites `values`. */
double fm_stats_deviation(double *values, size_t count, double median);

/* From that distance, about half of how far the largest of `count` normal values may stray. */
double fm_stats_noise(double deviation, size_t count);

/* The rise from one index to the next: the median slope between pairs (Theil-Sen) of at most 32
 * evenly spaced values. */
double fm_stats_slope(const double *values, size_t count);

/* The ordinary statistics follow, for results whose keys are defined by them. */

typedef struct fm_spread {
    double mean, deviation; /* the deviation is over count - 1, and 0 for one value */
    double least, most;
} fm_spread;

fm_spread fm_stats_spread(const double *values, size_t count);

typedef struct fm_fit {
    double slope, r;
    double p; /* the chance of so strong a correlation, either way, where there is none */
} fm_fit;

/* Least squares. `x` may be NULL for the index. All is NaN if either side is constant. */
fm_fit fm_stats_fit(const double *x, const double *y, size_t count);
