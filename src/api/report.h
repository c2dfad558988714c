/* What stands behind the public fm_report. */
#pragma once

#include "analyze/findings.h"
#include "formats/input.h"
#include "formats/load.h"

struct fm_report {
    fm_job job;
    fm_findings findings;
};

fm_load_options fm_load_options_from(const fm_read_options *given);

int fm_report_load(fm_report **out, const fm_load_options *options);

/* Writes and frees the text. */
int fm_stream_write(FILE *out, fm_buf *text);
