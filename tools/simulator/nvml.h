/* What the stand-in NVML's files share. `call` is always the exported function's name, which the
 * flags that inject faults match against. */
#ifndef GPUSIM_NVML_H
#define GPUSIM_NVML_H

#include "cards.h"

enum {
    NVML_OK = 0,
    NVML_UNINITIALIZED = 1,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_GPU_IS_LOST = 15,
    NVML_VERSION_MISMATCH = 25,
};

/* The sizes of a process list's entries. */
enum {
    NVML_ENTRY_V1 = 16,
    NVML_ENTRY_V2 = 24,
    NVML_ENTRY_WIDE = 32
};

typedef uintptr_t nvml_handle;

typedef struct {
    uint32_t version;
    uint64_t total, reserved, available, used;
} nvml_memory_v2;

/* Starts a call on a device: checks the handle, and applies the delays and faults asked for. */
int sim_nvml_enter(sim_device *out, const char *call, nvml_handle handle);
int sim_nvml_mig_handle(nvml_handle *out, const char *call, nvml_handle parent, unsigned index);

int sim_nvml_memory(nvml_memory_v2 *out, const char *call, nvml_handle handle);
int sim_nvml_processes(void *out, unsigned *count, const char *call, nvml_handle handle,
                       sim_list list, size_t entry_size);

#endif
