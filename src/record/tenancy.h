/* Keeps the ledgers in step with the processes: arrivals, exec, departures, and new GPUs. */
#pragma once

#include "record/books.h"
#include "record/roster.h"

/* Takes the ledger. Call it before the survey's tick, so that the survey knows of the process. */
int fm_tenancy_admit(fm_books *books, fm_recording *recording, fm_ledger *ledger);

/* Polls every ledger. Call it after the roster's update: a dead process's ledger is then final. */
int fm_tenancy_update(fm_books *books, fm_roster *roster, fm_recording *recording);

/* Admits the ledgers of the processes seen on the first tick, for a recorder that came late. */
int fm_tenancy_claim(fm_books *books, const fm_roster *roster, fm_recording *recording);

/* Warns of processes that run without the probe. */
int fm_tenancy_check(fm_books *books, fm_roster *roster, fm_recording *recording);

#define FM_NO_PROBE_REASON                                                                         \
    "the probe did not load. It is static, setuid or 32-bit, or LD_PRELOAD was dropped."
