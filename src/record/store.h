/* Carries a capture's blocks to disk on a thread of its own, so that a slow, full or vanished disk
 * never holds up sampling. What cannot be written is dropped, and a new segment makes up for it. */
#pragma once

#include "base/buf.h"

typedef struct fm_store fm_store;

/* Does not touch the disk. `max_bytes` is the budget for the directory's segments. Unless it
 * fails, it takes `presence`, the directory's mark or -1. */
int fm_store_open(fm_store **out, const char *directory, int64_t max_bytes, int presence);

/* Whether the next blocks must restate everything, because they will begin a segment. */
bool fm_store_wants_restatement(fm_store *store, int64_t now);

/* `begins` is the answer that fm_store_wants_restatement() last gave, or true. */
void fm_store_put(fm_store *store, const fm_buf *blocks, bool begins);

/* Whether the open segment alone can outgrow the budget, however much is pruned. */
bool fm_store_overspends(const fm_store *store);

/* Waits until all is written or `deadline` (steady clock), and fails if the store is failing. */
int fm_store_drain(fm_store *store, int64_t deadline);

/* The same without a deadline, and for compressing and pruning too. */
int fm_store_settle(fm_store *store);

/* Fails, with the cause, from a lost write until a segment has been begun again. */
int fm_store_status(fm_store *store);

/* Waits no longer than `deadline`, and leaves a stuck thread to clean up after itself. */
void fm_store_free(fm_store *store, int64_t deadline);
