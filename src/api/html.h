/* Saving the HTML report. */
#pragma once

#include "base/buf.h"

/* Writes a page to `path`, or to stdout for "-", and frees it. A file is replaced whole or not at
 * all. One that holds something other than HTML is refused, since it may be an input. */
int fm_html_save(const char *path, fm_buf *page);

int fm_report_save_html(const char *path, const fm_report *report);
int fm_diff_save_html(const char *path, const fm_report *before, const fm_report *after);
