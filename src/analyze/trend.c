#include "analyze/trend.h"

#include <math.h>
#include <string.h>

#include "analyze/settling.h"
#include "analyze/shift.h"
#include "analyze/stats.h"

enum {
    BUCKETS = 256,
    SMOOTH = 16, /* rises */
    LEAST_POINTS = 4,
    FEW_POINTS = 32,
};

/* Shares of the growth's own duration or size. They are wide, because a busy machine stretches
 * some parts of a job several times more than others. */
#define LONGEST_PAUSE 0.40
#define LARGEST_BURST 0.50
#define THREE_BURSTS 0.80 /* a model, its data and an optimizer's state make three */
#define LAST_THIRD 0.13   /* steady growth puts a third there */
#define PLATEAU 0.12      /* at the end; a longer one means that it has levelled off */
#define AFTERMATH 0.50    /* how long the job may go on after a release */
#define DECAY 0.45        /* from the second quarter to the last, in growth that is dying away */
#define STALL 0.2         /* from the middle to the last quarter, in growth that has stopped */
#define EVEN 0.15         /* the most that growth bends, where only its evenness speaks for it */
#define LATEST_START 0.75 /* of the series' life */

typedef struct curve {
    fm_trend_rules rules;
    double width; /* of a bucket, in nanoseconds */
    double lows[BUCKETS], floor[BUCKETS];
    int end;       /* the last bucket before any release */
    int sure;      /* the last whose floor cannot be part of a tooth that has yet to fall */
    double jitter; /* the usual change from one bucket to the next */
    bool toothed;  /* `sure` comes from teeth, not from noise */
} curve;

fm_trend_rules fm_trend_rules_for(int64_t from, int64_t to, int64_t peak)
{
    return (fm_trend_rules){.from = from,
                            .to = to,
                            .least_bytes = FM_MAX(24 * FM_MIB, peak / 50),
                            .least_time = 1500 * FM_MILLISECOND,
                            .grace = 400 * FM_MILLISECOND};
}

static double grace(const curve *c)
{
    return (double)c->rules.grace / c->width;
}

/* The last tooth of a sawtooth looks like growth, because it has not fallen yet. So the end is
 * discounted by the longest tooth seen, and wholly if it is no taller than a like one. */
static int last_sure_bucket(curve *c)
{
    double slight = (double)c->rules.least_bytes / 4;
    int longest = 0, sure = c->end;
    c->toothed = false;
    for (int i = 0; i <= c->end; i++) {
        int first = i;
        double height = 0;
        for (; c->lows[i] > c->floor[i]; i++)
            height = FM_MAX(height, c->lows[i] - c->floor[i]);
        if (height < FM_MAX(slight, (c->floor[c->end] - c->floor[i]) / 4))
            continue;
        c->toothed |= height > 8 * c->jitter;
        longest = FM_MAX(longest, i - first);
        if (4 * (i - first) >= c->end - i && c->floor[c->end] - c->floor[i] <= 1.5 * height)
            sure = i;
    }
    return FM_MIN(sure, c->end - longest);
}

static void lay_floor(curve *c, int end)
{
    c->end = end;
    c->floor[end] = c->lows[end];
    for (int i = end; i-- > 0;)
        c->floor[i] = FM_MIN(c->lows[i], c->floor[i + 1]);
    c->sure = last_sure_bucket(c);
}

/* A cache that fills ever more slowly. The first quarter is left out, as it holds the set-up,
 * and so is the very end, where noise has not had the time to pull the floor down. */
static bool dies_away(const curve *c, int first, int last)
{
    double rise[4];
    last -= (last - first) / 16;
    for (int i = 1; i < 4; i++)
        rise[i] = c->floor[first + (last - first) * (i + 1) / 4] -
                  c->floor[first + (last - first) * i / 4];
    return rise[3] < DECAY * rise[1] && rise[3] < 0.85 * rise[2] && rise[2] < 0.85 * rise[1];
}

/* How a floor rose after one bucket. */
typedef struct climb {
    int first, last;                /* it rose just after `first`, and had all but done at `last` */
    int rises, pause, second_pause; /* the two longest, in buckets */
    double growth;
} climb;

static climb measure(const curve *c, int first)
{
    const double *floor = c->floor;
    climb out = {.first = first, .last = first, .growth = floor[c->sure] - floor[first]};
    while (floor[out.last] < floor[c->sure] - out.growth / 64)
        out.last++;
    for (int i = first + 1, mark = first; i <= out.last; i++) {
        if (floor[i] - floor[mark] < out.growth / 32 && i < out.last)
            continue;
        out.rises++;
        out.second_pause = FM_MAX(out.second_pause, FM_MIN(out.pause, i - mark));
        out.pause = FM_MAX(out.pause, i - mark);
        mark = i;
    }
    return out;
}

/* The lowest of many noisy readings drifts up a little by chance, in a few rises. */
static bool clears_noise(const curve *c, const climb *up)
{
    double above[BUCKETS];
    size_t count = 0;
    for (int i = up->first; i <= c->end; i++)
        above[count++] = c->lows[i] - c->floor[i];
    return up->growth * FM_MIN(up->rises, SMOOTH) >=
           6 * fmin(fm_stats_median(above, count), 6 * c->jitter);
}

/* Whether a few sudden rises are most of the growth. */
static bool comes_in_lumps(const curve *c, const climb *up)
{
    double rises[BUCKETS], lumps = 0;
    int span = up->last - up->first, width = FM_MAX(span / 10, 1);
    for (int i = 0; i < span; i++)
        rises[i] = c->floor[up->first + i + 1] - c->floor[up->first + i];
    for (int lump = 0; lump < 3; lump++) {
        double sum = 0, most = 0;
        int end = 0;
        for (int i = 0; i < span; i++) {
            sum += rises[i] - (i >= width ? rises[i - width] : 0);
            end = sum > most ? i + 1 : end;
            most = fmax(most, sum);
        }
        if (most > LARGEST_BURST * up->growth)
            return true;
        lumps += most;
        for (int i = FM_MAX(end - width, 0); i < end; i++)
            rises[i] = 0;
    }
    return lumps > THREE_BURSTS * up->growth;
}

/* It may stop as long before the end as it paused before, and a tooth hides one more rise. */
static bool lasts(const curve *c, const climb *up)
{
    int span = up->last - up->first, unsure = c->toothed ? FM_MIN(c->end - c->sure, up->pause) : 0;
    /* Unless it goes on rising after the last tooth just as it did before. */
    double pace =
        (c->floor[c->end] - c->floor[c->sure]) * span / (up->growth * FM_MAX(c->end - c->sure, 1));
    if (c->toothed && up->rises >= SMOOTH && pace > 0.7 && pace < 1.4)
        unsure = c->end - c->sure;
    bool gone = c->lows[BUCKETS - 1] < c->floor[up->first] + up->growth / 2;
    double plateau =
        fmax(PLATEAU * span + grace(c), 1.2 * FM_MIN(up->pause, 1.5 * up->second_pause)) + unsure;
    return c->end - up->last <= fmin(plateau, 0.7 * span + grace(c)) &&
           BUCKETS - 1 - c->end <= (gone ? AFTERMATH : PLATEAU) * span + grace(c);
}

/* Three to eight steps of one size. A busy machine makes their intervals uneven. */
static bool is_staircase(const curve *c, const climb *up)
{
    double least = up->growth, most = 0, sum = 0;
    for (int i = up->first; i < up->last; i++) {
        double rise = c->floor[i + 1] - c->floor[i];
        if (rise < up->growth / 9)
            continue;
        least = fmin(least, rise);
        most = fmax(most, rise);
        sum += rise;
    }
    return sum > 0.95 * up->growth && sum > 2.5 * most && least > 0.95 * most &&
           up->pause <= 3 * up->second_pause;
}

static bool sustained(const curve *c, const climb *up)
{
    int span = up->last - up->first;
    double late = c->floor[c->sure] - c->floor[up->last - span / 3];
    return up->pause <= LONGEST_PAUSE * span && late >= LAST_THIRD * up->growth && lasts(c, up) &&
           !dies_away(c, up->first, up->last) && !comes_in_lumps(c, up) && clears_noise(c, up);
}

/* Drops a start that is far steeper than the smooth rest. */
static climb without_set_up(const curve *c, climb up)
{
    const double *floor = c->floor;
    double slope = fm_stats_slope(floor + up.first, (size_t)(up.last - up.first) + 1);
    int first = up.first, latest = up.first + (up.last - up.first) / 8;
    while (up.rises > SMOOTH && first < latest && floor[first + 1] - floor[first] > 8 * slope)
        first++;
    return measure(c, first);
}

static fm_trend describe(const curve *c, const climb *up)
{
    const double *floor = c->floor + up->first;
    int span = up->last - up->first;
    double slope = fm_stats_slope(floor, (size_t)span + 1), bend = 0;
    /* Growth that has sped up goes on at its later rate. */
    int third = span / 3, tail = FM_MAX(span / 20, 1);
    if (third >= 2 && floor[span / 2] - floor[0] < up->growth / 4) {
        double late = fm_stats_slope(floor + span - third, (size_t)third + 1);
        bool still = (floor[span] - floor[span - tail]) / tail > late / 2;
        slope = still && late > 2 * slope ? late : slope;
    }
    for (int i = 0; i <= span; i++)
        bend = fmax(bend, fabs((floor[i] - floor[0]) / up->growth - (double)i / span));
    int held = BUCKETS;
    while (held > c->sure + 1 && c->lows[held - 1] < floor[0] + up->growth / 2)
        held--;
    return (fm_trend){.verdict = FM_TREND_GROWING,
                      .held_to = c->rules.from + (int64_t)(held * c->width),
                      .from = c->rules.from + (int64_t)(up->first * c->width),
                      .to = c->rules.from + (int64_t)((c->sure + 1) * c->width),
                      .start = (int64_t)floor[0],
                      .growth = (int64_t)up->growth,
                      .rate = (slope > 0 ? slope : up->growth / span) * FM_SECOND / c->width,
                      .bend = bend,
                      .released = c->lows[BUCKETS - 1] < floor[0] + up->growth / 2};
}

/* A level that is already there at the first reading, and soars, is the process starting. */
static int after_start_up(const curve *c)
{
    const double *floor = c->floor;
    int first = 0;
    for (int i = 1; floor[0] > 0 && i < c->sure / 8 && i <= first + 4; i++)
        if ((floor[i] - floor[first]) / (i - first) >
            2 * (floor[c->sure] - floor[i]) / (c->sure - i))
            first = i;
    return floor[0] < floor[first] / 2 ? first : 0;
}

/* Tries each rise as the start, since loading a model comes before a leak and is no part of it. */
static fm_trend judge(const curve *c)
{
    fm_trend found = {.verdict = FM_TREND_NONE};
    if (c->rules.one_line && c->sure > 0) {
        climb all = measure(c, 0);
        if (all.growth >= (double)c->rules.least_bytes &&
            all.last * c->width >= (double)c->rules.least_time && is_staircase(c, &all) &&
            lasts(c, &all))
            return describe(c, &all);
    }
    /* Any short piece of a curve looks straight, so the whole is asked first. */
    int risen = c->toothed ? FM_MAX(2 * c->sure - c->end, c->sure / 2) : c->sure;
    if (c->sure <= 0 || dies_away(c, 0, risen))
        return found;
    for (int first = after_start_up(c); first < LATEST_START * c->sure; first++) {
        if (c->floor[c->sure] - c->floor[first] < (double)c->rules.least_bytes)
            break;
        climb up = measure(c, first);
        if (c->floor[first + 1] - c->floor[first] < up.growth / (4 * BUCKETS))
            continue;
        if (!sustained(c, &up))
            continue;
        if ((c->end - first) * c->width < (double)c->rules.least_time) {
            found.verdict = FM_MAX(found.verdict, FM_TREND_TOO_SHORT);
            break;
        }
        up = without_set_up(c, up);
        /* A later start is better only if this one still has some of the set-up in it. */
        bool even =
            c->floor[up.first + (up.last - up.first) / 6] - c->floor[up.first] < 0.4 * up.growth;
        if (even || found.verdict != FM_TREND_GROWING)
            found = describe(c, &up);
        if (even)
            break;
    }
    return found;
}

/* The last bucket before the series fell under `level` for good. */
static int before_release(const curve *c, double level)
{
    int end = BUCKETS - 1;
    while (end > 0 && c->lows[end] < level)
        end--;
    while (end > 0 && end < BUCKETS - 1 && c->lows[end - 1] > c->lows[end])
        end--;
    return end;
}

/* A leak is freed when main returns, so each way to see the end as a release is tried too. */
static fm_trend judge_each_end(curve *c)
{
    static const double heights[] = {0, 0.95, 0.5, 0.25, 0.1, 0.03};
    double top = 0, last = c->lows[BUCKETS - 1];
    for (int i = 0; i < BUCKETS; i++)
        top = FM_MAX(top, c->lows[i]);
    fm_trend best = {.verdict = FM_TREND_NONE};
    c->end = -1;
    for (size_t i = 0; i < FM_COUNT(heights) && best.verdict != FM_TREND_GROWING; i++) {
        int end = before_release(c, last + heights[i] * (top - last));
        if (end == c->end)
            continue;
        lay_floor(c, end);
        fm_trend trend = judge(c);
        best = trend.verdict > best.verdict ? trend : best;
    }
    return best;
}

/* A running median, the wider the more noise there is. It also takes out a brief dip. */
static void smooth(curve *c)
{
    double raw[BUCKETS], window[BUCKETS];
    memcpy(raw, c->lows, sizeof raw);
    memcpy(window, c->lows, sizeof window);
    double range = fm_stats_select(window, BUCKETS, 0.9) - fm_stats_select(window, BUCKETS, 0.1);
    int reach = (int)fmin(fmax(100 * c->jitter / fmax(range, 1), 3), BUCKETS / 16.0);
    fm_stats_running_median(c->lows, raw, BUCKETS, (size_t)reach);
    c->rules.least_bytes = (int64_t)fmax((double)c->rules.least_bytes, 2 * c->jitter);
}

/* Noise can hide growth from the floor, and can hide from it that growth is dying away. */
static fm_trend judge_smoothed(curve *c, fm_trend trend)
{
    smooth(c);
    if (trend.verdict == FM_TREND_NONE)
        return judge_each_end(c);
    bool toothed = c->toothed;
    lay_floor(c, c->end);
    return !toothed && dies_away(c, 0, c->end) ? (fm_trend){.verdict = FM_TREND_NONE} : trend;
}

/* Whether the last quarter of smooth growth is nearly level. */
static bool stalls(const curve *c, const double *lows, int first, int end)
{
    climb up = measure(c, first);
    int last = end - (int)fmin(grace(c), end), quarter = (last - first) / 4;
    return !c->toothed && up.rises >= SMOOTH / 2 && up.pause < quarter && quarter > SMOOTH / 2 &&
           fm_stats_spread(lows + last - quarter, (size_t)quarter).deviation < up.growth / 16 &&
           fm_stats_fit(NULL, lows + last - quarter, (size_t)quarter).slope <
               STALL * fm_stats_fit(NULL, lows + first + quarter, 2 * (size_t)quarter).slope;
}

/* The least of ever fewer noisy readings rises, so a floor climbs to the end of a plateau. */
static bool settles(const curve *c, double *lows, const fm_trend *trend)
{
    int first = (int)((double)(trend->from - c->rules.from) / c->width);
    int end = trend->released ? c->end + 1 : BUCKETS;
    int last = FM_MAX(c->end, 0);
    /* Whatever towers over the growth, as an evaluation may, would be all that a fit sees. */
    for (int i = 0; i <= last; i++)
        if (lows[i] - c->floor[i] > fmax(16 * c->jitter, (double)trend->growth / 2))
            lows[i] = c->floor[i];
    /* The tail of a curve looks straight, so it is also seen from where the curve got going. */
    double base = c->floor[last / 10];
    int begun = 0;
    while (begun < first && c->floor[begun] < base + (c->floor[last] - base) / 4)
        begun++;
    int starts[] = {0, begun, first};
    for (size_t i = 0; i < FM_COUNT(starts); i++)
        if ((!i || starts[i] != starts[i - 1]) &&
            fm_settles(lows + starts[i], (size_t)(end - starts[i]), grace(c)))
            return true;
    return stalls(c, lows, first, end);
}

static fm_trend judge_lows(curve c)
{
    double raw[BUCKETS];
    memcpy(raw, c.lows, sizeof raw);
    fm_trend trend = judge_each_end(&c);
    if (trend.verdict != FM_TREND_TOO_SHORT && (double)trend.growth <= 64 * c.jitter)
        trend = judge_smoothed(&c, trend);
    if (trend.verdict == FM_TREND_GROWING && !c.rules.cut_short && settles(&c, raw, &trend))
        return (fm_trend){.verdict = FM_TREND_NONE};
    return trend;
}

/* A shift can hide a leak that goes on at one pace on both sides of it, and can make a warm-up seem
 * to go on. `seen` is the verdict with it. */
static fm_trend judge_without_shift(curve *c, fm_trend seen)
{
    fm_shift shift = fm_shift_remove(c->lows, BUCKETS);
    if (!shift.at || (seen.verdict != FM_TREND_NONE && shift.size < (double)seen.growth / 4))
        return seen;
    fm_trend trend = judge_lows(*c);
    if (seen.verdict != FM_TREND_NONE)
        return trend.verdict == FM_TREND_NONE ? trend : seen;
    if (trend.bend > EVEN || trend.to - trend.from < (c->rules.to - c->rules.from) / 2)
        return (fm_trend){.verdict = FM_TREND_NONE};
    if ((double)(trend.from - c->rules.from) < (double)shift.at * c->width)
        trend.start = FM_MAX(trend.start - (int64_t)shift.size, 0);
    return trend;
}

/* Needs only the rules, the width and the lows. */
static fm_trend judge_curve(curve *c)
{
    fm_spread all = fm_stats_spread(c->lows, BUCKETS);
    if (all.most - all.least < (double)c->rules.least_bytes / 2)
        return (fm_trend){.verdict = FM_TREND_NONE};
    double changes[BUCKETS - 1];
    for (int i = 1; i < BUCKETS; i++)
        changes[i - 1] = fabs(c->lows[i] - c->lows[i - 1]);
    c->jitter = fm_stats_select(changes, BUCKETS - 1, 0.5);
    return judge_without_shift(c, judge_lows(*c));
}

static fm_trend examine(const fm_series *series, fm_trend_rules rules)
{
    curve c = {.rules = rules, .width = (double)(rules.to - rules.from) / BUCKETS};
    fm_point points[BUCKETS];
    fm_series_resample(points, BUCKETS, series, rules.from, rules.to);
    double held = 0;
    for (int i = BUCKETS; i-- > 0;)
        held = fm_known(points[i].low) ? (double)points[i].low : held;
    for (int i = 0; i < BUCKETS; i++)
        c.lows[i] = held = fm_known(points[i].low) ? (double)points[i].low : held;
    return judge_curve(&c);
}

fm_trend fm_trend_of(const fm_series *series, fm_trend_rules rules)
{
    if (!series->points.count)
        return (fm_trend){.verdict = FM_TREND_NONE};
    rules.from = FM_MAX(rules.from, series->points.items[0].time);
    if (rules.to - rules.from < BUCKETS || series->points.count < LEAST_POINTS)
        return (fm_trend){.verdict = FM_TREND_NONE};
    fm_trend trend = examine(series, rules);
    while (rules.cut_short && trend.verdict == FM_TREND_NONE &&
           (rules.to - rules.from) / 3 > FM_MAX(rules.least_time, BUCKETS)) {
        /* Without the earlier teeth in view, only a new height tells growth from one more tooth. */
        fm_point earlier;
        int64_t from = rules.to - (rules.to - rules.from) / 3;
        fm_series_resample(&earlier, 1, series, rules.from, from);
        rules.from = from;
        trend = examine(series, rules);
        if (trend.verdict == FM_TREND_GROWING && trend.start + trend.growth / 2 < earlier.high)
            return (fm_trend){.verdict = FM_TREND_NONE};
    }
    return trend;
}

int fm_trend_of_readings(fm_trend *out, const int64_t *times, const int64_t *values, size_t count)
{
    fm_series series = {0};
    int64_t origin = times && count ? times[0] : 0, time = 0, peak = 0;
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        time = FM_MAX(time, times ? times[i] - origin : (int64_t)i * FM_SECOND);
        peak = FM_MAX(peak, values[i]);
        rc = fm_series_add(&series, 16 * BUCKETS, time, values[i], values[i]);
    }
    fm_trend_rules rules = fm_trend_rules_for(0, time, peak);
    if (count <= LEAST_POINTS || time < rules.least_time)
        *out = (fm_trend){.verdict = FM_TREND_TOO_SHORT};
    else
        *out = fm_trend_of(&series, rules);
    out->from += origin;
    out->to += origin;
    out->held_to += origin;
    fm_series_free(&series);
    return rc;
}

/* The lowest value of each quarter rises, and still does in both of the last two, as does the mean.
 */
static bool few_keep_rising(const double *values, size_t count, double least)
{
    double lows[4] = {INFINITY, INFINITY, INFINITY, INFINITY};
    for (size_t i = 0; i < count; i++)
        lows[4 * i / count] = fmin(lows[4 * i / count], values[i]);
    double rise = lows[3] - lows[0];
    size_t third = (count + 1) / 2, fourth = (3 * count + 3) / 4;
    double late = fm_stats_spread(values + fourth, count - fourth).mean -
                  fm_stats_spread(values + third, fourth - third).mean;
    return rise >= least && late >= rise / 10 &&
           fmin(lows[3] - lows[2], lows[2] - lows[1]) >= rise / 10;
}

bool fm_trend_keeps_rising(const double *values, size_t count, double least)
{
    if (count < FEW_POINTS)
        return count >= LEAST_POINTS && few_keep_rising(values, count, least);
    curve c = {.rules = {.to = BUCKETS * FM_SECOND, .least_bytes = (int64_t)least},
               .width = FM_SECOND};
    for (size_t i = 0; i < BUCKETS; i++) {
        size_t first = i * count / BUCKETS, end = FM_MAX((i + 1) * count / BUCKETS, first + 1);
        c.lows[i] = fm_stats_spread(values + first, end - first).least;
    }
    return judge_curve(&c).verdict == FM_TREND_GROWING;
}

int64_t fm_trend_usual(const fm_series *series, int64_t from, int64_t to, double share)
{
    fm_point points[BUCKETS];
    double values[BUCKETS];
    size_t count = 0;
    fm_series_resample(points, BUCKETS, series, from, FM_MAX(from, to));
    for (int i = 0; i < BUCKETS; i++)
        if (fm_known(points[i].last))
            values[count++] = (double)points[i].last;
    return count ? (int64_t)fm_stats_quantile(values, count, share) : FM_UNKNOWN;
}

int64_t fm_trend_rise(const fm_series *series, int64_t from, int64_t to)
{
    fm_point parts[4];
    fm_series_resample(parts, 4, series, from, to);
    int64_t early = fm_trend_usual(series, from, parts[1].time, 0.5);
    int64_t late = fm_trend_usual(series, parts[3].time, to, 0.5);
    if (!fm_known(early) || !fm_known(late))
        return FM_UNKNOWN;
    int64_t edges = FM_MAX(parts[3].low - parts[0].low, parts[3].high - parts[0].high);
    return FM_MAX(FM_MAX(edges, late - early), 0);
}
