/* Decides which of the memory that a GPU driver lists is the job's. */
#pragma once

#include "collect/gpu.h"
#include "record/survey.h"

typedef struct fm_job_process {
    int pid;
    uint64_t serial;
    bool forked;
} fm_job_process;

typedef struct fm_job_hint {
    uint64_t serial;
    size_t device;
    int64_t bytes;
} fm_job_hint;

/* The job, as it was before the drivers were read. */
typedef struct fm_claimants {
    FM_VEC(fm_job_process) processes;
    FM_VEC(fm_job_hint) hints;
    uint64_t tick;
    bool watched_from_start;
} fm_claimants;

typedef struct fm_claim {
    bool in_use;
    int64_t used;
    fm_survey_basis basis;
    size_t first_share, share_count;
} fm_claim;

typedef struct fm_claims {
    FM_VEC(fm_claim) by_device;
    FM_VEC(fm_survey_share) shares;
} fm_claims;

/* What earlier readings have shown. */
typedef struct fm_evidence fm_evidence;

int fm_evidence_open(fm_evidence **out, const fm_roots *roots);
void fm_evidence_free(fm_evidence *evidence);

/* A weaker basis than before must hold for two readings, unless the query is thorough; for the
 * first, `used` is unknown. */
int fm_claims_decide(fm_claims *out, fm_evidence *evidence, const fm_gpu_state *state,
                     const fm_claimants *job, const fm_gpu_query *query);
void fm_claims_free(fm_claims *claims);
