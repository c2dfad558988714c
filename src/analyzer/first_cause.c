/* Which rank's memory rose first, by the rule of analyze/rises.h, and told to the sample. */
#include <inttypes.h>
#include <stdio.h>

#include "analyze/rises.h"
#include "analyze/stats.h"
#include "analyzer/analyses.h"

typedef struct rank {
    const fm_digest_member *member;
    const fm_digest_device *device; /* where it holds most; NULL without a reading */
    bool charged;                   /* the driver's figure is known */
    int64_t samples, peak, last;
    fm_series series; /* in Unix time by its own clock */
    int64_t steps;    /* that its rise took to be large enough */
} rank;

typedef struct study {
    FM_VEC(rank) ranks;
    FM_VEC(double) intervals, work; /* the first has each rank's median */
    fm_rises rises;
    fm_lead lead;
    int64_t interval;
    bool stand_in, restarts, sparse, others;
} study;

static int64_t level_of(const fm_digest_sample *sample, bool charged)
{
    return charged ? sample->used : FM_MAX(sample->reserved, sample->allocated);
}

/* Without the driver's figure, the allocator's does. */
static void choose_device(rank *out)
{
    FM_EACH (device, &out->member->devices)
        FM_EACH (sample, &device->samples)
            out->charged |= fm_known(sample->used);
    FM_EACH (device, &out->member->devices) {
        FM_EACH (sample, &device->samples) {
            out->device = level_of(sample, out->charged) > out->peak ? device : out->device;
            out->peak = FM_MAX(out->peak, level_of(sample, out->charged));
        }
    }
}

static int read_levels(rank *out, study *s)
{
    choose_device(out);
    if (!out->device)
        return 0;
    s->stand_in |= !out->charged;
    s->work.count = 0;
    FM_EACH (sample, &out->device->samples) {
        int64_t level = level_of(sample, out->charged);
        if (!fm_known(level))
            continue;
        if (out->samples++)
            FM_TRY(FM_PUSH(&s->work, (double)(sample->time - out->last)));
        out->last = sample->time;
        FM_TRY(fm_series_add(&out->series, 0, sample->time, level, level));
    }
    if (out->samples < 2)
        return 0;
    return FM_PUSH(&s->intervals, fm_stats_median(s->work.items, s->work.count));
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
        FM_TRY(FM_PUSH(&s->ranks, (rank){member, .peak = FM_UNKNOWN}));
        FM_TRY(read_levels(&s->ranks.items[s->ranks.count - 1], s));
    }
    if (s->intervals.count)
        s->interval = (int64_t)fm_stats_median(s->intervals.items, s->intervals.count);
    FM_EACH (each, &s->ranks) {
        const fm_digest_member *member = each->member;
        s->sparse |= each->samples < 2;
        if (each->samples >= 2)
            FM_TRY(FM_PUSH(
                &s->rises,
                (fm_rise){each, member->rank, &each->series, each->peak, each->last, s->interval,
                          .clock = {-member->skew, member->skew, member->doubt}, .tracked = true}));
    }
    return 0;
}

/* The result's keys date a rise by the sample at which it is large enough, not by its onset. It is
 * measured from where it was last unbroken, or under a sawtooth from the level before the onset. */
static void date_rise(fm_rise *rise, rank *out)
{
    int64_t previous = INT64_MAX, foot = 0, unbroken = 0, since_onset = 0;
    rise->time = FM_UNKNOWN;
    FM_EACH (sample, &out->device->samples) {
        int64_t level = level_of(sample, out->charged), gain = level - rise->onset.base;
        if (!fm_known(level))
            continue;
        unbroken = level > previous ? unbroken + 1 : 0;
        foot = unbroken ? foot : level;
        previous = level;
        since_onset += sample->time >= rise->onset.time;
        bool whole = level - foot >= rise->least && gain >= rise->least / 2;
        if (since_onset && (whole || gain >= rise->least)) {
            rise->time = sample->time;
            rise->size = whole ? level - foot : gain;
            out->steps = whole ? unbroken : since_onset;
            return;
        }
    }
}

static int judge(study *s)
{
    FM_TRY(fm_rises_find(&s->rises));
    FM_EACH (rise, &s->rises)
        if (fm_known(rise->time))
            date_rise(rise, (rank *)rise->owner);
    return fm_rises_order(&s->lead, &s->rises);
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

static const char *confidence(const study *s, const fm_rise *suspect, bool complete)
{
    if (!complete || s->lead.risen < 2 || fm_rise_moment(suspect) != fm_rise_moment(s->rises.items))
        return "low";
    return s->lead.clear && !s->lead.doubtful ? "high" : "medium";
}

static void write_suspects(fm_json *json, const study *s, bool complete)
{
    const fm_rise *rises = s->rises.items;
    size_t risen = s->lead.risen, count = 0;
    int64_t onset = risen ? fm_rise_moment(&rises[risen > 1]) : 0;
    while (count < risen && fm_rise_moment(&rises[count]) <= onset)
        count++;
    fm_json_known(json, "cluster_onset_timestamp_ns", risen > 1 ? onset : FM_UNKNOWN);
    fm_json_array(json, "first_cause_suspects");
    for (size_t i = 0; i < count; i++) {
        const fm_rise *rise = &rises[i];
        const rank *each = rise->owner;
        fm_json_object(json, NULL);
        fm_json_integer(json, "rank", rise->rank);
        fm_json_integer(json, "first_spike_timestamp_ns", rise->time);
        fm_json_integer(json, "aligned_first_spike_timestamp_ns", fm_rise_moment(rise));
        fm_json_integer(json, "peak_delta_bytes", rise->size);
        fm_json_integer(json, "spike_window_samples", each->steps);
        fm_json_integer(json, "lead_over_cluster_onset_ns", onset - fm_rise_moment(rise));
        fm_json_text(json, "confidence", confidence(s, rise, complete));
        fm_json_object(json, "evidence");
        fm_json_integer(json, "device_used_delta_bytes", rise->size);
        fm_json_integer(json, "supporting_ranks_at_or_before_onset", (int64_t)count);
        fm_json_object_end(json);
        fm_digest_moment(json, each->member, rise->time);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static void write_notes(fm_json *json, const study *s, const fm_digest *digest)
{
    bool skewed = false;
    FM_EACH (each, &s->ranks)
        skewed |= llabs(each->member->skew) / 5 > s->interval;
    bool start_up = false;
    const fm_rise *first = s->rises.items, *began = first;
    FM_EACH (rise, &s->rises) {
        start_up |= rise->start_up;
        if (fm_known(rise->time) &&
            rise->onset.time + rise->clock.offset + FM_MAX(rise->grain, 1) <=
                began->onset.time + began->clock.offset)
            began = rise;
    }
    char slower[80];
    snprintf(slower, sizeof slower, "Rank %" PRId64 " began to rise earlier, but more slowly.",
             began ? began->rank : 0);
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
        {start_up, "Rises during start-up are left out."},
        {began != first, slower},
        {s->ranks.count && !s->lead.risen, "No rank's memory rose enough to name one."},
        {s->lead.risen == 1, "Only one rank rose, so there is no onset to compare it with."},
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
    rc = rc < 0 ? rc : judge(&s);
    if (rc == 0) {
        fm_json_object(json, key);
        fm_json_text(json, "job_id", digest->job_id);
        fm_json_integer(json, "world_size", digest->world_size);
        write_ranks(json, &s, digest->world_size);
        write_suspects(json, &s, !s.sparse && (int64_t)s.ranks.count == digest->world_size);
        write_notes(json, &s, digest);
        fm_json_object_end(json);
    }
    FM_EACH (each, &s.ranks)
        fm_series_free(&each->series);
    FM_RELEASE(&s.ranks);
    FM_RELEASE(&s.intervals);
    FM_RELEASE(&s.work);
    FM_RELEASE(&s.rises);
    return rc;
}
