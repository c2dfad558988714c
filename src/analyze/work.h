/* When a job's own code ran: as a whole, and in programs that it runs one after another. */
#pragma once

#include "model/session.h"

typedef struct fm_work {
    int64_t start; /* of the job, or of the stage's process */
    int64_t from;  /* most imports were over */
    int64_t to;    /* the program ended, or died of a refused request */
    int64_t idle;  /* from then to `to` it only slept; or FM_UNKNOWN */
    bool exact;    /* `to` leaves out the runtime's teardown */
    bool ran_out;  /* it died for want of the space */
} fm_work;

fm_work fm_work_of(const fm_session *session, uint32_t space);

/* When a process's program ended; the session's end if it had not. */
int64_t fm_program_end(const fm_session *session, const fm_process *process);

enum {
    FM_STAGES = 4
};

/* The first few large programs that are only a part of the job: a script's steps, a sweep's runs,
 * or ranks before and after a restart. Ending one frees its memory, so over the whole job their
 * growth looks like a flat sawtooth. A space without lines has the stretches between a whole card's
 * idle times, or the one before a refusal. `whole` is where the whole job's work ends.
 * Returns how many there are. */
size_t fm_stages_of(fm_work out[FM_STAGES], const fm_session *session, uint32_t space,
                    int64_t whole);
