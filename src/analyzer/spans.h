/* One rank's phases: pairing their boundaries, and finding those that were open at a moment. */
#pragma once

#include "base/units.h"
#include "base/vec.h"

typedef struct fm_span_row {
    int64_t start, end, sequence, thread; /* it includes both ends */
    const char *path;                     /* a JSON array */
    const char *thread_name, *scope_id;   /* equal ids are the same pointer */
    uint32_t source;                      /* the caller's number for it */
    uint32_t outlaster;                   /* the nearest earlier span that ends later, or FM_NONE */
    /* Before pairing, each is just one boundary, at `start`. After it, this means no exit. */
    bool entry;
    bool collective;
} fm_span_row;

typedef FM_VEC(fm_span_row) fm_span_rows;

/* Turns boundaries, in any order, into linked spans. An exit without an entry is dropped, and an
 * entry without an exit ends at `last`. */
int fm_span_rows_pair(fm_span_rows *rows, int64_t last);

/* Sets each `outlaster`, in spans that are in order of their starts. */
void fm_span_rows_link(fm_span_rows *rows);

/* The next span open at `time`, going back from `after`; NULL starts, and ends, the walk. */
const fm_span_row *fm_span_rows_open(const fm_span_rows *rows, int64_t time,
                                     const fm_span_row *after);
