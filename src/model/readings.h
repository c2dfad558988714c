/* What a recording says where a GPU's driver failed it. */
#pragma once

#include "model/session.h"

/* Captures hold these leads and this reason, so they must not change. */
#define FM_NOTE_NO_GPU "No GPU, so only the host is recorded: "
#define FM_NOTE_NO_READINGS "Readings from the GPU driver are missing: "
#define FM_NOTE_LONG_HANG "The GPU driver hung for long, "
#define FM_DRIVER_HUNG "the GPU driver does not answer"

/* A driver that gives no readings for longer than this had more than a hiccup. */
#define FM_HICCUP (5 * FM_SECOND)

bool fm_session_has_gpu(const fm_session *session);

/* Whether the driver hung for more than a hiccup or from the start, so that the job may have used
 * cards of which the session has no trace. */
bool fm_session_driver_hung(const fm_session *session);

/* Whether a GPU's used memory went unread for more than a hiccup. Never true of another tool's
 * file, or where there was no driver to read. */
bool fm_space_has_gap(const fm_session *session, const fm_space *space);

/* The level that gives a space's peak: its main one, or a GPU's pool where the driver missed that.
 * A card charges at least the pool, which is still known when its driver is not. */
fm_level fm_space_peak_level(const fm_space *space);
int64_t fm_space_peak(const fm_space *space);

/* One level's peak. Where used or everyone's is known, it is at least such a pool. */
int64_t fm_level_peak(const fm_space *space, fm_level level);

/* Whether the used peak is known only as a lower bound. */
bool fm_peak_is_bound(const fm_session *session, const fm_space *space);
