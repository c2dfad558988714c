/* When a series began to rise, once it had settled. */
#pragma once

#include "model/series.h"

typedef struct fm_onset {
    int64_t time;   /* FM_UNKNOWN if it never rose */
    int64_t base;   /* the level before */
    int64_t blur;   /* how far off `time` may be, beyond the readings' own spacing */
    bool unsettled; /* it grew from the start */
} fm_onset;

/* The smallest rise that counts. */
static inline int64_t fm_onset_least(int64_t peak)
{
    return FM_MAX(64 * FM_MIB, peak / 10);
}

/* The series lasts until `end`. It has settled once it has been level for `calm`. */
fm_onset fm_onset_of(const fm_series *series, int64_t peak, int64_t end, int64_t calm);
