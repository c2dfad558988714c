/* The HTML report: one file that works offline. Each appends to `out`, which keeps any failure. */
#pragma once

#include "analyze/findings.h"

typedef struct fm_html_run {
    const fm_job *job;
    const fm_findings *findings;
} fm_html_run;

void fm_render_html(fm_buf *out, fm_html_run run);

/* One row of a comparison. Either size may be FM_UNKNOWN. */
typedef struct fm_html_change {
    const char *space;
    const char *level;                /* "used", for a row about a space's peak; else NULL */
    const fm_frame *earlier, *later;  /* the line in each run, or NULL */
    int64_t before, after;
    bool estimated;
} fm_html_change;

/* Two runs side by side, under a table of what changed. */
void fm_render_html_pair(fm_buf *out, fm_html_run before, fm_html_run after,
                         const fm_html_change *changes, size_t count);
