/* The lines of a space whose memory keeps growing. */
#pragma once

#include "analyze/trend.h"
#include "model/lines.h"

typedef struct fm_grower {
    fm_frame frame; /* as in fm_line; its `file` is NULL where there is only a level */
    uint32_t stack; /* of its largest site, or FM_NONE */
    int rank;       /* FM_UNKNOWN if it grows in several */
    bool inferred, estimated;
    fm_trend trend; /* FM_TREND_TOO_SHORT or FM_TREND_GROWING */
} fm_grower;

typedef FM_VEC(fm_grower) fm_growers;

/* Fills `out`, largest first. Imports are left out. Where no single line grows but their sum does,
 * that is the one entry. */
int fm_growers_of(fm_growers *out, const fm_session *session, uint32_t space, fm_trend_rules rules);
