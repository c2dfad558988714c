/* libnvidia-ml.so.1: initialisation, injected faults, handles and identity. */
#include "nvml.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A handle is this tag, then the MIG generation, the card and the instance plus one. */
enum {
    HANDLE_TAG = 0x5130000,
    HANDLE_GENERATION = 0x100
};

typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, product, subsystem;
    char bus_id[32];
} pci_info;

static atomic_int references;

static bool exists(const char *path)
{
    return *path && access(path, F_OK) == 0;
}

static void sleep_for(double seconds)
{
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static int inject(const char *call, int card)
{
    const sim_config *config = sim_config_get();
    if (strstr(call, config->slow_call)) {
        if (config->slow > 0)
            sleep_for(config->slow);
        while (exists(config->hang_while))
            sleep_for(0.01);
    }
    for (int i = 0; i < config->failure_count; i++) {
        const sim_failure *failure = &config->failures[i];
        if (strstr(call, failure->call) && (failure->card == SIM_ANY_CARD || failure->card == card))
            return failure->code;
    }
    bool overdue = config->lose_after >= 0 && sim_now() >= config->started + config->lose_after;
    return card == config->lose_card && (overdue || exists(config->lose_on)) ? NVML_GPU_IS_LOST
                                                                             : NVML_OK;
}

static int enter(const char *call, int card)
{
    return references > 0 ? inject(call, card) : NVML_UNINITIALIZED;
}

static nvml_handle handle_of(sim_device device)
{
    bool reset = device.instance != SIM_WHOLE_CARD && exists(sim_config_get()->mig_reset_on);
    return (nvml_handle)HANDLE_TAG + (reset ? HANDLE_GENERATION : 0) +
           (nvml_handle)(device.card * 16) + (nvml_handle)(device.instance + 1);
}

int sim_nvml_enter(sim_device *out, const char *call, nvml_handle handle)
{
    if (references <= 0)
        return NVML_UNINITIALIZED;
    const sim_config *config = sim_config_get();
    *out = (sim_device){(int)(handle / 16 % 16), (int)(handle % 16) - 1};
    if (out->card >= config->gpus || out->instance >= config->mig || handle != handle_of(*out))
        return NVML_INVALID_ARGUMENT;
    return inject(call, out->card);
}

static void forget_in_child(void)
{
    references = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static int initialise(const char *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int code = sim_cards_open() ? inject(call, SIM_ANY_CARD) : NVML_DRIVER_NOT_LOADED;
    if (!code)
        references++;
    return code;
}

SIM_EXPORT int nvmlInit(void)
{
    return initialise(__func__);
}

SIM_EXPORT int nvmlInit_v2(void)
{
    return initialise(__func__);
}

SIM_EXPORT int nvmlInitWithFlags(void)
{
    return initialise(__func__);
}

SIM_EXPORT int nvmlShutdown(void)
{
    int code = enter(__func__, SIM_ANY_CARD);
    if (!code)
        references--;
    return code;
}

SIM_EXPORT const char *nvmlErrorString(int code)
{
    static const char *const texts[] = {
        [0] = "Success",
        [1] = "Uninitialized",
        [2] = "Invalid Argument",
        [3] = "Not Supported",
        [4] = "Insufficient Permissions",
        [6] = "Not Found",
        [7] = "Insufficient Size",
        [9] = "Driver Not Loaded",
        [10] = "Timeout",
        [13] = "Function Not Found",
        [15] = "GPU is lost",
        [16] = "GPU requires reset",
        [17] = "GPU access blocked by the operating system",
        [18] = "Driver/library version mismatch",
        [25] = "Argument version mismatch",
        [28] = "GPU not found",
    };
    return (size_t)code < SIM_COUNT(texts) && texts[code] ? texts[code] : "Unknown Error";
}

static int give_text(char *out, unsigned size, const char *text)
{
    if (strlen(text) >= size)
        return NVML_INSUFFICIENT_SIZE;
    memcpy(out, text, strlen(text) + 1);
    return NVML_OK;
}

SIM_EXPORT int nvmlSystemGetDriverVersion(char *out, unsigned size)
{
    int code = enter(__func__, SIM_ANY_CARD);
    return code ? code : give_text(out, size, sim_config_get()->driver);
}

SIM_EXPORT int nvmlSystemGetCudaDriverVersion_v2(int *out)
{
    *out = 13000;
    return NVML_OK;
}

SIM_EXPORT int nvmlDeviceGetCount_v2(unsigned *out)
{
    int code = enter(__func__, SIM_ANY_CARD);
    if (!code)
        *out = (unsigned)sim_config_get()->gpus;
    return code;
}

static int give_card(nvml_handle *out, const char *call, unsigned long card, int if_absent)
{
    if (references > 0 && card >= (unsigned long)sim_config_get()->gpus)
        return if_absent;
    int code = enter(call, (int)card);
    if (!code)
        *out = handle_of((sim_device){(int)card, SIM_WHOLE_CARD});
    return code;
}

SIM_EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_handle *out)
{
    return give_card(out, __func__, index, NVML_INVALID_ARGUMENT);
}

SIM_EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvml_handle *out)
{
    const char *colon = strchr(bus_id, ':');
    if (!colon)
        return NVML_INVALID_ARGUMENT;
    return give_card(out, __func__, strtoul(colon + 1, NULL, 16) - SIM_FIRST_PCI_BUS,
                     NVML_NOT_FOUND);
}

SIM_EXPORT int nvmlDeviceGetHandleByUUID(const char *wanted, nvml_handle *out)
{
    if (references <= 0)
        return NVML_UNINITIALIZED;
    const sim_config *config = sim_config_get();
    for (int card = 0; card < config->gpus; card++)
        for (int instance = SIM_WHOLE_CARD; instance < config->mig; instance++) {
            sim_device device = {card, instance};
            char uuid[SIM_UUID_TEXT];
            sim_device_uuid_text(uuid, device);
            if (strcmp(uuid, wanted) == 0) {
                *out = handle_of(device);
                return inject(__func__, card);
            }
        }
    return NVML_NOT_FOUND;
}

/* Index 1 is left empty unless the card is full, as after an instance was destroyed. */
int sim_nvml_mig_handle(nvml_handle *out, const char *call, nvml_handle parent, unsigned index)
{
    sim_device device;
    int code = sim_nvml_enter(&device, call, parent);
    if (code)
        return code;
    int count = sim_config_get()->mig;
    if (!count)
        return NVML_NOT_SUPPORTED;
    if (device.instance != SIM_WHOLE_CARD || index >= SIM_MAX_MIG)
        return NVML_INVALID_ARGUMENT;
    bool gap = count < SIM_MAX_MIG;
    device.instance = (int)index - (gap && index > 1);
    if ((gap && index == 1) || device.instance >= count)
        return NVML_NOT_FOUND;
    *out = handle_of(device);
    return NVML_OK;
}

SIM_EXPORT int nvmlDeviceGetIndex(nvml_handle handle, unsigned *out)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (!code)
        *out = (unsigned)device.card;
    return code;
}

SIM_EXPORT int nvmlDeviceGetUUID(nvml_handle handle, char *out, unsigned size)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (code)
        return code;
    char uuid[SIM_UUID_TEXT];
    sim_device_uuid_text(uuid, device);
    return give_text(out, size, uuid);
}

SIM_EXPORT int nvmlDeviceGetName(nvml_handle handle, char *out, unsigned size)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (code)
        return code;
    return give_text(out, size,
                     device.instance == SIM_WHOLE_CARD ? SIM_CARD_NAME : SIM_CARD_NAME " MIG");
}

SIM_EXPORT int nvmlDeviceGetPciInfo_v3(nvml_handle handle, pci_info *out)
{
    sim_device device;
    int code = sim_nvml_enter(&device, __func__, handle);
    if (code)
        return code;
    unsigned char bus = (unsigned char)(SIM_FIRST_PCI_BUS + device.card);
    *out = (pci_info){.bus = bus};
    snprintf(out->short_bus_id, sizeof out->short_bus_id, "0000:%02X:00.0", bus);
    snprintf(out->bus_id, sizeof out->bus_id, "00000000:%02X:00.0", bus);
    return NVML_OK;
}

/* PyTorch needs these to exist. */
SIM_EXPORT int nvmlDeviceGetNvLinkRemoteDeviceType(void)
{
    return NVML_NOT_SUPPORTED;
}

SIM_EXPORT int nvmlDeviceGetNvLinkRemotePciInfo_v2(void)
    __attribute__((alias("nvmlDeviceGetNvLinkRemoteDeviceType")));
SIM_EXPORT int nvmlDeviceGetGpuFabricInfoV(void)
    __attribute__((alias("nvmlDeviceGetNvLinkRemoteDeviceType")));
