/* How the Python extension tells the probe of a phase. */
#pragma once

#include "ledger/annex.h"

/* The probe exports a function of this name that returns its fm_phase_hooks. Change the name with
 * the structures below: the extension may come from another release. */
#define FM_PHASE_FUNCTION "floodmark_probe_phases_1"

/* One stay in a phase. The caller zeroes it, sets the first four, and keeps it and its parents. */
typedef struct fm_stay {
    struct fm_stay *parent;
    const char *name;
    size_t size;
    int64_t thread;

    int64_t ledger; /* the one in which `span.phase` has a meaning: a fork starts another */
    bool counted;   /* entered there, and not yet left */
    fm_shared_span span;
} fm_stay;

typedef struct fm_phase_hooks {
    void (*enter)(fm_stay *stay);
    void (*leave)(fm_stay *stay);
} fm_phase_hooks;

/* Stays that are nested deeper count as being at this depth. */
#define FM_PHASE_DEPTH 32
