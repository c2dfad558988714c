/* Reading one session of a capture from disk. */
#pragma once

#include "model/session.h"
#include "os/file.h"

typedef enum fm_depth {
    FM_DEPTH_IDENTITY, /* its id, job, host, command and start */
    FM_DEPTH_OUTCOME,  /* also its status, peaks and lines, but not every series */
    FM_DEPTH_ALL,
} fm_depth;

/* Appends the names of a session directory's segments, oldest first. */
int fm_capture_segments(fm_names *out, const char *directory);

/* `path` is a session's directory or one segment. Damage becomes warnings in the session. */
int fm_capture_read(fm_session **out, const char *path, fm_depth depth, size_t resolution);
