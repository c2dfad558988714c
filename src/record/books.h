/* The job's allocations: every ledger's spaces and sites, summed.
 *
 * A tick goes: fm_books_open(), any number of fm_books_freeze(), fm_books_close().
 */
#pragma once

#include "model/lines.h"
#include "record/tenant.h"

/* The sum over the ledgers of one space, or of the host's direct mappings. */
typedef struct fm_account {
    uint32_t space;
    bool mapped;
    int64_t peak;
    bool has_pool;
    fm_reading allocated, reserved; /* on this tick */
    int64_t least, least_reserved;  /* the same two, all through it */

    uint32_t spike; /* its FM_EVENT_SPIKE plus one, or 0 */

    /* Whose end `at_end` shows. */
    bool end_taken, end_final, python_seen;
    int64_t end_time, end_peak;
} fm_account;

typedef struct fm_site_total {
    int64_t live, high, scratch;
    bool touched;
} fm_site_total;

/* A zeroed one is empty. */
typedef struct fm_books {
    FM_VEC(fm_tenant *) tenants;
    FM_VEC(fm_account) accounts;
    FM_VEC(fm_site_total) totals; /* by the session's site */
    FM_VEC(uint32_t) touched;
    int64_t polled; /* the steady clock, once the previous tick had read every ledger, if slowly */
} fm_books;

/* Finds or adds. */
int fm_books_account(uint32_t *out, fm_books *books, uint32_t space, bool mapped);

/* Sums the polled ledgers into each account, and freezes the lines of a new peak. */
int fm_books_open(fm_books *books, fm_recording *recording);

/* One slot's part of its account's `least_reserved`, while the books are open. */
int64_t fm_books_least_reserved(const fm_tenant *tenant, uint32_t slot);

/* Freezes an account's lines as of this tick. `star`, unless NULL, is the process whose moment it
 * is, and gives the values that its ledger froze. */
int fm_books_freeze(fm_books *books, fm_recording *recording, uint32_t account, fm_moment moment,
                    const fm_tenant *star);

/* Replaces `out` with one process's lines on the host, as it last left them. */
int fm_books_lines_of(fm_lines *out, fm_books *books, fm_recording *recording, fm_tenant *tenant);

/* Takes the ledgers' changes into the totals, and lets the tenants that have gone go. */
int fm_books_close(fm_books *books, fm_recording *recording);

void fm_books_free(fm_books *books);
