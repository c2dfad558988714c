/* What changed between two jobs, space by space and line by line at the peak. */
#pragma once

#include "model/job.h"
#include "model/lines.h"

enum {
    FM_BEFORE,
    FM_AFTER,
    FM_SIDES
};

/* One line in both jobs. On a side where it held nothing, its file is NULL and its bytes 0. */
typedef struct fm_line_change {
    fm_line sides[FM_SIDES];
} fm_line_change;

/* The spaces of one name. Where a job has several, its fullest stands for them. */
typedef struct fm_space_change {
    const char *name;
    const fm_session *sessions[FM_SIDES]; /* NULL on a side that lacks it */
    uint32_t spaces[FM_SIDES];
    FM_VEC(fm_line_change) lines; /* the largest change first; empty unless both sides have lines */
} fm_space_change;

/* A zeroed one is empty. It must not outlive the jobs. */
typedef struct fm_diff {
    const fm_job *jobs[FM_SIDES];
    FM_VEC(fm_space_change) spaces;
} fm_diff;

int fm_diff_make(fm_diff *out, const fm_job *before, const fm_job *after);
void fm_diff_free(fm_diff *diff);

/* A level's peak on one side, or FM_UNKNOWN. */
int64_t fm_change_peak(const fm_space_change *change, int side, fm_level level);
/* Whether that is only a lower bound. */
bool fm_change_is_bound(const fm_space_change *change, int side, fm_level level);

static inline int64_t fm_line_growth(const fm_line_change *change)
{
    return change->sides[FM_AFTER].bytes - change->sides[FM_BEFORE].bytes;
}

static inline bool fm_change_is_estimate(const fm_line_change *change)
{
    return fm_line_is_estimate(&change->sides[FM_BEFORE]) ||
           fm_line_is_estimate(&change->sides[FM_AFTER]);
}
