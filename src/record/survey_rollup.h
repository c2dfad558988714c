/* Reads the job's proportional set sizes, or skims, a round at a time on a thread of its own. */
#pragma once

#include "collect/pagemap.h"
#include "collect/smaps.h"

typedef struct fm_rollup fm_rollup;

typedef struct fm_skim_item {
    int parent; /* 0 unless it is one of a set of forked workers */
    int64_t resident;
    fm_exclusive most; /* that it may have to itself for a skim to do */
    fm_exclusive own;
    int64_t anon; /* the higher of its anonymous sizes before and after `own` was counted */
    bool read;    /* in part, after the first of its set */
} fm_skim_item;

typedef struct fm_rollup_item {
    int pid, reader;
    uint64_t serial;
    unsigned execs;
    int rc; /* of reading `smaps` */
    fm_smaps smaps;
    fm_skim_item skim;
} fm_rollup_item;

typedef struct fm_rollup_round {
    FM_VEC(fm_rollup_item) items;
    bool skim;    /* the thread tries one first, and clears this if it read `smaps` after all */
    int64_t cost; /* CPU time */
} fm_rollup_round;

/* The thread starts with the first round, so a job of one process has none. */
int fm_rollup_open(fm_rollup **out, const fm_roots *roots);
void fm_rollup_free(fm_rollup *rollup);

/* The round, to fill in or to read; or NULL while the thread has it. */
fm_rollup_round *fm_rollup_take(fm_rollup *rollup);

/* Gives the round to the thread. */
int fm_rollup_begin(fm_rollup *rollup);
