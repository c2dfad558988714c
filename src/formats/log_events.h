/* Turns what a log says about memory into a session of one moment. */
#pragma once

#include "base/oom_message.h"
#include "model/session.h"

/* Zeroed but for `session` to begin with. */
typedef struct fm_log {
    fm_session *session;
    size_t messages, warnings;
    fm_oom_message warning; /* the last with a size */
    const char *hint;       /* for the error, if the file proves to be no log; or NULL */
    bool sigkilled, cancelled, shm_full;
} fm_log;

int fm_log_refusal(fm_log *log, const fm_oom_message *message, int rank, uint32_t stack);

/* Notes what the line says of a kill, or of a full /dev/shm. */
int fm_log_ending(fm_log *log, const char *line);

/* FM_EABSENT if the log said nothing about running out of memory. */
int fm_log_finish(fm_log *log, const char *name);
