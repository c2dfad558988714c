/* Keeps a Prometheus text file current, from a thread of its own so that its disk cannot hold up
 * sampling. Each version replaces the last atomically. */
#pragma once

#include "model/session.h"

typedef struct fm_textfile fm_textfile;

int fm_textfile_open(fm_textfile **out, const char *path);

/* Hands over the session as it now stands. Returns the failure, if any, of an earlier version. */
int fm_textfile_update(fm_textfile *textfile, fm_session *session);

/* Waits no longer than `deadline` for the last version. A thread that is stuck keeps the memory. */
void fm_textfile_free(fm_textfile *textfile, int64_t deadline);
