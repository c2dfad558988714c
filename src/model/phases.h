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
