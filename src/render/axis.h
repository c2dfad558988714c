/* Round numbers for a chart's axes. */
#pragma once

#include "base/units.h"

/* The top of an axis of sizes that reach `most`: the limit once that is near, else a round size. */
int64_t fm_axis_size_top(int64_t most, int64_t limit);

/* The least round step that gives a span at most `ticks` steps. */
int64_t fm_axis_time_step(int64_t span, int ticks);

/* "1:05" or "2:03:00", and "0.25 s" for steps under a second. */
fm_label fm_axis_time_label(int64_t time, int64_t step);
