/* A job's timelines as a picture. */
#pragma once

#include "analyze/findings.h"

/* A chart for each of the most urgent spaces, stacked by line, with no help from Python. */
int fm_render_png(fm_buf *out, const fm_job *job, const fm_findings *findings);

/* The same charts as JSON, for the Python package to draw. */
int fm_render_plot_data(fm_buf *out, const fm_job *job, const fm_findings *findings);

#define FM_PICTURE_SPACES 8

typedef struct fm_pictured {
    const fm_session *session;
    uint32_t space;
    double urgency;
} fm_pictured;

/* Fills `out` with the most urgent, and returns how many spaces there are in all. */
size_t fm_picture_choose(fm_pictured out[FM_PICTURE_SPACES + 1], const fm_job *job,
                         const fm_findings *findings);

/* Appends "gpu0  peak 2.0 GiB of 8.0 GiB". */
void fm_picture_title(fm_buf *out, fm_pictured shown, bool with_session);
