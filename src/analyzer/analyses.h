/* The analyses behind the Python analyzers. Each writes figures as JSON; Python adds the words. */
#pragma once

#include "analyzer/digest.h"

typedef struct fm_gap_rules {
    double ratio, zscore, r_squared, fragmentation;
} fm_gap_rules;

typedef struct fm_collective_rules {
    double least_samples, least_bytes, least_ratio, zscore;
    double marker_window, padding, synchrony_window; /* nanoseconds */
    double least_synchrony, least_confidence;
} fm_collective_rules;

/* Each adds one member, `key`, from a finished digest. */
int fm_analyzer_gaps(fm_json *json, const char *key, const fm_digest *digest,
                     const fm_gap_rules *rules);
int fm_analyzer_collectives(fm_json *json, const char *key, const fm_digest *digest,
                            const fm_collective_rules *rules);
int fm_analyzer_first_cause(fm_json *json, const char *key, const fm_digest *digest);

static inline bool fm_has_gap(const fm_digest_sample *sample)
{
    return fm_known(sample->used) && fm_known(sample->reserved);
}

/* How much of a sample's gap may be only the pool changing between the allocator's reading and the
 * driver's. */
double fm_gap_doubt(const fm_digest_device *device, const fm_digest_sample *sample);

/* Whether a pool is mostly unused even at its fullest. Otherwise what is free in it is cache that
 * gets reused. */
static inline bool fm_pool_is_idle(double most_reserved, double most_allocated, double share)
{
    double idle = most_reserved - most_allocated;
    return idle >= (double)(256 * FM_MIB) && idle >= share * most_reserved;
}

/* One profiled call. Sizes are bytes, or NaN if unknown. */
typedef struct fm_call {
    uint32_t function; /* numbered from 0 */
    double seconds, start;
    double before, after, peak, reserved, allocated;
} fm_call;

typedef struct fm_call_rules {
    double leak_ratio, fragmentation, inefficiency, slow_percentile, memory_percentile, least_calls;
} fm_call_rules;

/* Adds "patterns" and "insights". The calls are in order of time, and `names` has one for each
 * function. */
int fm_analyzer_calls(fm_json *json, const fm_call *calls, size_t count, const char *const *names,
                      size_t functions, const fm_call_rules *rules);

/* Adds what there is to say of evenly spaced levels, in bytes. At least 5 are needed. */
int fm_analyzer_levels(fm_json *json, const double *levels, size_t count);
