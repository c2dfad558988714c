/* Options structs, as compiled by a caller that may be older or newer than the library. */
#pragma once

#include <string.h>

#include "base/units.h"

/* Copies what both know of, and leaves the rest zero. NULL gives all defaults. */
static inline void fm_options_copy(void *out, size_t size, const void *given)
{
    memset(out, 0, size);
    if (given)
        memcpy(out, given, FM_MIN(size, *(const size_t *)given));
}
