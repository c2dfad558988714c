/* Keeps a costly source to a share of one core, while letting it burst. Times are nanoseconds. */
#pragma once

#include "base/clock.h"
#include "base/units.h"

typedef struct fm_budget {
    double share;
    int64_t burst;   /* the time that can be saved up */
    int64_t paid_at; /* when, on the steady clock, all that was spent will have been earned */
} fm_budget;

/* The calling thread's CPU time: unlike the wall's, it does not grow on a loaded machine. */
static inline int64_t fm_budget_clock(void)
{
    return fm_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static inline void fm_budget_spend(fm_budget *budget, int64_t now, int64_t cost)
{
    budget->paid_at = FM_MAX(budget->paid_at, now) + (int64_t)((double)cost / budget->share);
}

static inline bool fm_budget_allows(const fm_budget *budget, int64_t now)
{
    return now >= budget->paid_at - (int64_t)((double)budget->burst / budget->share);
}
