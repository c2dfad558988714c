/* What the views call one of a job's sessions or spaces. */
#pragma once

#include "model/job.h"

/* What tells a file's session from the job's others, where no host or rank does: its file's name,
 * or its place among that file's runs. Else "". */
fm_label fm_session_tag(const fm_session *session, const fm_job *job);

typedef struct fm_long_label {
    char text[96];
} fm_long_label;

/* "gpu0". With several sessions that follows the tag, else the host, or the rank where each task
 * has a session of its own. */
fm_long_label fm_space_label(const fm_session *session, uint32_t space, const fm_job *job);
