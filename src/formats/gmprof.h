/* gmprof's .dat: a header of comments, then one reading of GPU memory a row. */
#pragma once

#include "formats/dates.h"
#include "formats/format.h"

extern const fm_file_format fm_gmprof_format;

/* A comment that only Floodmark writes, where the first rows are missing. */
#define FM_GMPROF_GAP "the GPU driver stopped answering, so readings are missing"

/* Zeroed but for `input` to begin with. */
typedef struct fm_gmprof {
    fm_input *input;
    /* The latest header's values as they were written, or "". */
    fm_label pid, include_children, device, interval, start_time;
    char command[1024];
    fm_dates dates; /* its first is the run's start */
    bool in_run;
} fm_gmprof;

typedef struct fm_gmprof_row {
    fm_label stamp; /* the date and time as written */
    int64_t time;   /* since the run's start */
    double mib;
    bool whole_device; /* its scope is "device_total", not "process" */
    bool starts_run;
} fm_gmprof_row;

/* Returns 1 with the next row, 0 at the end, or an error. A bad row is a warning on the input. */
int fm_gmprof_next(fm_gmprof_row *out, fm_gmprof *file);

/* Each appends its lines, in local time. `command` may be NULL. */
void fm_gmprof_put_header(fm_buf *out, const char *command, int pid, bool children,
                          const char *device, int64_t interval, int64_t start_unix_ns);
void fm_gmprof_put_row(fm_buf *out, int64_t unix_ns, int64_t bytes, bool whole_device);
void fm_gmprof_put_gap(fm_buf *out);
