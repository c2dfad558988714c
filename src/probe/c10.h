/* Records what PyTorch's GPU allocators report to its profiler. They call with the device's mutex
 * held, so nothing here takes the GIL or calls the allocator. */
#pragma once

#include "ledger/writer.h"

/* c10::Device, which is passed by value. */
typedef struct fm_c10_device {
    int8_t type, index;
} fm_c10_device;

/* An allocation (bytes > 0) or a free (bytes < 0), with the device's totals after it. Reports for
 * devices other than GPUs are ignored. */
void fm_c10_change(void *block, int64_t bytes, fm_totals totals, fm_c10_device device,
                   uintptr_t caller);
void fm_c10_refuse(int64_t bytes, fm_totals totals, fm_c10_device device, uintptr_t caller);
