/* Takes the ledgers' phases into the session: all of their sums, and a bounded choice of spans. */
#pragma once

#include "record/books.h"

/* A zeroed one is empty. */
typedef struct fm_phasing {
    fm_map peak_index; /* by phase and space */
    FM_VEC(bool) held; /* by span: a living process may yet end it */
    size_t cursor;     /* the next span to give way, once the table is full */
    int64_t paid_until;
} fm_phasing;

/* Call it while the books are open. */
int fm_phasing_update(fm_phasing *phasing, fm_books *books, fm_recording *recording);
void fm_phasing_free(fm_phasing *phasing);

/* Takes in one ledger's spans, once its phases are known. */
int fm_phasing_spans(fm_phasing *phasing, fm_tenant *tenant, fm_recording *recording);
