/* Pass-or-fail questions about a job, for CI. What was not recorded never passes. */
#pragma once

#include "analyze/diff.h"
#include "analyze/findings.h"

typedef struct fm_gate {
    const char *name; /* "max_peak", "no_leak", "baseline" or "no_critical" */
    bool passed;
    const char *message;
} fm_gate;

/* A zeroed one is empty. */
typedef struct fm_gates {
    FM_VEC(fm_gate) list;
    fm_pool pool;
} fm_gates;

/* `space` is a name, or "gpu" for every GPU. */
int fm_gate_max_peak(fm_gates *gates, const fm_job *job, const char *space, int64_t bytes);
int fm_gate_no_leak(fm_gates *gates, const fm_job *job, const fm_findings *findings);
int fm_gate_no_critical(fm_gates *gates, const fm_job *job, const fm_findings *findings);
/* `tolerance` is the share by which a peak may exceed the baseline's. */
int fm_gate_baseline(fm_gates *gates, const fm_diff *diff, double tolerance);

bool fm_gates_passed(const fm_gates *gates);
void fm_gates_free(fm_gates *gates);
