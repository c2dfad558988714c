/* `diff` and `check`, for the front ends. */
#pragma once

#include <stdbool.h>

#include "floodmark.h"

int fm_diff_write(FILE *out, const fm_report *before, const fm_report *after,
                  const fm_write_options *how);

typedef struct fm_peak_limit {
    const char *space;
    int64_t bytes;
} fm_peak_limit;

/* With no gate at all, any critical finding fails. */
typedef struct fm_check_options {
    const fm_peak_limit *limits;
    size_t limit_count;
    bool no_leak;
    const fm_report *baseline; /* or NULL */
    double tolerance;          /* the share by which a peak may exceed the baseline's */
} fm_check_options;

int fm_check_write(bool *passed, FILE *out, const fm_report *report, const fm_check_options *gates,
                   const fm_write_options *how);
