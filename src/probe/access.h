/* What the Python extension may see of the hooks in its own process, be they the probe's or its
 * own. The recorder stays the ledger's only reader: nothing here touches what it resets. */
#pragma once

#include "probe/c10.h"

/* The probe exports a function of this name that returns its fm_access. Change the name with the
 * structures below: the extension may come from another release. */
#define FM_ACCESS_FUNCTION "floodmark_probe_access_1"

enum {
    FM_GAUGES = INT8_MAX + 1
};

/* A CUDA or HIP device's latest report. Its allocator's mutex lets in one writer at a time. */
typedef struct fm_c10_gauge {
    uint64_t sequence; /* odd during an update; 0 before the first */
    fm_totals now;
    fm_totals high; /* the extension resets them to FM_UNKNOWN */
} fm_c10_gauge;

typedef struct fm_access {
    uint64_t ledger_magic;
    fm_c10_gauge *gauges; /* by device index */
    bool (*is_recording)(void);
    /* A ledger with what this process's holds now: a descriptor for the caller to close, or -1. */
    int (*copy_ledger)(void);
} fm_access;

extern __attribute__((visibility("hidden"))) const fm_access fm_own_access;

/* Notes a report, whether or not there is a ledger. */
void fm_access_note(fm_c10_device device, fm_totals totals);
