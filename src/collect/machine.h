/* The machine's memory, and its shared-memory file system. */
#pragma once

#include "collect/pseudo.h"

/* Bytes, or FM_UNKNOWN. */
typedef struct fm_capacity {
    int64_t limit, used;
} fm_capacity;

/* `used` leaves out the cache that the kernel can drop. */
fm_capacity fm_machine_memory(fm_buf *scratch, const fm_roots *roots);

/* Points `roots->shm` at the /dev/shm that `pid` sees, if that is another than ours. */
void fm_machine_find_shm(fm_roots *roots, int pid);
fm_capacity fm_machine_shm(const fm_roots *roots);
