#include "analyze/stats.h"

#include <math.h>
#include <stdlib.h>

#include "base/units.h"

enum {
    SLOPE_POINTS = 32,
    FEW = 64, /* values, for which qsort() is all overhead */
};

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Puts `value` among the sorted values that lie on both sides of a gap. */
static void fill_gap(double *sorted, size_t count, size_t gap, double value)
{
    for (; gap > 0 && sorted[gap - 1] > value; gap--)
        sorted[gap] = sorted[gap - 1];
    for (; gap + 1 < count && sorted[gap + 1] < value; gap++)
        sorted[gap] = sorted[gap + 1];
    sorted[gap] = value;
}

static void sort(double *values, size_t count)
{
    size_t done = 1;
    while (done < count && values[done - 1] <= values[done])
        done++;
    if (done < count && count > FEW) {
        qsort(values, count, sizeof *values, ascending);
        return;
    }
    for (; done < count; done++)
        fill_gap(values, done + 1, done, values[done]);
}

static double quantile_of_sorted(const double *values, size_t count, double share)
{
    double position = share * (double)(count - 1);
    size_t below = (size_t)position, above = FM_MIN(below + 1, count - 1);
    return values[below] + (values[above] - values[below]) * (position - (double)below);
}

double fm_stats_quantile(double *values, size_t count, double share)
{
    if (!count)
        return NAN;
    sort(values, count);
    return quantile_of_sorted(values, count, share);
}

double fm_stats_median(double *values, size_t count)
{
    return fm_stats_quantile(values, count, 0.5);
}

/* Moves to the front those under `pivot`, or also those equal to it, and returns how many. */
static size_t partition(double *values, size_t count, double pivot, bool or_equal)
{
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += or_equal ? value <= pivot : value < pivot;
    }
    return front;
}

static void put_in_place(double *values, size_t count, size_t place)
{
    while (count > 1) {
        double pivot = values[count / 2];
        size_t under = partition(values, count, pivot, false);
        if (place < under) {
            count = under;
            continue;
        }
        size_t equal = partition(values + under, count - under, pivot, true);
        size_t done = under + FM_MAX(equal, 1);
        if (place < done)
            return;
        values += done;
        count -= done;
        place -= done;
    }
}

double fm_stats_select(double *values, size_t count, double share)
{
    if (!count)
        return NAN;
    size_t below = (size_t)(share * (double)(count - 1));
    put_in_place(values, count, below);
    put_in_place(values + below + 1, count - below - 1, 0);
    return quantile_of_sorted(values, count, share);
}

void fm_stats_running_median(double *out, const double *values, size_t count, size_t reach)
{
    double window[FEW] = {0};
    size_t size = 0, width = 2 * reach + 1;
    for (size_t next = 0; next < count + reach; next++) {
        size_t gap = 0;
        if (next < width)
            gap = next < count ? size++ : size;
        while (next >= width && gap + 1 < size && window[gap] != values[next - width])
            gap++;
        if (next < count)
            fill_gap(window, size, gap, values[next]);
        else if (next >= width)
            fill_gap(window, size--, gap, INFINITY);
        if (next >= reach)
            out[next - reach] = quantile_of_sorted(window, size, 0.5);
    }
}

double fm_stats_deviation(double *values, size_t count, double median)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);
    return fm_stats_median(values, count);
}

double fm_stats_noise(double deviation, size_t count)
{
    return 1.4826 * deviation * (1 + sqrt(log((double)count) / 2));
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

fm_spread fm_stats_spread(const double *values, size_t count)
{
    fm_spread out = {count ? 0 : NAN, count ? 0 : NAN, NAN, NAN};
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        double distance = values[i] - out.mean;
        out.mean += distance / (double)(i + 1);
        squares += distance * (values[i] - out.mean);
        out.least = fmin(out.least, values[i]);
        out.most = fmax(out.most, values[i]);
    }
    if (count > 1)
        out.deviation = sqrt(squares / (double)(count - 1));
    return out;
}

/* The regularised incomplete beta function by its hypergeometric series, whose terms only shrink
 * while x is under (a + 1) / (a + b + 2). */
static double beta_series(double x, double a, double b)
{
    double sum = 1, term = 1;
    for (int n = 0; term > 1e-16 * sum; n++) {
        term *= x * (a + b + n) / (a + 1 + n);
        sum += term;
    }
    int sign; /* lgamma() would write a global */
    double scale = lgamma_r(a + b, &sign) - lgamma_r(a, &sign) - lgamma_r(b, &sign);
    return exp(scale + a * log(x) + b * log1p(-x)) * sum / a;
}

/* Student's test of a correlation. */
static double chance(double r, size_t count)
{
    double a = (double)(count - 2) / 2, x = 1 - r * r;
    if (count < 3)
        return NAN;
    return x < (a + 1) / (a + 2.5) ? beta_series(x, a, 0.5) : 1 - beta_series(r * r, 0.5, a);
}

fm_fit fm_stats_fit(const double *x, const double *y, size_t count)
{
    double mean_x = x ? fm_stats_spread(x, count).mean : ((double)count - 1) / 2;
    double mean_y = fm_stats_spread(y, count).mean, xx = 0, xy = 0, yy = 0;
    for (size_t i = 0; i < count; i++) {
        double dx = (x ? x[i] : (double)i) - mean_x, dy = y[i] - mean_y;
        xx += dx * dx;
        xy += dx * dy;
        yy += dy * dy;
    }
    if (!(xx > 0 && yy > 0))
        return (fm_fit){NAN, NAN, NAN};
    double r = fmax(-1, fmin(1, xy / sqrt(xx * yy)));
    return (fm_fit){xy / xx, r, chance(r, count)};
}
