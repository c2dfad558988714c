/* What the job runs against on the host: its memory limit, /dev/shm and the OOM killer. */
#pragma once

#include "collect/budget.h"
#include "collect/cgroup.h"
#include "record/survey.h"

typedef struct fm_limits {
    const fm_roots *roots;
    fm_cgroup cgroup;
    int level;             /* of the cgroup's limit */
    int64_t kills_counter; /* as last read */
    int64_t limit_at, pressure_at, shm_at, shm_busy_until;
    int64_t used_then; /* by the job, at `pressure_at` */
    int64_t anonymous; /* the machine's such pages then; unknown under a cgroup's limit */
    fm_budget budget;
    fm_buf text;
} fm_limits;

/* Reads where the OOM counter stands. `pid` is the job's root, or 0 for this process. */
void fm_limits_open(fm_limits *out, fm_survey_host *host, const fm_roots *roots, int pid);

/* Brings up to date what is due in `host`, whose `used` is set. `pid` is negative once the root
 * has ended. */
void fm_limits_update(fm_survey_host *host, fm_limits *limits, int pid, int64_t now, bool thorough);

/* For when a process has ended: it may have been killed. */
void fm_limits_count_kills(fm_survey_host *host, fm_limits *limits);
void fm_limits_free(fm_limits *limits);
