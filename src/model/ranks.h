/* The ranks of a distributed job, across its sessions. */
#pragma once

#include "model/job.h"

typedef struct fm_rank {
    int rank;
    const fm_session *session;
    uint32_t
        process; /* its latest main process: never a launcher, nor a worker that inherited RANK */
    int restarts;
    uint32_t space; /* the GPU where it holds most, else the host; FM_NONE if it has no readings */
    int64_t peak;   /* of that process there: RSS or used, else reserved or allocated */
    int64_t headroom;     /* the least that was ever left in that space */
    size_t session_index; /* in the job */
} fm_rank;

/* A zeroed one is empty. It must not outlive the job. */
typedef struct fm_ranks {
    FM_VEC(fm_rank) list;    /* by rank */
    int world_size;          /* as declared, and at least the highest rank plus one */
    const fm_rank *tightest; /* the one with the least headroom, or NULL */
} fm_ranks;

int fm_ranks_gather(fm_ranks *out, const fm_job *job);
void fm_ranks_free(fm_ranks *ranks);

/* Its own GPU, or its host; FM_NONE if it has none. */
uint32_t fm_rank_space(const fm_rank *rank, fm_space_kind kind);

/* A rank's own level in a space of its session, or NULL if there are no readings of it. */
const fm_gauge *fm_rank_gauge(const fm_rank *rank, uint32_t space, fm_level level);

/* A key that is the same for two spaces that are one device, or one host. */
uint64_t fm_space_identity(const fm_session *session, uint32_t space);
