/* Asking a running job to give back what its allocators only cache. */
#pragma once

#include "model/session.h"

/* Each Python process of the job collects its garbage and empties PyTorch's and CuPy's caches, when
 * it next allocates. Returns once the recorder has the request. FM_EABSENT, and why, unless the
 * session is running on this machine, as this user, with the agent. */
int fm_session_free_caches(const fm_session *session);
