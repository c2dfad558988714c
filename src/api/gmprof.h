/* `gmprof run`. */
#pragma once

#include "api/watch.h"

/* Runs `job->argv` and writes a row to `path` on each tick. `job`'s callback is not used. */
int fm_gmprof_run(fm_result **out, const fm_watch_options *job, const char *path);
