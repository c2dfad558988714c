#include "analyze/gap.h"

#include <math.h>

#include "analyze/stats.h"

/* How old the driver's figure can be when a recorder sets it beside the allocator's. A tracker
 * reads both at one moment. */
#define DRIVER_LAG (2 * FM_SECOND)
/* And how old the pool's, where the agent polls it. */
#define POOL_LAG (500 * FM_MILLISECOND)
#define LEAST_NOISE (32.0 * FM_MIB)

int fm_gap_measure(fm_gap *out, const fm_session *session, const fm_series *charged,
                   const fm_series *pool, int64_t end, size_t most)
{
    size_t ticks = session->interval > 0 ? (size_t)(FM_MAX(end, 0) / session->interval) + 1 : most;
    ticks = FM_MAX(ticks, charged->points.count); /* a file may overstate its interval */
    size_t count = FM_MIN(ticks, most);
    fm_point *driver = calloc(2 * count, sizeof *driver), *held = driver + count;
    if (!driver)
        return fm_fail_memory();
    fm_series_resample(driver, count, charged, 0, end);
    fm_series_resample(held, count, pool, 0, end);
    out->readings.count = 0;
    out->merged = ticks / count;
    int64_t lag = session->origin ? 0 : DRIVER_LAG;
    int64_t level = 0;
    bool stale = false;
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        if (!fm_known(held[i].last) || driver[i].last <= 0)
            continue;
        int64_t fullest = FM_MAX(held[i].high, held[FM_MIN(i + 1, count - 1)].high);
        for (size_t j = i; j > 0 && held[i].time - held[j].time < lag; j--)
            fullest = FM_MAX(fullest, held[j - 1].high);
        if (lag) {
            fm_point soon;
            fm_series_resample(&soon, 1, pool, held[i].time, held[i].time + POOL_LAG);
            fullest = FM_MAX(fullest, soon.high);
        }
        /* Until the driver has seen a pool grow, the gap is taken to be no less than it was. Else
         * what lies between two such dips would be a spike. */
        bool same = out->readings.count && driver[i].last == driver[i - 1].last;
        stale = lag && (driver[i].last < held[i].last ||
                        (same && (stale || held[i].last > held[i - 1].last)));
        int64_t high = driver[i].high - fullest;
        level = stale ? FM_MAX(level, high) : driver[i].last - held[i].last;
        rc =
            FM_PUSH(&out->readings, (fm_gap_reading){held[i].time, (double)level, (double)high, 0});
    }
    free(driver);
    return rc;
}

bool fm_gap_matters(const fm_gap *gap, double ratio, double card)
{
    FM_EACH (reading, &gap->readings)
        if (fmax(fabs(reading->level), reading->high) >= ratio * card)
            return gap->readings.count >= 3;
    return false;
}

/* What a stretch of readings usually is: a robust line, and how far above it a spike must be. */
typedef struct norm {
    double start, slope, bar;
} norm;

/* The bar rises with the number of readings, as the largest of so much noise does. */
static norm norm_of(fm_gap *gap, const fm_gap_reading *at, size_t count, double zscore)
{
    double *work = gap->work.items;
    for (size_t i = 0; i < count; i++)
        work[i] = at[i].level;
    norm out = {.slope = count >= 8 ? fm_stats_slope(work, count) : 0};
    for (size_t i = 0; i < count; i++)
        work[i] -= out.slope * (double)i;
    out.start = fm_stats_median(work, count);
    double deviation = fm_stats_deviation(work, count, out.start);
    out.bar = zscore * fmax(fm_stats_noise(deviation, count * FM_MAX(gap->merged, 1)), LEAST_NOISE);
    return out;
}

static double usual_at(norm usual, size_t index)
{
    return usual.start + usual.slope * (double)index;
}

/* NOLINTNEXTLINE(misc-no-recursion): each call has at most half of the readings */
static void mark_spikes(fm_gap *gap, fm_gap_reading *at, size_t count, double zscore, double least)
{
    norm usual = norm_of(gap, at, count, zscore);
    usual.bar = fmax(usual.bar, least);
    for (size_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && at[end].level > usual_at(usual, end) + usual.bar;)
            end++;
        /* More than a moment at either end is a step, which may have spikes of its own. */
        if ((!first || end == count) && end - first > 2) {
            if (end - first <= count / 2)
                mark_spikes(gap, at + first, end - first, zscore, usual.bar);
            continue;
        }
        double base = fmax(first ? at[first - 1].level : NAN, end < count ? at[end].level : NAN);
        /* A merged reading may hold the spike and its fall. */
        for (size_t i = first; i <= end && i < count; i++) {
            double height = at[i].high - fmax(base, usual_at(usual, i));
            at[i].height = height > usual.bar ? height : 0;
        }
    }
}

int fm_gap_find_spikes(fm_gap *gap, fm_spike_rules rules, double card)
{
    FM_TRY(FM_RESERVE(&gap->work, gap->readings.count + 1));
    /* A fifth, so that a gap that is wide anyway does not make a spike of every ripple. */
    if (fm_gap_matters(gap, rules.ratio, card))
        mark_spikes(gap, gap->readings.items, gap->readings.count, rules.zscore,
                    rules.ratio * card / 5);
    return 0;
}

const fm_gap_reading *fm_gap_widest_spike(const fm_gap *gap)
{
    const fm_gap_reading *widest = NULL;
    FM_EACH (reading, &gap->readings)
        if (reading->height > 0 && (!widest || reading->high > widest->high))
            widest = reading;
    return widest;
}

void fm_gap_free(fm_gap *gap)
{
    FM_RELEASE(&gap->readings);
    FM_RELEASE(&gap->work);
}
