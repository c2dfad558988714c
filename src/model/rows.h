/* A space's levels as rows in time, for formats that hold one value a row. */
#pragma once

#include "model/session.h"

typedef struct fm_row {
    int64_t time;
    int64_t levels[FM_LEVELS]; /* each the highest since the previous row, so no peak is lost */
} fm_row;

/* Zeroed but for `session` and `space` to begin with. */
typedef struct fm_rows {
    const fm_session *session;
    uint32_t space;
    size_t next[FM_LEVELS];
    int64_t time;
    bool begun, unsettled; /* the last row showed a high that did not last */
} fm_rows;

/* There is a row wherever a level changed, and one at the session's end. */
bool fm_rows_next(fm_row *out, fm_rows *rows);
