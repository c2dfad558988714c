/* The HTML report: one file that works offline. Each appends to `out`, which keeps any failure. */
#pragma once

#include "analyze/diff.h"
#include "analyze/findings.h"

typedef struct fm_html_run {
    const fm_job *job;
    const fm_findings *findings;
} fm_html_run;

void fm_render_html(fm_buf *out, fm_html_run run);

/* Two runs side by side, under a table of what changed. */
void fm_render_html_diff(fm_buf *out, fm_html_run before, fm_html_run after, const fm_diff *diff);
