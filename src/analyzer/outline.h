/* What the compatible `analyze` and `diagnose` commands work out. Sizes may be FM_UNKNOWN. */
#pragma once

#include "analyze/findings.h"

/* One space: of what the allocator held if that is known, else of what was used. */
typedef struct fm_outline {
    const fm_session *session;
    const fm_gauge *held, *used;
    int64_t mean; /* over time */
    int64_t rises, falls;
} fm_outline;

typedef FM_VEC(fm_outline) fm_outlines;

/* Every space of the job, the fullest first. */
int fm_outlines_of(fm_outlines *out, const fm_job *job);

/* The points, of 100, that a finding takes off the analyzer's score. They are 0 for the kinds that
 * the analyzer has counted itself. */
int fm_finding_penalty(const fm_finding *finding);

/* The shares of the card, and of the pool, from which each is a risk. */
#define FM_RISK_FULL 0.85
#define FM_RISK_FRAGMENTED 0.3

typedef struct fm_risk_figures {
    int64_t allocated, reserved, total; /* now */
    int64_t peak;
    int64_t stranded, pool; /* at one moment */
    int64_t ooms;
    bool fragmented; /* there is such a finding */
} fm_risk_figures;

typedef struct fm_risks {
    int64_t gap;
    double utilization, fragmentation; /* NaN if unknown */
    bool out_of_memory, nearly_full, fragmented;
} fm_risks;

fm_risks fm_risks_of(const fm_risk_figures *figures);
