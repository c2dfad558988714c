/* The text of source lines, read while the job runs: the files may be edited before anyone looks.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"

/* Keeps the last file read. A zeroed one is ready. */
typedef struct fm_sources {
    char path[PATH_MAX];
    int64_t modified, read_at; /* Unix time */
    fm_buf content;
    char line[240];
} fm_sources;

/* The line without its indent, valid until the next call. NULL if it cannot be read, or if the file
 * has changed since `loaded` (Unix time), for it may then not be what is running. */
const char *fm_sources_line(fm_sources *sources, const char *path, int line, int64_t loaded);
/* The same for the first line of `text`. NULL if it is blank. */
const char *fm_sources_trim(fm_sources *sources, const char *text);
void fm_sources_free(fm_sources *sources);
