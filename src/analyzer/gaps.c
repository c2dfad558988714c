/* The gap between what the driver charges and what the allocator has reserved. Each rank and device
 * is judged alone, and the worst of each class is reported. */
#include <math.h>

#include "analyze/stats.h"
#include "analyze/trend.h"
#include "analyzer/analyses.h"

#define LEAST_NOISE (32.0 * FM_MIB)
#define LEAST_DRIFT (64.0 * FM_MIB)

enum {
    SPIKE,
    DRIFT,
    IDLE,
    CLASSES,
    MOST_EVIDENCE = 5,
};

static const struct {
    const char *name, *evidence[MOST_EVIDENCE];
} classes[CLASSES] = {
    {"transient_spike",
     {"spike_count", "max_gap_bytes", "max_zscore", "mean_gap_bytes", "std_gap_bytes"}},
    {"persistent_drift",
     {"slope_bytes_per_sec", "r_squared", "p_value", "gap_start_bytes", "gap_end_bytes"}},
    {"fragmentation_like",
     {"avg_fragmentation_ratio", "max_fragmentation_ratio", "avg_gap_bytes", "sample_count"}},
};

typedef struct finding {
    bool critical;
    double confidence, size; /* the size is in bytes, and 0 if nothing was found */
    int64_t time;
    double evidence[MOST_EVIDENCE];
    const fm_digest_member *member;
    int64_t device;
} finding;

/* One device's samples that have a gap and a total. */
typedef struct track {
    const fm_digest_device *device;
    FM_VEC(uint32_t) rows;
    FM_VEC(double) room;
    double *gaps, *heights, *work;
    size_t count;
    double total;
} track;

static const fm_digest_sample *row(const track *t, size_t i)
{
    return &t->device->samples.items[t->rows.items[i]];
}

double fm_gap_doubt(const fm_digest_device *device, const fm_digest_sample *sample)
{
    const fm_digest_sample *first = device->samples.items;
    int64_t before = sample > first ? sample[-1].reserved : FM_UNKNOWN;
    int64_t after = sample + 1 < first + device->samples.count ? sample[1].reserved : FM_UNKNOWN;
    return fmax((double)FM_MAX(before, after) - (double)sample->reserved, 0);
}

static int gather(track *t, const fm_digest_device *device)
{
    size_t most = device->samples.count + 1;
    FM_TRY(FM_RESERVE(&t->rows, most));
    FM_TRY(FM_RESERVE(&t->room, 3 * most));
    t->device = device;
    t->gaps = t->room.items;
    t->heights = t->gaps + most;
    t->work = t->heights + most;
    t->count = 0;
    FM_EACH (sample, &device->samples) {
        if (!fm_has_gap(sample) || sample->total <= 0)
            continue;
        t->total = (double)sample->total;
        t->rows.items[t->count] = (uint32_t)(sample - device->samples.items);
        t->gaps[t->count++] = (double)(sample->used - sample->reserved);
    }
    return 0;
}

/* Sets each height above the robust trend, and returns how high a spike must be. The bar rises with
 * the number of samples as the largest of so much noise does. */
static double measure_heights(track *t, double zscore)
{
    double slope = t->count >= 8 ? fm_stats_slope(t->gaps, t->count) : 0;
    for (size_t i = 0; i < t->count; i++)
        t->work[i] = t->heights[i] = t->gaps[i] - slope * (double)i;
    double usual = fm_stats_median(t->work, t->count);
    double noise = fm_stats_noise(fm_stats_deviation(t->work, t->count, usual), t->count);
    for (size_t i = 0; i < t->count; i++)
        t->heights[i] -= usual;
    return zscore * fmax(noise, LEAST_NOISE);
}

/* Leaves a height above 0 only on the samples of a spike. */
static void isolate_spikes(track *t, double bar)
{
    for (size_t first = 0, end; first < t->count; first = end + 1) {
        for (end = first; end < t->count && t->heights[end] > bar;)
            end++;
        double before = first ? t->gaps[first - 1] : NAN;
        double after = end < t->count ? t->gaps[end] : NAN;
        /* More than a moment at either end is a step. */
        bool transient = (first && end < t->count) || end - first <= 2;
        for (size_t i = first; i < end; i++) {
            double height = t->gaps[i] - fmax(before, after) - fm_gap_doubt(t->device, row(t, i));
            t->heights[i] = transient && height > bar ? height : 0;
        }
        if (end < t->count)
            t->heights[end] = 0;
    }
}

static finding find_spike(track *t, const fm_gap_rules *rules)
{
    isolate_spikes(t, measure_heights(t, rules->zscore));
    size_t count = 0, top = 0;
    for (size_t i = 0; i < t->count; i++)
        if (t->heights[i] > 0 && (!count++ || t->gaps[i] > t->gaps[top]))
            top = i;
    if (!count)
        return (finding){0};
    fm_spread spread = fm_stats_spread(t->gaps, t->count);
    double z = (t->gaps[top] - spread.mean) / spread.deviation;
    return (finding){.critical =
                         z > 2 * rules->zscore && t->heights[top] >= rules->ratio * t->total,
                     .confidence = fmax(z, rules->zscore) / (3 * rules->zscore),
                     .size = t->heights[top],
                     .time = row(t, top)->time,
                     .evidence = {(double)count, t->gaps[top], z, spread.mean, spread.deviation}};
}

/* Leaves the spikes out, and so spoils `gaps` and `heights`. */
static finding find_drift(track *t, const fm_gap_rules *rules)
{
    size_t count = 0;
    int64_t last = 0;
    for (size_t i = 0; i < t->count; i++) {
        if (t->heights[i] > 0)
            continue;
        last = row(t, i)->time;
        t->work[count] = (double)(last - row(t, 0)->time) / FM_SECOND;
        t->gaps[count++] = t->gaps[i];
    }
    fm_fit fit = fm_stats_fit(t->work, t->gaps, count);
    double fitness = fit.r * fit.r;
    if (count < 5 || !(fit.slope > 0 && fitness >= rules->r_squared) ||
        !fm_trend_keeps_rising(t->gaps, count, LEAST_DRIFT))
        return (finding){0};
    return (finding){.critical = fitness > 0.85,
                     .confidence = fitness,
                     .size = fit.slope * t->work[count - 1],
                     .time = last,
                     .evidence = {fit.slope, fitness, fit.p, t->gaps[0], t->gaps[count - 1]}};
}

static finding find_idle_pool(const fm_digest_device *device, const fm_gap_rules *rules)
{
    double count = 0, sum = 0, worst = -INFINITY, pool = 0, gaps = 0, gap_count = 0;
    int64_t time = 0;
    FM_EACH (sample, &device->samples) {
        if (sample->total <= 0 || sample->reserved <= 0 || !fm_known(sample->allocated))
            continue;
        double share = (double)(sample->reserved - sample->allocated) / (double)sample->reserved;
        time = share > worst ? sample->time : time;
        worst = fmax(worst, share);
        pool = fmax(pool, (double)sample->reserved);
        sum += share;
        count++;
        gaps += fm_has_gap(sample) ? (double)(sample->used - sample->reserved) : 0;
        gap_count += fm_has_gap(sample);
    }
    if (count < 3 || sum / count < rules->fragmentation ||
        !fm_pool_is_idle(pool, (double)device->most_allocated, rules->fragmentation))
        return (finding){0};
    return (finding){.critical = sum / count > 0.5,
                     .confidence = sum / count / 0.6,
                     .size = pool - (double)device->most_allocated,
                     .time = time,
                     .evidence = {sum / count, worst, gap_count ? gaps / gap_count : NAN, count}};
}

static void judge(finding *found, track *t, const fm_gap_rules *rules)
{
    found[IDLE] = find_idle_pool(t->device, rules);
    fm_spread spread = fm_stats_spread(t->gaps, t->count);
    if (t->count < 3 || fmax(spread.most, -spread.least) < rules->ratio * t->total)
        return;
    found[SPIKE] = find_spike(t, rules);
    found[DRIFT] = find_drift(t, rules);
}

static void write_finding(fm_json *json, int class, const finding *found, int64_t affected)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "classification", classes[class].name);
    fm_json_text(json, "severity", found->critical ? "critical" : "warning");
    fm_json_real(json, "confidence", fmin(found->confidence, 1));
    fm_json_object(json, "evidence");
    for (size_t i = 0; i < MOST_EVIDENCE && classes[class].evidence[i]; i++)
        fm_json_real(json, classes[class].evidence[i], found->evidence[i]);
    fm_json_integer(json, "rank", found->member->rank);
    fm_json_integer(json, "device_id", found->device);
    fm_json_object_end(json);
    fm_json_real(json, "size", found->size);
    fm_json_integer(json, "affected", affected);
    fm_digest_moment(json, found->member, found->time);
    fm_json_object_end(json);
}

static int find_worst(finding *worst, int64_t *affected, track *t, const fm_digest *digest,
                      const fm_gap_rules *rules)
{
    FM_EACH (member, &digest->members) {
        FM_EACH (device, &member->devices) {
            finding found[CLASSES] = {0};
            FM_TRY(gather(t, device));
            judge(found, t, rules);
            for (int i = 0; i < CLASSES; i++) {
                found[i].member = member;
                found[i].device = device->id;
                affected[i] += found[i].size > 0;
                if (found[i].critical != worst[i].critical ? found[i].critical
                                                           : found[i].size > worst[i].size)
                    worst[i] = found[i];
            }
        }
    }
    return 0;
}

int fm_analyzer_gaps(fm_json *json, const char *key, const fm_digest *digest,
                     const fm_gap_rules *rules)
{
    finding worst[CLASSES] = {0};
    int64_t affected[CLASSES] = {0};
    track t = {0};
    int rc = find_worst(worst, affected, &t, digest, rules);
    FM_RELEASE(&t.rows);
    FM_RELEASE(&t.room);
    fm_json_array(json, key);
    for (int i = 0; i < CLASSES; i++)
        if (worst[i].member)
            write_finding(json, i, &worst[i], affected[i]);
    fm_json_array_end(json);
    return rc;
}
