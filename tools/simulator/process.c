#include "process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sim_device device;
    sim_claim claim;
    atomic_bool has_context;
} visible_device;

static visible_device visible[SIM_MAX_CARDS];
static int visible_count;
static atomic_int status = CUDA_NOT_INITIALIZED;
static void *driver;
static pthread_mutex_t claims_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current;

/* On a split card, CUDA's plain index and the card's UUID both mean its first instance. */
static sim_device first_device(const sim_config *config, int card)
{
    return (sim_device){card, config->mig ? 0 : SIM_WHOLE_CARD};
}

static sim_device device_at(const sim_config *config, int index)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    bool by_bus = order && strcmp(order, "PCI_BUS_ID") == 0;
    return first_device(config, by_bus ? index : config->cuda_order[index]);
}

static bool resolve_item(sim_device *out, const sim_config *config, const char *item)
{
    int index;
    if (sim_parse_int(&index, item, 0, config->gpus - 1)) {
        *out = device_at(config, index);
        return true;
    }
    size_t length = strlen(item);
    int matches = 0;
    for (int card = 0; card < config->gpus; card++)
        for (int instance = SIM_WHOLE_CARD; instance < config->mig; instance++) {
            sim_device device = {card, instance};
            char uuid[SIM_UUID_TEXT];
            sim_device_uuid_text(uuid, device);
            if (length > strlen("GPU-") && strncmp(item, uuid, length) == 0) {
                *out = instance == SIM_WHOLE_CARD ? first_device(config, card) : device;
                matches++;
            }
        }
    return matches == 1;
}

static void list_visible(const sim_config *config)
{
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    if (!wanted) {
        for (; visible_count < config->gpus; visible_count++)
            visible[visible_count].device = device_at(config, visible_count);
        return;
    }
    char copy[1024];
    snprintf(copy, sizeof copy, "%s", wanted);
    for (char *rest = copy; rest;) {
        const char *item = strsep(&rest, ",");
        sim_device device;
        if (!resolve_item(&device, config, item + strspn(item, " ")))
            return;
        for (int i = 0; i < visible_count; i++)
            if (visible[i].device.card == device.card) {
                /* Naming a device twice hides them all; a card's second instance is ignored. */
                if (visible[i].device.instance == device.instance)
                    visible_count = 0;
                return;
            }
        visible[visible_count++].device = device;
    }
}

static void disable_in_child(void)
{
    status = CUDA_NOT_INITIALIZED;
}

static void initialise(void)
{
    if (!sim_cards_open()) {
        status = CUDA_NO_DRIVER;
        return;
    }
    /* As with NVIDIA's runtime, the driver is mapped from now on but is not in the global scope. */
    char path[PATH_MAX + sizeof "/libcuda.so.1"];
    snprintf(path, sizeof path, "%s/libcuda.so.1", sim_config_get()->home);
    driver = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    list_visible(sim_config_get());
    pthread_atfork(NULL, NULL, disable_in_child);
    status = !driver ? CUDA_NO_DRIVER : visible_count ? CUDA_OK : CUDA_NO_DEVICE;
}

int sim_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (status != CUDA_OK)
        pthread_once(&once, initialise);
    return status;
}

int sim_status(void)
{
    return status;
}

int sim_visible_count(void)
{
    return status == CUDA_OK ? visible_count : 0;
}

int sim_visible_device(sim_device *out, int ordinal)
{
    int code = status;
    if (code)
        return code;
    if (ordinal < 0 || ordinal >= visible_count)
        return CUDA_INVALID_DEVICE;
    *out = visible[ordinal].device;
    return CUDA_OK;
}

void sim_visible_uuid(unsigned char out[16], int ordinal, bool of_instance)
{
    sim_device device = visible[ordinal].device;
    if (!of_instance)
        device.instance = SIM_WHOLE_CARD;
    sim_device_uuid(out, device);
}

void *sim_driver_symbol(const char *name)
{
    sim_init();
    return driver ? dlsym(driver, name) : NULL;
}

int sim_current(void)
{
    return current;
}

void sim_set_current(int ordinal)
{
    current = ordinal;
}

bool sim_has_context(int ordinal)
{
    return ordinal >= 0 && ordinal < sim_visible_count() && visible[ordinal].has_context;
}

int sim_need_context(int ordinal)
{
    if (sim_has_context(ordinal))
        return CUDA_OK;
    sim_init();
    sim_device device;
    int code = sim_visible_device(&device, ordinal);
    if (code)
        return code;
    visible_device *own = &visible[ordinal];
    pthread_mutex_lock(&claims_mutex);
    if (!own->has_context)
        own->has_context = sim_claim_resize(&own->claim, device, sim_config_get()->context);
    pthread_mutex_unlock(&claims_mutex);
    return own->has_context ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

int sim_charge(int ordinal, uint64_t bytes)
{
    int code = sim_need_context(ordinal);
    if (code)
        return code;
    visible_device *own = &visible[ordinal];
    pthread_mutex_lock(&claims_mutex);
    bool fits = bytes <= UINT64_MAX - own->claim.bytes &&
                sim_claim_resize(&own->claim, own->device, own->claim.bytes + bytes);
    pthread_mutex_unlock(&claims_mutex);
    return fits ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

void sim_refund(int ordinal, uint64_t bytes)
{
    if (!sim_has_context(ordinal))
        return;
    visible_device *own = &visible[ordinal];
    pthread_mutex_lock(&claims_mutex);
    sim_claim_resize(&own->claim, own->device, own->claim.bytes - bytes);
    pthread_mutex_unlock(&claims_mutex);
}

void *sim_new_handle(void)
{
    /* Aligned and well above the special stream handles, since callers tag the low bits. */
    static atomic_uintptr_t next = 0x10000;
    return (void *)atomic_fetch_add(&next, 16);
}

const char *sim_error_text(int code)
{
    switch (code) {
    case CUDA_OK:
        return "no error";
    case CUDA_INVALID_VALUE:
        return "invalid argument";
    case CUDA_OUT_OF_MEMORY:
        return "out of memory";
    case CUDA_NOT_INITIALIZED:
        return "initialization error";
    case CUDA_NO_DRIVER:
        return "not running under gpusim";
    case CUDA_NO_DEVICE:
        return "no CUDA-capable device is detected";
    case CUDA_INVALID_DEVICE:
        return "invalid device ordinal";
    default:
        return "gpusim does not simulate this operation";
    }
}
