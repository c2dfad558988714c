/* The sessions that a report covers. A zeroed job is empty. */
#pragma once

#include "model/session.h"

typedef struct fm_job {
    FM_VEC(fm_session *) sessions; /* owned; oldest first */
    FM_VEC(const char *) warnings; /* about input that belongs to no session */
    bool one_node;                 /* other nodes' recordings were not looked for */
    bool left_out;          /* a rank that these sessions lack has a recording that is not shown */
    const char *superseded; /* the warning that a newer run has no recording, or NULL */
    fm_pool pool;
} fm_job;

/* Takes the session, and frees it on failure. */
int fm_job_add(fm_job *job, fm_session *session);
int fm_job_warn(fm_job *job, const char *text);
void fm_job_free(fm_job *job);
