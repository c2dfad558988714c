/* The shape of a tracker's levels, for the TensorFlow and JAX analyzers. */
#include <math.h>
#include <string.h>

#include "analyze/stats.h"
#include "analyze/trend.h"
#include "analyzer/analyses.h"

#define LEAST_CHANGE (24.0 * FM_MIB)
#define STEADY 0.7

enum {
    EDGE = 5,             /* the readings that stand for each end */
    PERIOD_WINDOW = 2048, /* the latest readings, in which a period is sought */
};

static int write_growth(fm_json *json, const double *levels, size_t count)
{
    int64_t *sizes = malloc(count * sizeof *sizes);
    if (!sizes)
        return fm_fail_memory();
    size_t rises = 0;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = (int64_t)levels[i];
        rises += i && levels[i] > levels[i - 1];
    }
    fm_trend trend;
    int rc = fm_trend_of_readings(&trend, NULL, sizes, count);
    free(sizes);
    int64_t growth = trend.verdict == FM_TREND_GROWING ? trend.growth : 0;
    double share = (double)rises / (double)(count - 1), rise = levels[count - 1] - levels[0];
    /* What rises at most readings is no noise, however small it is. */
    if (!growth && share > STEADY && rise > 0 && rise < 2 * LEAST_CHANGE &&
        fm_trend_keeps_rising(levels, count, rise / 2))
        growth = (int64_t)rise;
    fm_json_integer(json, "growth", growth);
    fm_json_real(json, "slope", fm_stats_fit(NULL, levels, count).slope);
    fm_json_real(json, "rising_share", share);
    return rc;
}

/* The first quarter holds the start-up, and the top of any sawtooth. */
static void write_ends(fm_json *json, const double *levels, size_t count)
{
    fm_spread last = fm_stats_spread(levels + count - EDGE, EDGE);
    double settled = fm_stats_spread(levels, count / 4).most;
    fm_json_real(json, "first", fm_stats_spread(levels, EDGE).mean);
    fm_json_real(json, "last", last.mean);
    fm_json_flag(json, "ends_higher",
                 last.least > 1.5 * settled && last.least - settled >= LEAST_CHANGE);
}

static void write_spikes(fm_json *json, const double *levels, double *work, size_t count)
{
    fm_spread spread = fm_stats_spread(levels, count);
    memcpy(work, levels, count * sizeof *work);
    double usual = fm_stats_median(work, count);
    double noise = fm_stats_noise(fm_stats_deviation(work, count, usual), count);
    double bar = fmax(spread.mean + 3 * spread.deviation, usual + fmax(2 * noise, LEAST_CHANGE));
    fm_json_real(json, "peak", spread.most);
    fm_json_array(json, "spikes");
    for (size_t i = 0; i < count; i++)
        if (levels[i] > bar)
            fm_json_real(json, NULL, levels[i]);
    fm_json_array_end(json);
}

/* Sudden rises that are never given back. */
static void write_steps(fm_json *json, const double *levels, double *work, size_t count)
{
    for (size_t i = 1; i < count; i++)
        work[i - 1] = fabs(levels[i] - levels[i - 1]);
    double least = fmax(LEAST_CHANGE, 4 * fm_stats_median(work, count - 1));
    double low = levels[count - 1];
    int64_t steps = 0;
    for (size_t i = count - 1; i-- > 0;) {
        steps += low - levels[i] >= least;
        low = fmin(low, levels[i]);
    }
    fm_json_integer(json, "steps", steps);
}

/* It correlates the changes, since any two parts of a slope correlate. */
static void write_period(fm_json *json, const double *levels, double *work, size_t count)
{
    size_t changes = FM_MIN(count - 1, PERIOD_WINDOW);
    const double *latest = levels + count - 1 - changes;
    for (size_t i = 0; i < changes; i++)
        work[i] = latest[i + 1] - latest[i];
    fm_spread spread = fm_stats_spread(work, changes);
    double best = NAN;
    for (size_t lag = 2; spread.least <= -(double)FM_MIB && lag <= changes / 3; lag++) {
        fm_fit fit = fm_stats_fit(work, work + lag, changes - lag);
        best = fit.p < 0.001 ? fmax(best, fit.r) : best;
    }
    fm_json_real(json, "periodicity", best);
}

int fm_analyzer_levels(fm_json *json, const double *levels, size_t count)
{
    if (count < EDGE)
        return fm_fail(FM_EINVALID, "at least %d readings are needed", EDGE);
    for (size_t i = 0; i < count; i++)
        if (!(levels[i] >= 0 && levels[i] <= (double)FM_BYTES_MAX))
            return fm_fail(FM_EINVALID, "reading %zu is not a size", i);
    double *work = malloc(count * sizeof *work);
    if (!work)
        return fm_fail_memory();
    write_ends(json, levels, count);
    write_spikes(json, levels, work, count);
    write_steps(json, levels, work, count);
    write_period(json, levels, work, count);
    free(work);
    return write_growth(json, levels, count);
}
