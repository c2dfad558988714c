/* A process's proportional set size: each page divided by the number of processes that map it.
 *
 * The kernel walks every page table to answer, so this is never called on the sampling thread.
 */
#pragma once

#include "collect/proc.h"

typedef struct fm_smaps {
    int64_t proportional[FM_PAGE_KINDS];
    int64_t anon;          /* resident at that moment, shared or not */
    int64_t private_clean; /* nearly all file pages that no other process maps */
    int64_t private_dirty; /* written pages that no other process maps */
} fm_smaps;

int fm_smaps_read(fm_smaps *out, fm_buf *scratch, const fm_roots *roots, int pid);
