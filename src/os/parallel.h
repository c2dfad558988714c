/* Spreads independent pieces of work over the cores that we may use. */
#pragma once

#include <stddef.h>

/* Calls `work` once for each index below `count`, in any order and on any thread, and returns when
 * all are done. Where no thread can be started, the caller's does it all. */
void fm_parallel_for(size_t count, void (*work)(size_t index, void *context), void *context);
