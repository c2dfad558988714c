#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether evenly spaced readings are nothing but noise about a curve that levels off, and fit that
 * better than any that keeps growing. A plateau counts only beyond its first `grace` readings. */
bool fm_settles(const double *values, size_t count, double grace);
