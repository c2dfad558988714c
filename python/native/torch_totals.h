/* What PyTorch's CUDA or ROCm allocator holds in this process, as it reports each change.
 *
 * Nothing here needs the GIL or calls PyTorch, and any thread may call any function. `device` is
 * PyTorch's index. Python code goes through floodmark._torch_hook, which also rules out the
 * allocators that report nothing and supplies the totals from before the first report.
 */
#pragma once

#include "base/error.h"
#include "ledger/writer.h"

/* Starts listening, for the rest of the process's life: through the probe if one is recording this
 * process, else by redirecting the allocator's two reports. Call it with the GIL, once PyTorch is
 * imported. After FM_EABSENT or FM_ESYSTEM, whose message says why, callers have to poll. */
int fm_torch_attach(void);

/* Both are FM_UNKNOWN until the first report or correction. `allocated` is exact. empty_cache()
 * reports nothing, so after it `reserved` stays too high until the next report or correction. */
fm_totals fm_torch_totals(int device);

/* A correction: take a mark, ask PyTorch for its totals, and give both. It is dropped if the
 * allocator has reported since the mark. */
uint64_t fm_torch_mark(int device);
void fm_torch_correct(int device, uint64_t mark, fm_totals totals);

/* A high-water mark of its own. Any number may be open, and none resets PyTorch's. */
typedef struct fm_torch_watch fm_torch_watch;

int fm_torch_watch_open(fm_torch_watch **out, int device);
/* The highest totals since it was opened or last restarted, those at that moment included. */
fm_totals fm_torch_watch_high(fm_torch_watch *watch, bool restart);
void fm_torch_watch_free(fm_torch_watch *watch);
