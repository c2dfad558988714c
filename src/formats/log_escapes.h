/* Text that was escaped on its way into a log: by Docker's json-file driver, a structured logger,
 * a notebook, or Python's repr(). */
#pragma once

#include "base/buf.h"

/* A zeroed one has seen nothing. JSON may be indented, so a key lasts from line to line. */
typedef struct fm_log_escapes {
    enum {
        FM_LOG_KEY_OTHER,
        FM_LOG_KEY_OUTPUT, /* its strings are what the job printed */
        FM_LOG_KEY_SOURCE, /* they are a notebook's code or prose */
    } key;
} fm_log_escapes;

/* Whether the line is escaped. If so, `out` is replaced with the lines that it holds, each with its
 * ending; there may be none. */
bool fm_log_unescape(fm_buf *out, fm_log_escapes *state, const char *line);
