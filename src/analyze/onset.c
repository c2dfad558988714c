#include "analyze/onset.h"

#include "analyze/trend.h"

/* It goes by the highest level so far, which a training step's sawtooth leaves flat. The longest
 * flat stretch that a large rise follows is the settled state; start-up comes before it. */
static fm_onset after_calm(const fm_series *series, fm_onset_rules rules)
{
    int64_t peak = rules.peak, calm = FM_MAX(rules.calm, 1);
    fm_onset out = {.time = FM_UNKNOWN};
    const fm_point *points = series->points.items;
    int64_t least = fm_onset_least(peak), slack = FM_MAX(8 * FM_MIB, peak / 50);
    int64_t top = 0, base = 0, since = FM_UNKNOWN, longest = calm - 1;
    int64_t settled = 0;                          /* the level of the longest flat stretch */
    int64_t run = 0, run_base = 0, last_step = 0; /* the present run of new highs */
    for (size_t i = 0; i < series->points.count; i++) {
        if (points[i].high <= top + slack / 16 && i) {
            top = FM_MAX(top, points[i].high);
            continue;
        }
        int64_t time = points[i].time;
        if (!i || time - last_step > FM_MAX(calm / 3, 2 * series->step)) {
            run = time;
            run_base = top;
        }
        last_step = time;
        top = FM_MAX(top, points[i].high);
        if (fm_known(since) && top <= base + slack)
            continue;
        bool counts = fm_known(since) && run_base >= rules.loaded && peak - run_base >= least;
        int64_t flat = counts ? run - FM_MAX(since, rules.ready) : 0;
        /* After the imports, only a far longer calm shows that a rise was still start-up. */
        if (flat > longest * (rules.imported && fm_known(out.time) ? 2 : 1)) {
            longest = flat;
            settled = run_base;
        }
        /* A noisy step sets small records now and then, and the calm goes on after them. */
        if (flat >= calm && run_base - settled < least / 2) {
            out.time = run;
            out.base = run_base;
        }
        since = time;
        base = top;
    }
    return out;
}

fm_onset fm_onset_of(const fm_series *series, fm_onset_rules rules)
{
    fm_onset onset = after_calm(series, rules);
    if (fm_known(onset.time))
        return onset;
    /* What leaks from its first step never settles. */
    fm_trend_rules growth = fm_trend_rules_for(0, rules.end, rules.peak);
    growth.least_bytes = fm_onset_least(rules.peak);
    growth.least_time = FM_MIN(growth.least_time, 2 * rules.calm);
    growth.grace = FM_MIN(growth.grace, rules.calm);
    fm_trend trend = fm_trend_of(series, growth);
    if (trend.verdict != FM_TREND_GROWING)
        return onset;
    return (fm_onset){trend.from, trend.start, (trend.to - trend.from) / 8, true};
}
