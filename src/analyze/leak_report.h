/* Puts growth that was judged a leak into words: its line, holder, time left and advice. */
#pragma once

#include "analyze/context.h"
#include "analyze/growth.h"

/* The search for a leak in one space, over the whole job or one stage of it. */
typedef struct fm_inquiry {
    fm_findings *findings;
    const fm_session *session;
    const fm_space *space;
    uint32_t index;
    fm_work work;
    bool stopped; /* the growth that is looked for ended before the job did */
    int64_t first_forward, last_training;
    int64_t least_time; /* for growth that nothing else bears out */
    fm_frame doubler;   /* took the last step of a pool that the growth fills; or no `file` */
} fm_inquiry;

/* `holder` may be NULL. `rate`, in bytes a second, is that of all the space's leaks together. */
int fm_leak_report(const fm_inquiry *q, const fm_grower *grower, const fm_holder *holder,
                   double rate);
