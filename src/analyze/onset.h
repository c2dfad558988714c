/* When a series began to rise, once it had settled. */
#pragma once

#include "model/series.h"

typedef struct fm_onset {
    int64_t time;   /* FM_UNKNOWN if it never rose */
    int64_t base;   /* the level before */
    int64_t blur;   /* how far off `time` may be, beyond the readings' own spacing */
    bool unsettled; /* it grew from the start */
} fm_onset;

typedef struct fm_onset_rules {
    int64_t peak, end; /* of the series */
    int64_t calm;      /* it has settled once it has been level for so long, */
    int64_t loaded;    /* and holds so much */
    int64_t ready;     /* a calm counts only from then */
    bool imported;     /* it begins after the imports, so there is little start-up to outlast */
} fm_onset_rules;

/* The smallest rise that counts. */
static inline int64_t fm_onset_least(int64_t peak)
{
    return FM_MAX(64 * FM_MIB, peak / 10);
}

fm_onset fm_onset_of(const fm_series *series, fm_onset_rules rules);
