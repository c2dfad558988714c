/* Records what PyTorch's GPU allocators report to its profiler. They call with the device's mutex
 * held, so nothing here takes the GIL or calls the allocator. */
#pragma once

#include "ledger/writer.h"

/* c10::Device, which is passed by value. */
typedef struct fm_c10_device {
    int8_t type, index;
} fm_c10_device;

/* PyTorch 1.13 has signed totals where later releases have unsigned ones. */
#define FM_C10_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define FM_C10_USAGE_SIGNED "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
#define FM_C10_REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define FM_C10_REFUSAL_SIGNED "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"

typedef void fm_c10_usage_hook(void *block, int64_t bytes, int64_t allocated, int64_t reserved,
                               fm_c10_device device);
typedef void fm_c10_refusal_hook(int64_t bytes, int64_t allocated, int64_t reserved,
                                 fm_c10_device device);

/* An allocation (bytes > 0) or a free (bytes < 0), with the device's totals after it. Reports for
 * devices other than GPUs are ignored. */
void fm_c10_change(void *block, int64_t bytes, fm_totals totals, fm_c10_device device,
                   uintptr_t caller);
void fm_c10_refuse(int64_t bytes, fm_totals totals, fm_c10_device device, uintptr_t caller);
