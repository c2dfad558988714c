/* Numbers as programs and spreadsheets write them, whatever the locale: "1234.5", "1 234,5",
 * "1,234.5", "1.2345E+03". */
#pragma once

#include "base/units.h"

typedef struct fm_number {
    long double value; /* exact for any 64-bit integer */
    /* ',' or '.' where that might equally mark thousands, as in "1,234", else 0. `value` takes it
     * for the decimal mark. */
    char doubtful;
    bool scientific;  /* a spreadsheet that writes so has usually dropped digits */
    const char *rest; /* what follows the number and any spaces */
} fm_number;

/* False unless `text`, after any spaces, starts with a number. */
bool fm_number_read(fm_number *out, const char *text);

/* `value` times `unit`, rounded. FM_UNKNOWN if that is negative or more than FM_BYTES_MAX. */
int64_t fm_number_bytes(long double value, int64_t unit);

/* The bytes in the unit that `*text` starts with ("bytes", "B", "KiB", "MB", "G", ...), which it
 * moves past, or 0. The tools that are read here mean powers of 1024 by all of them. */
int64_t fm_number_unit(const char **text);
