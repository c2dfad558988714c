/* Which GPUs a process sees, and in what order: CUDA_VISIBLE_DEVICES and its kin. */
#pragma once

#include "collect/gpu.h"

enum {
    FM_VISIBLE_MAX = 256,
};

typedef struct fm_visible {
    size_t devices[FM_VISIBLE_MAX]; /* by the process's ordinal */
    size_t count;
} fm_visible;

/* `lookup` is getenv, or its like over `context`. Numbers are taken to follow the driver's order,
 * which CUDA promises only under CUDA_DEVICE_ORDER=PCI_BUS_ID or for equal cards. */
void fm_visible_list(fm_visible *out, const fm_gpu_devices *devices, fm_gpu_vendor vendor,
                     const char *(*lookup)(const char *name, void *context), void *context);
