/* When a job's spaces passed the thresholds or ran out. Alerts are worked out from the recording,
 * so they hold for a finished job too, and follow a change of threshold. */
#pragma once

#include "analyze/findings.h"

/* Per cent of a space's limit. */
typedef struct tui_thresholds {
    double warning, critical;
} tui_thresholds;

typedef struct tui_alert {
    const fm_session *session;
    uint32_t space;
    int rank;
    fm_severity severity;
    int64_t time;
    char text[160];
} tui_alert;

typedef FM_VEC(tui_alert) tui_alerts;

/* "80,95". */
int tui_thresholds_parse(tui_thresholds *out, const char *text);

/* FM_INFO below both, and where either size is unknown. */
fm_severity tui_severity_of(tui_thresholds thresholds, int64_t bytes, int64_t limit);

/* The level that comes nearest to the limit. */
fm_level tui_fullest_level(const fm_space *space);

/* Replaces `out`, newest first. */
int tui_alerts_gather(tui_alerts *out, const fm_job *job, tui_thresholds thresholds);
