/* Which of a recording's closed files to delete, to stay within a budget. */
#pragma once

#include "base/units.h"

#include <stddef.h>

/* A limit that is not positive is off. */
typedef struct fm_retention {
    int64_t max_bytes;
    int64_t max_files;
} fm_retention;

/* How many of the oldest must go. `sizes` is oldest first, and its last `kept` always stay. */
size_t fm_retention_excess(fm_retention budget, const int64_t *sizes, size_t count, size_t kept);
