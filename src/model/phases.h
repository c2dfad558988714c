/* Phases, by path and by time. */
#pragma once

#include "base/buf.h"
#include "model/session.h"

/* Finds or adds. */
int fm_session_phase(uint32_t *out, fm_session *session, uint32_t parent, const char *name);

/* Appends "train / forward". */
void fm_phase_path(fm_buf *out, const fm_session *session, uint32_t phase);

/* The phase entered last of those open at `time` in a rank (FM_UNKNOWN for any), or FM_NONE. */
uint32_t fm_phase_at(const fm_session *session, int rank, int64_t time);

typedef struct fm_phase_total {
    uint32_t phase;
    int64_t count, open, time;
    size_t first_peak, peak_count; /* among the summary's */
} fm_phase_total;

/* A zeroed one is empty. */
typedef struct fm_phase_summary {
    FM_VEC(fm_phase_total) phases; /* as in the session */
    FM_VEC(fm_phase_peak) peaks;   /* by phase, then by space */
} fm_phase_summary;

/* Takes a recorder's own sums, and works out those of other sources from spans and series. */
int fm_phases_summarise(fm_phase_summary *out, const fm_session *session);
void fm_phase_summary_free(fm_phase_summary *summary);
