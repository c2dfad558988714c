/* With a recorder for each task, each sees the job's other tasks on its host as other jobs. */
#pragma once

#include "model/job.h"

/* A zeroed one is empty. It must not outlive the job. */
typedef struct fm_kin {
    const fm_job *job;
    fm_map last;              /* the last session of each job on each host */
    FM_VEC(uint32_t) earlier; /* chains the rest */
} fm_kin;

int fm_kin_index(fm_kin *out, const fm_job *job);
void fm_kin_free(fm_kin *kin);

/* What the job's other sessions used of a session's space, at one of its times. */
int64_t fm_kin_at(const fm_kin *kin, const fm_session *session, uint32_t space, int64_t time);
