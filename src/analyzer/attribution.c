/* Ties spikes of the gap to collectives, by markers and by other ranks spiking at the same time. */
#include <math.h>

#include "analyze/stats.h"
#include "analyze/together.h"
#include "analyzer/analyses.h"

/* In alphabetical order. */
static const char *const codes[] = {
    "allocator_device_divergence", "cross_rank_synchrony", "gap_spike_statistical_outlier",
    "marker_collective_token",     "marker_spike_overlap", "single_rank_only",
    "weak_marker_signal",
};

enum {
    ALWAYS = 1 << 0 | 1 << 2,
    SYNCHRONY = 1 << 1,
    MARKED = 1 << 3 | 1 << 4,
    ALONE = 1 << 5,
    UNMARKED = 1 << 6,
};

typedef struct spike {
    fm_occasion at;
    const fm_digest_member *member;
    int64_t time, from, to; /* by the member's clock */
    int64_t gap, markers;
    double ratio, zscore, synchrony, confidence;
    unsigned codes;
} spike;

typedef FM_VEC(spike) spikes;

static int64_t span_of(double nanoseconds)
{
    return (int64_t)fmin(nanoseconds, 1e18);
}

static double gap_of(const fm_digest_sample *sample)
{
    return (double)FM_MAX(sample->used - sample->reserved, 0);
}

static int find_spikes(spikes *out, double *work, const fm_digest_member *member,
                       const fm_digest_device *device, const fm_collective_rules *rules)
{
    size_t count = 0;
    FM_EACH (sample, &device->samples)
        if (fm_has_gap(sample))
            work[count++] = gap_of(sample);
    if ((double)count < rules->least_samples)
        return 0;
    fm_spread spread = fm_stats_spread(work, count);
    if (spread.most == spread.least)
        return 0;
    double usual = fm_stats_median(work, count), noise = fm_stats_deviation(work, count, usual);
    FM_EACH (sample, &device->samples) {
        if (!fm_has_gap(sample))
            continue;
        double gap = gap_of(sample), total = sample->total > 0 ? (double)sample->total : NAN;
        double z =
            noise > 0 ? 0.6745 * (gap - usual) / noise : (gap - spread.mean) / spread.deviation;
        /* The floors are for the rise: a context alone is above them. */
        double height = gap - usual - fm_gap_doubt(device, sample);
        if (z >= rules->zscore &&
            (height >= rules->least_bytes || height / total >= rules->least_ratio))
            FM_TRY(FM_PUSH(out, (spike){{sample->time - member->skew, (size_t)member->rank, 0},
                                        member,
                                        sample->time,
                                        .gap = (int64_t)gap,
                                        .ratio = gap / total,
                                        .zscore = z}));
    }
    return 0;
}

static int gather(spikes *out, const fm_digest *digest, const fm_collective_rules *rules)
{
    int rc = 0;
    FM_EACH (member, &digest->members) {
        double *work = malloc(((size_t)member->sample_count + 1) * sizeof *work);
        if (!work)
            return fm_fail_memory();
        FM_EACH (device, &member->devices)
            rc = rc < 0 || !member->in_job ? rc : find_spikes(out, work, member, device, rules);
        free(work);
    }
    return rc;
}

static int by_interval(const void *left, const void *right)
{
    const spike *a = left, *b = right;
    if (a->member->rank != b->member->rank)
        return a->member->rank < b->member->rank ? -1 : 1;
    if (a->from != b->from)
        return a->from < b->from ? -1 : 1;
    return (a->at.time > b->at.time) - (a->at.time < b->at.time);
}

static void match_markers(spike *found, const fm_collective_rules *rules)
{
    const fm_digest_member *member = found->member;
    int64_t window = span_of(rules->marker_window), time = found->time;
    size_t first = FM_DIGEST_SEARCH(&member->markers, time - window);
    size_t end = FM_DIGEST_SEARCH(&member->markers, time + window + 1);
    found->markers = (int64_t)(end - first);
    found->from = found->markers ? FM_MIN(time, member->markers.items[first]) : time;
    found->to = found->markers ? FM_MAX(time, member->markers.items[end - 1]) : time;
    found->from = FM_MAX(found->from - span_of(rules->padding), member->first);
    found->to += span_of(rules->padding);
    /* A long phase counts though both its ends are far away. */
    for (const fm_span_row *span = NULL;
         !found->markers && (span = fm_span_rows_open(&member->spans, time, span));)
        found->markers = span->collective;
}

static void weigh(spike *found, int64_t world_size, const fm_collective_rules *rules)
{
    found->synchrony =
        world_size > 1 ? (double)(found->at.ranks - 1) / (double)(world_size - 1) : 0;
    double hundredths = 32 + 34 * found->synchrony + (found->markers ? 34 : -15) -
                        (found->at.ranks == 1 ? 15 : 0) - (isnan(found->ratio) ? 5 : 0);
    found->confidence = fmax(hundredths / 100, 0);
    found->codes = ALWAYS | (found->markers ? MARKED : UNMARKED);
    if (found->at.ranks == 1)
        found->codes |= ALONE;
    else if (found->synchrony >= rules->least_synchrony)
        found->codes |= SYNCHRONY;
}

static void merge(spike *into, const spike *other)
{
    into->time = other->gap > into->gap ? other->time : into->time;
    into->to = FM_MAX(into->to, other->to);
    into->gap = FM_MAX(into->gap, other->gap);
    into->markers = FM_MAX(into->markers, other->markers);
    into->at.ranks = FM_MAX(into->at.ranks, other->at.ranks);
    into->ratio = fmax(into->ratio, other->ratio);
    into->zscore = fmax(into->zscore, other->zscore);
    into->synchrony = fmax(into->synchrony, other->synchrony);
    into->confidence = fmax(into->confidence, other->confidence);
    into->codes |= other->codes;
}

static void write_result(fm_json *json, const spike *found, int64_t world_size)
{
    fm_json_object(json, NULL);
    fm_json_integer(json, "rank", found->member->rank);
    fm_json_integer(json, "interval_start_ns", found->from);
    fm_json_integer(json, "interval_end_ns", found->to);
    fm_json_text(json, "classification",
                 found->confidence >= 0.8   ? "collective_confident"
                 : found->confidence >= 0.6 ? "collective_likely"
                                            : "collective_suspect");
    fm_json_real(json, "confidence", found->confidence);
    fm_json_array(json, "reason_codes");
    for (size_t i = 0; i < FM_COUNT(codes); i++)
        if (found->codes >> i & 1)
            fm_json_text(json, NULL, codes[i]);
    fm_json_array_end(json);
    fm_json_object(json, "evidence");
    fm_json_integer(json, "marker_hits", found->markers);
    fm_json_integer(json, "synchronized_ranks", found->at.ranks);
    fm_json_integer(json, "expected_world_size", world_size);
    fm_json_real(json, "synchrony_ratio", found->synchrony);
    fm_json_integer(json, "peak_gap_bytes", found->gap);
    fm_json_real(json, "peak_gap_ratio", found->ratio);
    fm_json_real(json, "robust_zscore", found->zscore);
    fm_json_object_end(json);
    fm_digest_moment(json, found->member, found->time);
    fm_json_object_end(json);
}

static void write_results(fm_json *json, spikes *all, int64_t world_size,
                          const fm_collective_rules *rules)
{
    FM_EACH (each, all) {
        match_markers(each, rules);
        weigh(each, world_size, rules);
    }
    FM_KEEP(each, all, each->confidence >= rules->least_confidence);
    FM_SORT(all, by_interval);
    for (size_t i = 0; i < all->count;) {
        spike joined = all->items[i++];
        while (i < all->count && all->items[i].member == joined.member &&
               all->items[i].from <= joined.to)
            merge(&joined, &all->items[i++]);
        write_result(json, &joined, world_size);
    }
}

int fm_analyzer_collectives(fm_json *json, const char *key, const fm_digest *digest,
                            const fm_collective_rules *rules)
{
    spikes all = {0};
    int rc = gather(&all, digest, rules);
    rc = rc < 0 ? rc
                : fm_count_together(all.items, all.count, sizeof *all.items,
                                    (size_t)digest->world_size, span_of(rules->synchrony_window));
    fm_json_array(json, key);
    if (rc == 0)
        write_results(json, &all, digest->world_size, rules);
    fm_json_array_end(json);
    FM_RELEASE(&all);
    return rc;
}
