/* libnvidia-ml.so.1: the entry points that differ between drivers. Compiled once for each, with
 * DRIVER set to its version without the dot. */
#include "nvml.h"

#define PROCESS_LIST(name, list, entry_size)                                                       \
    SIM_EXPORT int name(nvml_handle handle, unsigned *count, void *out)                            \
    {                                                                                              \
        return sim_nvml_processes(out, count, __func__, handle, list, entry_size);                 \
    }

#define PROCESS_LISTS(suffix, entry_size)                                                          \
    PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses##suffix, SIM_COMPUTE, entry_size)            \
    PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses##suffix, SIM_GRAPHICS, entry_size)          \
    PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses##suffix, SIM_MPS, entry_size)

typedef struct {
    uint64_t total, available, used;
} memory_v1;

SIM_EXPORT int nvmlDeviceGetMemoryInfo(nvml_handle handle, memory_v1 *out)
{
    nvml_memory_v2 memory = {0};
    int code = out ? sim_nvml_memory(&memory, __func__, handle) : NVML_INVALID_ARGUMENT;
    if (!code)
        *out = (memory_v1){memory.total, memory.available, memory.used + memory.reserved};
    return code;
}

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses, SIM_COMPUTE, NVML_ENTRY_V1)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses, SIM_GRAPHICS, NVML_ENTRY_V1)

#if DRIVER >= 47000
static size_t v2_entry_size(void)
{
    const sim_config *config = sim_config_get();
    return config && config->wide_v2 ? NVML_ENTRY_WIDE : NVML_ENTRY_V2;
}

PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses, SIM_MPS, NVML_ENTRY_V1)
PROCESS_LISTS(_v2, v2_entry_size())

SIM_EXPORT int nvmlDeviceGetMigMode(nvml_handle handle, unsigned *current, unsigned *pending)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (!code)
        *current = *pending = sim_config_get()->mig > 0;
    return code;
}

SIM_EXPORT int nvmlDeviceGetMaxMigDeviceCount(nvml_handle handle, unsigned *out)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (!code)
        *out = sim_config_get()->mig ? SIM_MAX_MIG : 0;
    return code;
}

SIM_EXPORT int nvmlDeviceGetMigDeviceHandleByIndex(nvml_handle parent, unsigned index,
                                                   nvml_handle *out)
{
    return sim_nvml_mig_handle(out, __func__, parent, index);
}
#endif

#if DRIVER >= 51000
SIM_EXPORT int nvmlDeviceGetMemoryInfo_v2(nvml_handle handle, nvml_memory_v2 *out)
{
    if (!out)
        return NVML_INVALID_ARGUMENT;
    if (out->version != (sizeof *out | 2U << 24))
        return NVML_VERSION_MISMATCH;
    return sim_nvml_memory(out, __func__, handle);
}
#endif

/* The presence of the next two functions is how callers recognise the wide entries. */
#if DRIVER == 53554 || DRIVER >= 53600
SIM_EXPORT int nvmlDeviceGetConfComputeMemSizeInfo(void)
{
    return NVML_NOT_SUPPORTED;
}
#endif

#if DRIVER >= 53600
SIM_EXPORT int nvmlDeviceGetRunningProcessDetailList(void)
{
    return NVML_NOT_SUPPORTED;
}

PROCESS_LISTS(_v3, NVML_ENTRY_V2)
#elif DRIVER == 53554
PROCESS_LISTS(_v3, NVML_ENTRY_WIDE)
#endif
