/* One sudden and lasting change of level, as when raw data is freed or a second model is loaded. */
#pragma once

#include <stddef.h>

typedef struct fm_shift {
    size_t at; /* the first value after it; 0 if there is none */
    double size;
} fm_shift;

/* Takes it out of evenly spaced values, by moving those before it. Falls that come again are a
 * sawtooth's and are left, as is one that undoes a like rise. */
fm_shift fm_shift_remove(double *values, size_t count);
