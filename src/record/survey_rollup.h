/* Reads the job's proportional set sizes, a round at a time, on a thread of its own. */
#pragma once

#include "collect/smaps.h"

typedef struct fm_rollup fm_rollup;

typedef struct fm_rollup_item {
    int pid, reader;
    uint64_t serial;
    unsigned execs;
    int rc; /* of reading `smaps` */
    fm_smaps smaps;
} fm_rollup_item;

typedef struct fm_rollup_round {
    FM_VEC(fm_rollup_item) items;
    int64_t cost; /* CPU time */
} fm_rollup_round;

/* The thread starts with the first round, so a job of one process has none. */
int fm_rollup_open(fm_rollup **out, const fm_roots *roots);
void fm_rollup_free(fm_rollup *rollup);

/* The round, to fill in or to read; or NULL while the thread has it. */
fm_rollup_round *fm_rollup_take(fm_rollup *rollup);

/* Gives the round to the thread. */
int fm_rollup_begin(fm_rollup *rollup);
