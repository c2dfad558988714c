/* Joins the survey and the books into each space's levels, limit and flags. */
#pragma once

#include "record/books.h"
#include "record/roster.h"

/* A zeroed one is ready. */
typedef struct fm_levels {
    uint32_t shm;       /* its space plus one, once it matters */
    int64_t shm_least;  /* the least use seen, plus one */
    int64_t used_floor; /* a peak of host use that was learnt of since the previous tick */
    bool gpus_explained;
    FM_VEC(int64_t) contexts; /* by the survey's GPU: the least seen beyond the pool, or 0 */
    FM_VEC(struct fm_levels_holder) holders; /* the processes last seen on a GPU */
    bool ended, failed;                      /* the job has ended; badly */
} fm_levels;

/* Between fm_books_open() and fm_books_close(). */
int fm_levels_update(fm_levels *levels, const fm_books *books, const fm_roster *roster,
                     fm_recording *recording);
void fm_levels_free(fm_levels *levels);
