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

/* Reads a capture that may still be growing, each byte once. */
typedef struct fm_follower fm_follower;

/* Reads all that is there. The session is the caller's, and must outlive the follower. */
int fm_follower_open(fm_follower **out, fm_session **session, const char *path, size_t resolution);

/* Makes the session what fm_capture_read() would give now. Returns 1 if that changed it, else 0.
 * Its strings and indices stay good, but its tables move and others' notes are dropped. */
int fm_follower_update(fm_follower *follower);
void fm_follower_free(fm_follower *follower);

/* Whether its recorder stopped before it had written one whole block. */
bool fm_capture_is_blank(const char *path);

/* The latest that a session's directory can have been made, in Unix nanoseconds. FM_UNKNOWN if its
 * name is not a session's. */
int64_t fm_capture_made(const char *path);

/* Whether it is a session's directory without a file, which its recorder may yet make. */
bool fm_capture_is_empty(const char *path);

/* Whether it is a session's directory whose recorder stopped before it had made any file. */
bool fm_capture_is_unwritten(const char *path);
