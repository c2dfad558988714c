/* The machine's memory, and its shared-memory file system. */
#pragma once

#include "collect/pseudo.h"

/* Bytes, or FM_UNKNOWN. */
typedef struct fm_capacity {
    int64_t limit, used;
} fm_capacity;

/* `used` leaves out the cache that the kernel can drop. */
fm_capacity fm_machine_memory(fm_buf *scratch, const fm_roots *roots);

/* All processes' anonymous pages, from what fm_machine_memory() has just left in `scratch`. */
int64_t fm_machine_anonymous(const fm_buf *scratch);

/* Points `roots->shm` at the /dev/shm that `pid` sees, if that is another than ours. */
void fm_machine_find_shm(fm_roots *roots, int pid);
fm_capacity fm_machine_shm(const fm_roots *roots);
