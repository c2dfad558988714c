/* The gap between what the driver charges and the allocator's pool, and its spikes.
 * `hidden_memory`, `collective` and MemoryAnalyzer's `transient_spike` all ask here. */
#pragma once

#include "model/session.h"

typedef struct fm_gap_reading {
    int64_t time;
    double level; /* at its end */
    /* The most that it surely reached. The two figures are read at different moments, so the pool
     * is taken at the most that it can have been. */
    double high;
    double height; /* of a spike above the gap on both sides of it; 0 outside a spike */
} fm_gap_reading;

/* A zeroed one is empty, and one can be filled again. */
typedef struct fm_gap {
    FM_VEC(fm_gap_reading) readings; /* about evenly spaced */
    size_t merged;                   /* how many readings each stands for; 0 counts as 1 */
    FM_VEC(double) work;
} fm_gap;

typedef struct fm_spike_rules {
    double zscore;
    double ratio; /* of the card, which the gap must reach */
} fm_spike_rules;

/* Also the defaults of MemoryAnalyzer's thresholds. */
#define FM_SPIKE_RULES ((fm_spike_rules){.zscore = 2, .ratio = 0.05})

/* Fills it from a session's series, until `end`, with at most `most` readings. */
int fm_gap_measure(fm_gap *out, const fm_session *session, const fm_series *charged,
                   const fm_series *pool, int64_t end, size_t most);

/* Whether it is ever `ratio` of the card, either way. */
bool fm_gap_matters(const fm_gap *gap, double ratio, double card);

/* Sets each reading's `height`. `card` is its size, or 0 if that is unknown. */
int fm_gap_find_spikes(fm_gap *gap, fm_spike_rules rules, double card);

/* The reading of a spike at which the gap is widest, or NULL. */
const fm_gap_reading *fm_gap_widest_spike(const fm_gap *gap);

/* Whether a spike had fallen back by the end of a reading, which may be its own. */
static inline bool fm_gap_fell(const fm_gap_reading *spike, const fm_gap_reading *by)
{
    return by->level < spike->high - spike->height / 2;
}

void fm_gap_free(fm_gap *gap);
