/* What filled a space that is known only from an out-of-memory message. */
#pragma once

#include "model/session.h"

#define FM_MOST_PARTS 6

typedef struct fm_part {
    const char *kind; /* "allocated", "unallocated", "hidden", "others" or "free" */
    int64_t bytes;
    bool guessed;
    const char *meaning;
} fm_part;

typedef struct fm_makeup {
    const fm_event *event; /* NULL for any other space */
    fm_part parts[FM_MOST_PARTS];
    int count;
    bool whole; /* the parts add up to the limit */
} fm_makeup;

fm_makeup fm_makeup_of(const fm_session *session, uint32_t space);
