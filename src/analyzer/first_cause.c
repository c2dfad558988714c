/* Which rank's memory rose first, to the sample. */
#include <inttypes.h>
#include <stdio.h>

#include "analyze/onset.h"
#include "analyze/stats.h"
#include "analyzer/analyses.h"

#define LONGEST_START_UP (600 * FM_SECOND)

typedef struct reading {
    int64_t time, level;
} reading;

typedef FM_VEC(reading) readings;

/* An unbroken rise to a new height. */
typedef struct rise {
    int64_t begin, time, end; /* its first step, the step at which it is large enough, its last */
    int64_t base, delta, top, steps;
    int64_t calm; /* since the rise before */
} rise;

typedef struct rank {
    const fm_digest_member *member;
    int64_t samples, aligned;
    bool risen;
    rise rise;
} rank;

typedef struct study {
    FM_VEC(rank) ranks;
    FM_VEC(double) intervals, work; /* the first has each rank's median */
    readings levels;
    FM_VEC(rise) rises;
    int64_t interval;
    size_t risen;
    bool start_up, stand_in, restarts, sparse, others;
} study;

static int64_t level_of(const fm_digest_sample *sample, bool charged)
{
    return charged ? sample->used : FM_MAX(sample->reserved, sample->allocated);
}

/* Takes the device where the rank holds most. Without the driver's figure, the allocator's does. */
static int read_levels(study *s, const fm_digest_member *member)
{
    bool charged = false;
    FM_EACH (device, &member->devices)
        FM_EACH (sample, &device->samples)
            charged |= fm_known(sample->used);
    const fm_digest_device *fullest = NULL;
    int64_t most = FM_UNKNOWN;
    FM_EACH (device, &member->devices) {
        FM_EACH (sample, &device->samples) {
            fullest = level_of(sample, charged) > most ? device : fullest;
            most = FM_MAX(most, level_of(sample, charged));
        }
    }
    s->levels.count = 0;
    if (!fullest)
        return 0;
    s->stand_in |= !charged;
    FM_EACH (sample, &fullest->samples)
        if (fm_known(level_of(sample, charged)))
            FM_TRY(FM_PUSH(&s->levels, (reading){sample->time, level_of(sample, charged)}));
    return 0;
}

static int note_interval(study *s)
{
    s->work.count = 0;
    for (size_t i = 1; i < s->levels.count; i++)
        FM_TRY(FM_PUSH(&s->work, (double)(s->levels.items[i].time - s->levels.items[i - 1].time)));
    return FM_PUSH(&s->intervals, fm_stats_median(s->work.items, s->work.count));
}

static int64_t highest(const readings *levels, int64_t from)
{
    int64_t most = 0;
    FM_EACH (each, levels)
        most = each->time >= from ? FM_MAX(most, each->level) : most;
    return most;
}

static int find_rises(study *s)
{
    const reading *at = s->levels.items;
    int64_t least = fm_onset_least(highest(&s->levels, 0));
    int64_t high = at[0].level, since = at[0].time;
    s->rises.count = 0;
    for (size_t first = 0, last; first < s->levels.count; first = last + 1) {
        rise up = {.base = at[first].level};
        for (last = first; last + 1 < s->levels.count && at[last + 1].level > at[last].level;) {
            last++;
            if (up.steps || at[last].level - up.base < least || at[last].level - high < least / 2)
                continue;
            up.time = at[last].time;
            up.delta = at[last].level - up.base;
            up.steps = (int64_t)(last - first);
        }
        high = FM_MAX(high, at[last].level);
        if (!up.steps)
            continue;
        up.begin = at[first + 1].time;
        up.end = at[last].time;
        up.top = at[last].level;
        up.calm = up.begin - since;
        since = up.end;
        FM_TRY(FM_PUSH(&s->rises, up));
    }
    return 0;
}

/* Start-up takes memory that the rest of the run goes on using. It comes at once, or else before a
 * far longer calm and another rise. */
static bool is_start_up(const study *s, const rise *up, int64_t late_level, int64_t later_calm)
{
    int64_t start = s->levels.items[0].time;
    int64_t length = s->levels.items[s->levels.count - 1].time - start;
    if (late_level - up->base < (up->top - up->base) / 2)
        return false;
    int64_t early = FM_MIN(length / (up->top / 2 >= up->base ? 4 : 10), LONGEST_START_UP);
    return (up->begin - start < early && up->end - start <= length / 2) ||
           (later_calm / 2 >= up->calm && up->begin - start < length / 2);
}

static void choose_rise(rank *out, study *s)
{
    const reading *first = s->levels.items, *last = first + s->levels.count - 1;
    int64_t late_level = highest(&s->levels, first->time + (last->time - first->time) / 2);
    int64_t later_calm = 0;
    for (size_t i = s->rises.count; i-- > 0;) {
        const rise *up = &s->rises.items[i];
        if (is_start_up(s, up, late_level, later_calm)) {
            s->start_up = true;
            break;
        }
        out->risen = true;
        out->rise = *up;
        out->aligned = up->time - out->member->skew;
        later_calm = FM_MAX(later_calm, up->calm);
    }
}

/* A training step's sawtooth breaks every rise, so those are found as `first_rank` finds them. */
static int find_broken_rise(rank *out, study *s)
{
    const reading *first = s->levels.items, *last = first + s->levels.count - 1;
    fm_series series = {0};
    int rc = 0;
    for (const reading *at = first; at <= last && rc == 0; at++)
        rc = fm_series_add(&series, 0, at->time - first->time, at->level, at->level);
    int64_t peak = highest(&s->levels, 0), length = last->time - first->time;
    fm_onset onset = fm_onset_of(&series, peak, length, length / 8);
    fm_series_free(&series);
    rise up = {.base = onset.base};
    for (const reading *at = first; fm_known(onset.time) && at <= last && !out->risen; at++) {
        up.steps += at->time - first->time >= onset.time;
        up.time = at->time;
        up.delta = at->level - up.base;
        out->risen = up.steps && up.delta >= fm_onset_least(peak);
    }
    /* A rise in the first quarter has been judged already, as start-up. */
    out->risen &= onset.unsettled || up.time - first->time > length / 4;
    out->rise = up;
    out->aligned = up.time - out->member->skew;
    return rc;
}

static int gather(study *s, const fm_digest *digest)
{
    FM_EACH (member, &digest->members) {
        s->others |= member->other_count > 0;
        if (!member->in_job)
            continue;
        if (s->ranks.count && s->ranks.items[s->ranks.count - 1].member->rank == member->rank) {
            s->restarts = true;
            continue;
        }
        FM_TRY(read_levels(s, member));
        rank each = {member, .samples = (int64_t)s->levels.count};
        s->sparse |= each.samples < 2;
        if (each.samples >= 2) {
            FM_TRY(note_interval(s));
            FM_TRY(find_rises(s));
            choose_rise(&each, s);
            if (!each.risen)
                FM_TRY(find_broken_rise(&each, s));
            s->risen += each.risen;
        }
        FM_TRY(FM_PUSH(&s->ranks, each));
    }
    if (s->intervals.count)
        s->interval = (int64_t)fm_stats_median(s->intervals.items, s->intervals.count);
    return 0;
}

static void write_ranks(fm_json *json, const study *s, int64_t world_size)
{
    fm_json_array(json, "participating_ranks");
    FM_EACH (each, &s->ranks)
        fm_json_integer(json, NULL, each->member->rank);
    fm_json_array_end(json);
    fm_json_array(json, "missing_ranks");
    size_t next = 0;
    for (int64_t number = 0; number < world_size; number++) {
        if (next < s->ranks.count && s->ranks.items[next].member->rank == number)
            next++;
        else
            fm_json_integer(json, NULL, number);
    }
    fm_json_array_end(json);
    for (int offsets = 0; offsets < 2; offsets++) {
        fm_json_object(json, offsets ? "alignment_offsets_ns" : "rank_sample_counts");
        FM_EACH (each, &s->ranks) {
            char key[24];
            snprintf(key, sizeof key, "%" PRId64, each->member->rank);
            fm_json_integer(json, key, offsets ? each->member->skew : each->samples);
        }
        fm_json_object_end(json);
    }
}

static int by_rise(const void *left, const void *right)
{
    const rank *a = left, *b = right;
    if (a->risen != b->risen)
        return b->risen - a->risen;
    if (a->aligned != b->aligned)
        return a->aligned < b->aligned ? -1 : 1;
    if (a->rise.delta != b->rise.delta)
        return a->rise.delta > b->rise.delta ? -1 : 1;
    return a->member->rank < b->member->rank ? -1 : 1;
}

static const char *confidence(const study *s, const rank *suspect, bool complete)
{
    const rank *first = s->ranks.items, *second = first + 1;
    if (!complete || s->risen < 2 || suspect->aligned != first->aligned)
        return "low";
    int64_t lead = second->aligned - first->aligned;
    bool one_clock = first->member->host == second->member->host;
    int64_t doubt = one_clock ? 0 : first->member->doubt + second->member->doubt;
    return lead > doubt && lead >= s->interval ? "high" : "medium";
}

static void write_suspects(fm_json *json, const study *s, bool complete)
{
    const rank *ranks = s->ranks.items;
    int64_t onset = s->risen ? ranks[s->risen > 1].aligned : 0;
    size_t count = 0;
    while (count < s->risen && ranks[count].aligned <= onset)
        count++;
    fm_json_known(json, "cluster_onset_timestamp_ns", s->risen > 1 ? onset : FM_UNKNOWN);
    fm_json_array(json, "first_cause_suspects");
    for (size_t i = 0; i < count; i++) {
        const rank *each = &ranks[i];
        fm_json_object(json, NULL);
        fm_json_integer(json, "rank", each->member->rank);
        fm_json_integer(json, "first_spike_timestamp_ns", each->rise.time);
        fm_json_integer(json, "aligned_first_spike_timestamp_ns", each->aligned);
        fm_json_integer(json, "peak_delta_bytes", each->rise.delta);
        fm_json_integer(json, "spike_window_samples", each->rise.steps);
        fm_json_integer(json, "lead_over_cluster_onset_ns", onset - each->aligned);
        fm_json_text(json, "confidence", confidence(s, each, complete));
        fm_json_object(json, "evidence");
        fm_json_integer(json, "device_used_delta_bytes", each->rise.delta);
        fm_json_integer(json, "supporting_ranks_at_or_before_onset", (int64_t)count);
        fm_json_object_end(json);
        fm_digest_moment(json, each->member, each->rise.time);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static void write_notes(fm_json *json, const study *s, const fm_digest *digest)
{
    bool skewed = false;
    FM_EACH (each, &s->ranks)
        skewed |= llabs(each->member->skew) / 5 > s->interval;
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        {!s->ranks.count, "There are no samples to compare."},
        {s->others, "Only sample events are compared."},
        {digest->job_count > 1, "The events are of several jobs. Only the commonest is compared."},
        {s->restarts, "A rank has several sessions. Only its latest is compared."},
        {(int64_t)s->ranks.count < digest->world_size, "Some ranks are missing, and may have led."},
        {s->sparse, "Some ranks have under 2 samples."},
        {s->stand_in, "The driver's figure is unknown, so the allocator's is compared."},
        {skewed, "The hosts' clocks are estimated to differ by over 5 sampling intervals."},
        {s->start_up, "Rises during start-up are left out."},
        {s->ranks.count && !s->risen, "No rank's memory rose enough to name one."},
        {s->risen == 1, "Only one rank rose, so there is no onset to compare it with."},
    };
    fm_json_array(json, "notes");
    for (size_t i = 0; i < FM_COUNT(notes); i++)
        if (notes[i].applies)
            fm_json_text(json, NULL, notes[i].text);
    fm_json_array_end(json);
}

int fm_analyzer_first_cause(fm_json *json, const char *key, const fm_digest *digest)
{
    study s = {0};
    int rc = gather(&s, digest);
    if (rc == 0) {
        fm_json_object(json, key);
        fm_json_text(json, "job_id", digest->job_id);
        fm_json_integer(json, "world_size", digest->world_size);
        write_ranks(json, &s, digest->world_size);
        FM_SORT(&s.ranks, by_rise);
        write_suspects(json, &s, !s.sparse && (int64_t)s.ranks.count == digest->world_size);
        write_notes(json, &s, digest);
        fm_json_object_end(json);
    }
    FM_RELEASE(&s.ranks);
    FM_RELEASE(&s.intervals);
    FM_RELEASE(&s.work);
    FM_RELEASE(&s.levels);
    FM_RELEASE(&s.rises);
    return rc;
}
