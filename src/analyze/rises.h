/* Which rank rose first. `first_rank` and MemoryAnalyzer both ask here. */
#pragma once

#include "analyze/onset.h"
#include "model/clocks.h"

/* One rank's memory. Times are those of its series. */
typedef struct fm_rise {
    const void *owner;
    int64_t rank;
    const fm_series *series; /* not empty */
    int64_t peak, end;
    int64_t interval; /* between readings; may be FM_UNKNOWN */
    fm_alignment clock;
    bool tracked;  /* by a tracker inside the job, which starts after the imports */
    int64_t ready; /* until then it is known to have been starting up; else 0 */

    /* fm_rises_find() sets the rest. */
    fm_onset onset;
    int64_t least; /* the smallest rise that counts */
    int64_t time;  /* by which ranks are compared: at first the onset's. FM_UNKNOWN for no rise. */
    int64_t size;  /* and then by this: at first from the level before to the peak */
    int64_t grain; /* how closely `onset.time` is known */
    bool start_up; /* it rose while it loaded, or before all ranks had started */
} fm_rise;

typedef FM_VEC(fm_rise) fm_rises;

typedef struct fm_lead {
    size_t risen;  /* how many rose */
    int64_t time;  /* of the first over the second; FM_UNKNOWN unless two rose */
    bool clear;    /* one alone rose, or led by more than the readings can be off */
    bool doubtful; /* the hosts' clocks could explain the lead */
} fm_lead;

/* Finds each rank's rise after start-up. The caller may then drop a rise, or measure its `time` and
 * `size` in another way. */
int fm_rises_find(fm_rises *rises);

/* Drops the rises that only catch up with the other ranks, and sorts: the earliest first, then the
 * larger, and last those that never rose. */
int fm_rises_order(fm_lead *out, fm_rises *rises);

/* On the job's common clock. */
static inline int64_t fm_rise_moment(const fm_rise *rise)
{
    return fm_known(rise->time) ? rise->time + rise->clock.offset : INT64_MAX;
}
