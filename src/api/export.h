/* `export`, for the front ends. */
#pragma once

#include "floodmark.h"

#define FM_EXPORT_FORMATS "csv, gmprof, perfetto, pprof, prometheus or stormlog"

/* Reads a job with every reading that the format can hold. */
int fm_export_open(fm_report **out, const char *format, const fm_read_options *from);

/* Writes to the file `to`, or to stdout if that is NULL or "-". `space` may be NULL. */
int fm_export_report(const char *to, const char *format, const char *space,
                     const fm_report *report);

/* Writes the warnings about what was read, one to a line. */
int fm_warnings_write(FILE *out, const fm_report *report);
