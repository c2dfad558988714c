/* The job's host memory, with every shared page counted once. */
#pragma once

#include "record/survey_rollup.h"
#include "record/survey_tree.h"

typedef struct fm_host {
    int64_t used, used_high;
    bool uncorrected; /* a member's smaps_rollup cannot be read, so `used` may be too low */

    int64_t page_size;
    int64_t doubt;       /* how far `used` may have drifted since a correction was asked for */
    int64_t doubt_asked; /* what it was then */
    int64_t others;      /* the lowest that everyone else has used since the last correction */
    fm_rollup *rollup;
    int64_t peak;
    unsigned unsettled; /* ticks to wait, since a member ended or had a new image */
    unsigned waited;    /* such ticks since a correction was asked for */
    int false_alarms;   /* in a row: each halves the weight of everyone's use */
    int vain_pilots;    /* in a row: each raises what the next must wait for */
    bool found_much;    /* the last correction did, so the next is urgent */
    bool missing_much;  /* as everyone's use suggests */
    bool newcomers;     /* a process has forked since a round was asked for */
    bool asked, asked_for_others;
    fm_rollup_round *answer;
    int64_t answered_at, corrected_at, skimmed_at, spacing, cost;
    fm_budget budget;
} fm_host;

int fm_host_open(fm_host *out, const fm_roots *roots);
void fm_host_free(fm_host *host);

/* Call these before and after fm_tree_update(): a correction must be older than the readings that
 * it is applied to. */
void fm_host_prepare(fm_host *host);
void fm_host_update(fm_host *host, fm_tree *tree, int64_t now);

/* Brings the next correction forward if the use of the whole cgroup or machine has risen by more
 * than the job's, as it does under copy-on-write. The figures must be of this tick. `anonymous` is
 * preferred where it is known: the kernel's own memory and its lists of free pages do not move it.
 */
void fm_host_compare(fm_host *host, const fm_tree *tree, int64_t everyone, int64_t anonymous);
