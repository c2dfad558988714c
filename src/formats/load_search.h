/* The sessions that a load has found, of which it reads some whole. */
#pragma once

#include <limits.h>

#include "formats/load.h"

/* The fewest points in each of a space's series. */
enum {
    LEAST_RESOLUTION = 256
};

typedef struct candidate {
    fm_session *session; /* of a capture, only its identity; NULL once handed on */
    size_t argument;     /* the path that led to it */
    size_t file;         /* shared by sessions that are only ever shown together */
    bool capture, wanted;
    bool retried; /* it did not succeed, and a later attempt took its place in the same run */
    bool ended;   /* whether `session` says how and when */
    bool running; /* known with `ended` */
    int rc;       /* of reading it whole */
    const char *error;
} candidate;

typedef struct search {
    const fm_load_options *options;
    fm_job *out;
    FM_VEC(candidate) found;
    size_t argument, files, wanted;
    char blank[PATH_MAX];     /* the last capture that was cut before its first block, or "" */
    char unwritten[PATH_MAX]; /* the latest session without a file, or "" */
    char unread[PATH_MAX]; /* the latest under this path that gave nothing, for any reason, or "" */
} search;

/* Marks the candidates that the options ask for as wanted, and warns of ranks that are left out. */
int fm_load_choose(search *state);
