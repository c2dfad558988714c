/* The gap between what the driver charges and what the allocator has reserved. Each rank and device
 * is judged alone, and the worst of each class is reported. */
#include <math.h>

#include "analyze/gap.h"
#include "analyze/stats.h"
#include "analyze/trend.h"
#include "analyzer/analyses.h"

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
    fm_gap gap;
    FM_VEC(double) levels, seconds; /* room for one of each for every reading */
    double total;
} track;

double fm_gap_doubt(const fm_digest_device *device, const fm_digest_sample *sample)
{
    const fm_digest_sample *first = device->samples.items;
    int64_t before = sample > first ? sample[-1].reserved : FM_UNKNOWN;
    int64_t after = sample + 1 < first + device->samples.count ? sample[1].reserved : FM_UNKNOWN;
    return fmax((double)FM_MAX(before, after) - (double)sample->reserved, 0);
}

static int gather(track *t, const fm_digest_device *device)
{
    FM_TRY(FM_RESERVE(&t->levels, device->samples.count + 1));
    FM_TRY(FM_RESERVE(&t->seconds, device->samples.count + 1));
    t->device = device;
    t->gap.readings.count = 0;
    FM_EACH (sample, &device->samples) {
        if (!fm_has_gap(sample) || sample->total <= 0)
            continue;
        t->total = (double)sample->total;
        double level = (double)(sample->used - sample->reserved);
        FM_TRY(
            FM_PUSH(&t->gap.readings, (fm_gap_reading){sample->time, level,
                                                       level - fm_gap_doubt(device, sample), 0}));
    }
    return 0;
}

static finding describe_spikes(track *t, const fm_gap_rules *rules)
{
    const fm_gap_reading *top = fm_gap_widest_spike(&t->gap);
    if (!top)
        return (finding){0};
    size_t count = 0, spikes = 0;
    FM_EACH (reading, &t->gap.readings) {
        t->levels.items[count++] = reading->level;
        spikes += reading->height > 0;
    }
    fm_spread spread = fm_stats_spread(t->levels.items, count);
    double z = (top->level - spread.mean) / spread.deviation;
    return (finding){.critical = z > 2 * rules->zscore && top->height >= rules->ratio * t->total,
                     .confidence = fmax(z, rules->zscore) / (3 * rules->zscore),
                     .size = top->height,
                     .time = top->time,
                     .evidence = {(double)spikes, top->level, z, spread.mean, spread.deviation}};
}

/* Leaves the spikes out. */
static finding find_drift(track *t, const fm_gap_rules *rules)
{
    double *gaps = t->levels.items, *seconds = t->seconds.items;
    size_t count = 0;
    int64_t last = 0;
    FM_EACH (reading, &t->gap.readings) {
        if (reading->height > 0)
            continue;
        last = reading->time;
        seconds[count] = (double)(last - t->gap.readings.items[0].time) / FM_SECOND;
        gaps[count++] = reading->level;
    }
    fm_fit fit = fm_stats_fit(seconds, gaps, count);
    double fitness = fit.r * fit.r;
    if (count < 5 || !(fit.slope > 0 && fitness >= rules->r_squared) ||
        !fm_trend_keeps_rising(gaps, count, LEAST_DRIFT))
        return (finding){0};
    return (finding){.critical = fitness > 0.85,
                     .confidence = fitness,
                     .size = fit.slope * seconds[count - 1],
                     .time = last,
                     .evidence = {fit.slope, fitness, fit.p, gaps[0], gaps[count - 1]}};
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

static int judge(finding *found, track *t, const fm_gap_rules *rules)
{
    found[IDLE] = find_idle_pool(t->device, rules);
    if (!fm_gap_matters(&t->gap, rules->ratio, t->total))
        return 0;
    FM_TRY(fm_gap_find_spikes(&t->gap, (fm_spike_rules){rules->zscore, rules->ratio}, t->total));
    found[SPIKE] = describe_spikes(t, rules);
    found[DRIFT] = find_drift(t, rules);
    return 0;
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
            FM_TRY(judge(found, t, rules));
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
    fm_gap_free(&t.gap);
    FM_RELEASE(&t.levels);
    FM_RELEASE(&t.seconds);
    fm_json_array(json, key);
    for (int i = 0; i < CLASSES; i++)
        if (worst[i].member)
            write_finding(json, i, &worst[i], affected[i]);
    fm_json_array_end(json);
    return rc;
}
