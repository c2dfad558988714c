/* What the recorder asks of each process's agent, and what it makes of the answers. */
#pragma once

#include "record/books.h"
#include "record/roster.h"

/* Lets a ledger's process run errands. Until then it starts no thread, whatever it is asked. */
void fm_errands_allow(fm_ledger *ledger);

/* Asks for whatever this tick calls for, and for `extra` errands from every Python process. Call it
 * while the books are open. */
void fm_errands_ask(fm_books *books, const fm_roster *roster, const fm_recording *recording,
                    uint32_t extra);

/* Asks for the text of notebook cells' lines, and takes in what has arrived. */
int fm_errands_quote_cells(fm_tenant *tenant, fm_recording *recording);

/* Takes in the holders, cache states, settings and cells that have arrived. */
int fm_errands_collect(fm_books *books, fm_recording *recording);
