#include "analyze/rises.h"

#include "analyze/stats.h"

#define LEAST_CALM (750 * FM_MILLISECOND)
#define LONGEST_CALM (60 * FM_SECOND)
#define LONGEST_LOADING (600 * FM_SECOND)

static int64_t start_of(const fm_rise *rise)
{
    return rise->series->points.items[0].time;
}

static int64_t highest(const fm_rise *rise, int64_t from, int64_t to)
{
    fm_point whole;
    fm_series_resample(&whole, 1, rise->series, from, FM_MAX(from, to));
    return FM_MAX(whole.high, 0);
}

/* What it has taken early on, and goes on using to the end. */
static int64_t working_level(const fm_rise *rise)
{
    int64_t start = start_of(rise), length = rise->end - start;
    return FM_MIN(highest(rise, start, start + FM_MIN(length / 4, LONGEST_LOADING) - 1),
                  highest(rise, start + length / 2, rise->end));
}

/* The lower of the two in the middle, so that half are at it or below. */
static int64_t most_ranks(double *levels, size_t count)
{
    fm_stats_median(levels, count);
    return (int64_t)levels[(count - 1) / 2];
}

static int64_t least_calm(const fm_rise *rise)
{
    return rise->tracked ? FM_MIN(LEAST_CALM, (rise->end - start_of(rise)) / 6) : LEAST_CALM;
}

/* `usual` is most ranks' working level, and by `started` all had started. */
static void find(fm_rise *rise, int64_t usual, int64_t started)
{
    int64_t calm = FM_MIN((rise->end - start_of(rise)) / 20, LONGEST_CALM);
    fm_onset_rules rules = {rise->peak,
                            rise->end,
                            FM_MAX(least_calm(rise), calm),
                            FM_MIN(usual, working_level(rise)) / 2,
                            rise->ready - start_of(rise) < LONGEST_LOADING ? rise->ready : 0,
                            rise->tracked};
    rise->onset = fm_onset_of(rise->series, rules);
    rise->least = fm_onset_least(rise->peak);
    rise->time = rise->onset.time;
    rise->size = rise->peak - rise->onset.base;
    rise->grain = FM_MAX(FM_MAX(rise->series->step, rise->interval), rise->onset.blur);
    /* A rank that ended before another began was not waiting for it. */
    bool early = fm_rise_moment(rise) < started && !rise->onset.unsettled &&
                 started < rise->end + rise->clock.offset;
    if (early)
        rise->time = FM_UNKNOWN;
    int64_t settled = fm_known(rise->time) ? rise->onset.base : rise->peak;
    rise->start_up = early || settled - highest(rise, 0, start_of(rise)) >= rise->least;
}

int fm_rises_find(fm_rises *rises)
{
    if (!rises->count)
        return 0;
    double *levels = malloc(rises->count * sizeof *levels);
    if (!levels)
        return fm_fail_memory();
    int64_t started = INT64_MIN;
    FM_EACH (rise, rises) {
        levels[rise - rises->items] = (double)working_level(rise);
        started = FM_MAX(started, start_of(rise) + rise->clock.offset + least_calm(rise));
    }
    int64_t usual = most_ranks(levels, rises->count);
    free(levels);
    FM_EACH (rise, rises)
        find(rise, usual, started);
    return 0;
}

static int by_moment(const void *left, const void *right)
{
    const fm_rise *a = left, *b = right;
    if (fm_rise_moment(a) != fm_rise_moment(b))
        return fm_rise_moment(a) < fm_rise_moment(b) ? -1 : 1;
    if (fm_known(a->time) && a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Such a rank was late, not first. One that stays far below the others, as a small stage of a
 * pipeline may, is catching up only if it had yet to take most of its memory. */
static bool catches_up(const fm_rise *rise, int64_t others)
{
    return rise->peak - others < rise->least && others - rise->onset.base >= rise->least &&
           (others - rise->peak < rise->least || rise->onset.base < rise->peak / 2);
}

static int drop_latecomers(fm_rises *rises)
{
    const fm_rise *first = rises->items;
    if (rises->count < 2 || !fm_known(first->time))
        return 0;
    double *levels = malloc(rises->count * sizeof *levels);
    if (!levels)
        return fm_fail_memory();
    int64_t before = first->onset.time + first->clock.offset - 1;
    for (size_t i = 1; i < rises->count; i++)
        levels[i - 1] = (double)highest(first + i, 0, before - first[i].clock.offset);
    int64_t others = most_ranks(levels, rises->count - 1);
    free(levels);
    if (!catches_up(first, others))
        return 0;
    FM_EACH (rise, rises) {
        if (fm_known(rise->time) && catches_up(rise, others)) {
            rise->time = FM_UNKNOWN;
            rise->start_up = true;
        }
    }
    FM_SORT(rises, by_moment);
    return 0;
}

/* Trackers read at moments of their own, so a rise of all shows within one interval. A recorder
 * reads its ranks in turn, and may show one a whole tick apart. */
static int64_t least_lead(const fm_rise *rise)
{
    int64_t lead =
        2 * FM_MAX(rise->series->step, rise->time == rise->onset.time ? rise->onset.blur : 0);
    return FM_MAX(FM_MAX(lead, rise->interval * (rise->tracked ? 1 : 2)), 1);
}

/* A rank that climbs from its first step may have no onset to compare, and yet have risen. */
static bool rose_alone(const fm_rises *rises)
{
    const fm_rise *first = rises->items;
    for (const fm_rise *other = first + 1; other < first + rises->count; other++) {
        int64_t from = first->onset.time + first->clock.offset - other->clock.offset;
        int64_t to = first->end + first->clock.offset - other->clock.offset;
        int64_t step = FM_MAX(other->least, first->size / 3) / 3, level = highest(other, 0, from);
        /* Three steps up, each at another reading: a late start is one or two. */
        int steps = 0;
        FM_EACH (point, &other->series->points) {
            if (point->time > from && point->time <= to && point->high >= level + step) {
                level = point->high;
                steps++;
            }
        }
        if (steps >= 3)
            return false;
    }
    return true;
}

int fm_rises_order(fm_lead *out, fm_rises *rises)
{
    FM_SORT(rises, by_moment);
    FM_TRY(drop_latecomers(rises));
    *out = (fm_lead){.time = FM_UNKNOWN};
    FM_EACH (rise, rises)
        out->risen += fm_known(rise->time);
    out->clear = out->risen == 1 && rose_alone(rises);
    if (out->risen < 2)
        return 0;
    const fm_rise *first = rises->items, *second = first + 1;
    out->time = fm_rise_moment(second) - fm_rise_moment(first);
    out->clear = out->time >= FM_MAX(least_lead(first), least_lead(second));
    out->doubtful = first->clock.skew != second->clock.skew &&
                    out->time <= first->clock.doubt + second->clock.doubt;
    return 0;
}
