/* The analyses that compare a job's ranks. */
#pragma once

#include "analyze/findings.h"
#include "model/clocks.h"
#include "model/ranks.h"

typedef struct fm_across {
    const fm_job *job;
    fm_ranks ranks;
    fm_alignment *clocks; /* by session */
} fm_across;

/* Fills a zeroed one, whose `ranks` and `clocks` are the caller's to free even if it fails. */
int fm_across_open(fm_across *out, const fm_job *job);

/* Runs them all, after the analyses of single sessions. */
int fm_analyze_across(fm_findings *findings, const fm_job *job);

/* One analysis to a file. */
int fm_find_first_rank(fm_findings *findings, const fm_across *across);
int fm_find_collective(fm_findings *findings, const fm_across *across);
int fm_find_stray_context(fm_findings *findings, const fm_across *across);
