/* What a GPU's driver charges a process, for gmprof's functions. */
#pragma once

#include "track/meter.h"

enum {
    FM_VRAM_ALL = -1
};

typedef struct fm_vram_options {
    int device; /* NVML's index, or FM_VRAM_ALL */
    int pid;
    bool children;
    int64_t interval_ns;
} fm_vram_options;

/* Its `allocated` is the process's memory, unknown where the driver does not say, and its
 * `reserved` and `total` the whole device's. Unlike other meters, it waits for a fresh reading
 * unless `tick`. FM_EABSENT without a driver, FM_EINVALID if there is no such device or process. */
int fm_meter_vram(fm_meter *out, const fm_vram_options *options);
