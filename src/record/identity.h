/* Which job a session belongs to, as its launcher's variables tell. */
#pragma once

#include "model/session.h"

/* Names a job outright, for launchers that give no id. */
#define FM_JOB_VARIABLE "FLOODMARK_JOB_ID"

/* Sets the session's job id, world size and first rank from the environment of a process, or from
 * our own if `pid` is 0. Returns 1 if that changed them. */
int fm_identity_learn(fm_session *session, int pid);
