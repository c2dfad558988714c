/* The last request that was refused in this process, and the lines that held memory then. */
#pragma once

#include "ledger/writer.h"
#include "model/lines.h"

typedef struct fm_refusal {
    uint32_t count; /* so far; if 0, nothing else is set */
    fm_totals totals;
    fm_line request;
    /* What held `totals.allocated`, largest first. Blocks from before fm_torch_attach() come last,
     * as "<unknown>". */
    fm_lines lines;
    fm_session *session; /* owns the strings */
} fm_refusal;

/* `device` is PyTorch's, or -1 for the host, which only the probe hears. It copies the ledger, so
 * it takes milliseconds. Free `out` whatever the result. */
int fm_refusal_read(fm_refusal *out, int device);
void fm_refusal_free(fm_refusal *refusal);
