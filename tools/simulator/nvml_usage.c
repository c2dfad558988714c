/* libnvidia-ml.so.1: a device's memory and its processes. */
#include "nvml.h"

#include <string.h>

enum {
    HOST_PID_SHIFT = 2000000,
    PID_LIMIT = 1 << 22
};

/* The widest entry; the older layouts are its first 16 and 24 bytes. */
typedef struct {
    uint32_t pid, padding;
    uint64_t bytes;
    uint32_t gpu_instance, compute_instance;
    uint64_t protected_bytes;
} process_entry;

/* An unprivileged caller must ask a split card's instances, not the card. */
static int enter_usage(sim_device *out, const char *call, nvml_handle handle)
{
    int code = sim_nvml_enter(out, call, handle);
    if (!code && sim_config_get()->mig && out->instance == SIM_WHOLE_CARD)
        return NVML_NO_PERMISSION;
    return code;
}

int sim_nvml_memory(nvml_memory_v2 *out, const char *call, nvml_handle handle)
{
    sim_device device;
    int code = enter_usage(&device, call, handle);
    if (code)
        return code;
    const sim_config *config = sim_config_get();
    if (config->unified)
        return NVML_NOT_SUPPORTED;
    *out = (nvml_memory_v2){.version = out->version};
    if (config->unified_zero)
        return NVML_OK;
    uint64_t capacity = sim_device_capacity(device), used = sim_device_used(device);
    out->reserved = config->mig ? 0 : config->reserved;
    out->total = capacity + out->reserved;
    /* Holders are read one by one, so a sum taken while memory changes hands can overshoot. */
    out->used = used < capacity ? used : capacity;
    out->available = capacity - out->used;
    return NVML_OK;
}

static process_entry describe(const sim_holder *holder, sim_device device)
{
    const sim_config *config = sim_config_get();
    bool split = device.instance != SIM_WHOLE_CARD;
    process_entry entry = {
        .pid = (uint32_t)holder->pid,
        .bytes = holder->bytes,
        .gpu_instance = split ? (uint32_t)device.instance + 1 : UINT32_MAX,
        .compute_instance = split ? 0 : UINT32_MAX,
    };
    if (config->pids == SIM_PIDS_HOST && !holder->foreign)
        entry.pid = (entry.pid + HOST_PID_SHIFT) % PID_LIMIT;
    if (config->pids == SIM_PIDS_ZERO)
        entry.bytes = 0;
    if (config->unavailable)
        entry.bytes = UINT64_MAX;
    return entry;
}

int sim_nvml_processes(void *out, unsigned *count, const char *call, nvml_handle handle,
                       sim_list list, size_t entry_size)
{
    sim_device device;
    int code = count ? enter_usage(&device, call, handle) : NVML_INVALID_ARGUMENT;
    if (code)
        return code;
    const sim_config *config = sim_config_get();
    sim_holder holders[SIM_MAX_HOLDERS];
    unsigned needed =
        config->lists & 1U << list ? (unsigned)sim_device_holders(holders, device) : 0;
    unsigned room = *count;
    *count = needed;
    if (needed > room) {
        if (config->undercount && needed - 1 > room)
            *count = needed - 1;
        return NVML_INSUFFICIENT_SIZE;
    }
    if (needed && !out)
        return NVML_INVALID_ARGUMENT;
    for (unsigned i = 0; i < needed; i++) {
        process_entry entry = describe(&holders[i], device);
        memcpy((char *)out + i * entry_size, &entry, entry_size);
    }
    return NVML_OK;
}
