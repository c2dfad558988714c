/* Statistics that a few wild values cannot move. Each gives NaN for no values. */
#pragma once

#include <stddef.h>

/* Sorts `values`, and interpolates linearly. `share` is from 0 to 1. */
double fm_stats_quantile(double *values, size_t count, double share);
double fm_stats_median(double *values, size_t count);

/* The median distance from `median`. It overwrites `values`. */
double fm_stats_deviation(double *values, size_t count, double median);

/* The rise from one index to the next: the median slope between pairs (Theil-Sen) of at most 32
 * evenly spaced values. */
double fm_stats_slope(const double *values, size_t count);
