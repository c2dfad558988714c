/* gmprof's text report. */
#pragma once

#include "formats/gmprof.h"

/* Reads every row of a file that holds one run, and appends its report. */
int fm_render_gmprof(fm_buf *out, fm_gmprof *file);
