/* A column of times, as loggers write them and as spreadsheets save them again. */
#pragma once

#include "base/units.h"

/* A zeroed one has read nothing. */
typedef struct fm_dates {
    bool begun, zoned;
    bool dayless;                   /* the column has only times of day */
    bool may_be_hourless, hourless; /* or, if the caller allows it, only minutes and seconds */
    int64_t latest;                 /* of those, from the first midnight */
    int64_t unit;                   /* of a bare number, in nanoseconds; 0 for dates */
    int64_t first[2]; /* taking "01/02/2024" month first and day first, each as if in UTC */
} fm_dates;

/* Reads a date and time, a time of day, a Unix time, a spreadsheet's serial day or a count of
 * seconds. Sets `out` to the nanoseconds since the first, negative if it is earlier, and returns
 * what follows, or NULL.
 */
const char *fm_dates_read(int64_t *out, fm_dates *dates, const char *text);

/* The first, in Unix nanoseconds, taking a time with no zone for local. FM_UNKNOWN if it names no
 * day, or either of two. */
int64_t fm_dates_start(const fm_dates *dates);
