/* Reads the GPU drivers on a thread of its own, up to the tick rate and within a time budget. */
#pragma once

#include "record/survey_claims.h"

typedef struct fm_poller fm_poller;

typedef struct fm_gpu_reading {
    fm_gpu_devices devices;
    fm_claims claims;
    char failure[200]; /* why a driver that is there is of no use, or "" */
    uint64_t number;   /* 0 before the first */
    bool stalled;      /* a driver has hung since, so the sizes are too old to use */
} fm_gpu_reading;

int fm_poller_open(fm_poller **out, const fm_roots *roots, const fm_claimants *job,
                   int64_t interval);
void fm_poller_free(fm_poller *poller);

/* Tells of the job, and brings `reading` up to date. */
int fm_poller_exchange(fm_gpu_reading *reading, fm_poller *poller, const fm_claimants *job,
                       int64_t now);

/* Waits until `deadline` for a thorough reading that starts after this call. */
void fm_poller_refresh(fm_poller *poller, const fm_claimants *job, int64_t deadline);

void fm_gpu_reading_free(fm_gpu_reading *reading);
