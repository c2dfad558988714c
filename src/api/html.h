/* Saving the HTML report. */
#pragma once

#include "floodmark.h"

/* These write to `path`, or to stdout for "-". A file is replaced whole or not at all. One that
 * holds something other than HTML is refused, since it may be an input. */
int fm_report_save_html(const char *path, const fm_report *report);
int fm_diff_save_html(const char *path, const fm_report *before, const fm_report *after);
