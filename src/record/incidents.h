/* Refused requests, OOM kills and ends: the events, and the lines frozen for them. */
#pragma once

#include "record/books.h"
#include "record/roster.h"

/* A zeroed one is ready. */
typedef struct fm_incidents {
    int64_t oom_kills;
    uint32_t kill, vanished, sigkill; /* the latest event of each kind, plus one */
    int64_t refreshed;                /* when a refusal last made the GPUs be read out of turn */
    bool wants_refresh;
    /* The latest abrupt ends, each with its largest line, until a parent says how one came. */
    fm_event abrupt[64];
    size_t abrupt_count;
} fm_incidents;

/* Between fm_books_open() and fm_books_close(). `last` on the recording's last tick. */
int fm_incidents_update(fm_incidents *incidents, fm_books *books, fm_roster *roster,
                        fm_recording *recording, bool last);
