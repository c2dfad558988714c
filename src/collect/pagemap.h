/* Counting the pages that only one process maps. Unlike smaps_rollup, pagemap can be read in part,
 * and any part gives a lower bound. It walks page tables too, so never on the sampling thread. */
#pragma once

#include "base/vec.h"
#include "collect/pseudo.h"

typedef struct fm_page_run {
    uint64_t first, end; /* page numbers */
} fm_page_run;

/* Ascending, and apart from each other. */
typedef FM_VEC(fm_page_run) fm_page_runs;

typedef struct fm_exclusive {
    int64_t anon;  /* bytes */
    int64_t other; /* of files and shared memory */
} fm_exclusive;

/* Replaces `out` with the mappings that may have resident pages. */
int fm_pagemap_mappings(fm_page_runs *out, fm_buf *scratch, const fm_roots *roots, int pid);

/* The bytes that the runs span. */
int64_t fm_pagemap_span(const fm_page_runs *runs);

/* Counts within `runs`. Unless it is NULL, `found` becomes runs that cover the anonymous pages. */
int fm_pagemap_count(fm_exclusive *out, fm_page_runs *found, const fm_page_runs *runs,
                     const fm_roots *roots, int pid);
