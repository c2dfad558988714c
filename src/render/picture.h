/* A job's timelines as a PNG, with no help from Python. */
#pragma once

#include "analyze/findings.h"

/* A chart for each of the most urgent spaces, stacked by line. */
int fm_render_png(fm_buf *out, const fm_job *job, const fm_findings *findings);
