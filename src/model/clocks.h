/* Puts the sessions of a job on one clock, though their hosts' clocks disagree. */
#pragma once

#include "model/job.h"

typedef struct fm_alignment {
    int64_t offset; /* add it to a session's times */
    int64_t skew;   /* how far its host's clock is taken to be ahead of the first session's */
    int64_t doubt;  /* how wrong that may be */
} fm_alignment;

/* Fills one alignment for each of the job's sessions.
 *
 * Sessions of one host share a clock. Between hosts, skew is measured where the same phases end,
 * since ranks wait for each other there. Without phases it is the shift that both the ranks' starts
 * and their ends show: a late start alone is no skew. */
int fm_clocks_align(fm_alignment *out, const fm_job *job);
