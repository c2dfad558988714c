/* Finds the sessions under the paths that a user gave, and reads the wanted ones. */
#pragma once

#include "model/job.h"

#define FM_DEFAULT_DIRECTORY "floodmark-runs"

typedef struct fm_load_options {
    const char *const *paths; /* none means FM_DEFAULT_DIRECTORY; "-" is stdin */
    size_t path_count;
    const char *session;  /* an id or a unique start of one; NULL for the newest job */
    bool list;            /* every session, each without its full series */
    bool every_reading;   /* thin no series, whatever memory that takes */
    bool unread_captures; /* give captures only their identity, and the resolution that is due */
    bool one_node;        /* the paths are one recorder's, so other nodes' ranks are not missed */
} fm_load_options;

/* Adds to `out`. FM_EINPUT if nothing can be read; what is skipped becomes a warning. */
int fm_load(fm_job *out, const fm_load_options *options);
