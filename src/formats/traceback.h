/* Follows the Python, IPython and Rich tracebacks in one process's output. */
#pragma once

#include "base/buf.h"
#include "model/session.h"

/* A zeroed one has seen nothing. */
typedef struct fm_traceback {
    FM_VEC(fm_frame) frames; /* outermost first */
    fm_pool pool;
    int since; /* lines since the last that was part of it */
    bool begun, raised;
    bool mixed;   /* it began inside another, or a frame was missed, so it is not to be trusted */
    bool ipython; /* the last frame is followed by numbered lines, not by its source */
    bool marked;  /* one of those had the arrow */
    bool boxed;   /* Rich's box is open */
    fm_buf heading;
} fm_traceback;

/* Takes the next line, without any prefix that a launcher added. May change it. */
int fm_traceback_line(fm_traceback *traceback, char *text);

/* The stack that an error on the next line would belong to, or FM_NONE. */
int fm_traceback_stack(uint32_t *out, const fm_traceback *traceback, fm_session *session);

void fm_traceback_free(fm_traceback *traceback);
