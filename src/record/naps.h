/* Whether a process slept before it ended. A leak stops growing then, as a full cache does, but a
 * job with a full cache goes on working. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Times are the session's. A zeroed one has seen nothing. */
typedef struct fm_naps {
    int64_t allocated;  /* when the process last did */
    int64_t cpu, still; /* its CPU time, and since when that has not moved */
    int64_t from, to;   /* its latest nap */
} fm_naps;

/* Call it on each tick. It asks the kernel only for a few seconds after each allocation. */
void fm_naps_update(fm_naps *naps, int pid, bool allocated, int64_t now);

/* When the nap began that ended just before `now`, or FM_UNKNOWN. */
int64_t fm_naps_last(const fm_naps *naps, int64_t now);
