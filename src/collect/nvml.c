/* NVIDIA cards, through the driver's NVML library. It is opened at run time, and the few types
 * needed are declared here, so that the build needs no CUDA toolkit. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "collect/gpu.h"

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_TOO_SMALL = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_NO_FUNCTION = 13,
    NVML_GPU_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_BLOCKED = 17,
    NVML_DRIVER_MISMATCH = 18,
    NVML_WRONG_VERSION = 25,
    NVML_GPU_NOT_FOUND = 28,
};

enum {
    LISTS = 3,
    LIST_VERSIONS = 3,
    SLOT = 32, /* the widest process entry of any driver */
    SLOTS_MAX = 65536,
    HANDLES_MAX = 1024,
};

/* A card's process lists are read again when its use moves, and at least this often. */
#define LIST_PERIOD FM_SECOND

typedef void *nvml_handle;
typedef int (*list_call)(nvml_handle, unsigned *, void *);

typedef struct memory_v1 {
    uint64_t total, free, used;
} memory_v1;

typedef struct memory_v2 {
    uint32_t version;
    uint64_t total, reserved, free, used;
} memory_v2;

typedef struct pci_info {
    char short_address[16];
    uint32_t domain, bus, device, ids[2];
    char address[32];
} pci_info;

typedef struct card {
    nvml_handle handle; /* NULL once it has gone stale */
    size_t device;
    bool memory_v1_only, has_memory;
    int list_version[LISTS];
    int64_t list_at;
} card;

typedef struct nvml {
    const fm_roots *roots;
    bool initialised, wsl;
    int (*shutdown)(void);
    int (*count)(unsigned *);
    int (*handle)(unsigned, nvml_handle *);
    int (*uuid)(nvml_handle, char *, unsigned);
    int (*name)(nvml_handle, char *, unsigned);
    int (*pci)(nvml_handle, pci_info *);
    int (*memory_v1)(nvml_handle, memory_v1 *);
    int (*memory_v2)(nvml_handle, memory_v2 *);
    int (*mig_mode)(nvml_handle, unsigned *, unsigned *);
    int (*mig_count)(nvml_handle, unsigned *);
    int (*mig_handle)(nvml_handle, unsigned, nvml_handle *);
    list_call lists[LISTS][LIST_VERSIONS];
    FM_VEC(card) cards;
    int64_t enumerate_at;
    unsigned slots;
    fm_buf scratch;
} nvml;

/* _v3 has the fields of _v2, but drivers have disagreed about its size. */
static const char *const list_suffixes[LIST_VERSIONS] = {"_v2", "_v3", ""};

static void *find(void *library, const char *name, const char *suffix)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "nvml%s%s", name, suffix);
    return dlsym(library, symbol);
}

static void *find_newest(void *library, const char *name)
{
    void *call = find(library, name, "_v3");
    call = call ? call : find(library, name, "_v2");
    return call ? call : find(library, name, "");
}

static void bind_calls(nvml *self, void *library)
{
    static const char *const lists[LISTS] = {"DeviceGetComputeRunningProcesses",
                                             "DeviceGetGraphicsRunningProcesses",
                                             "DeviceGetMPSComputeRunningProcesses"};
    self->shutdown = find(library, "Shutdown", "");
    self->count = find(library, "DeviceGetCount", "_v2");
    self->handle = find(library, "DeviceGetHandleByIndex", "_v2");
    self->uuid = find(library, "DeviceGetUUID", "");
    self->name = find(library, "DeviceGetName", "");
    self->pci = find_newest(library, "DeviceGetPciInfo");
    self->memory_v1 = find(library, "DeviceGetMemoryInfo", "");
    self->memory_v2 = find(library, "DeviceGetMemoryInfo", "_v2");
    self->mig_mode = find(library, "DeviceGetMigMode", "");
    self->mig_count = find(library, "DeviceGetMaxMigDeviceCount", "");
    self->mig_handle = find(library, "DeviceGetMigDeviceHandleByIndex", "");
    for (int list = 0; list < LISTS; list++)
        for (int version = 0; version < LIST_VERSIONS; version++)
            self->lists[list][version] = find(library, lists[list], list_suffixes[version]);
}

static int fail_start(int code)
{
    switch (code) {
    case NVML_DRIVER_NOT_LOADED:
        return fm_fail(FM_ESYSTEM, "the NVIDIA driver is not loaded");
    case NVML_NO_PERMISSION:
    case NVML_BLOCKED:
        return fm_fail(FM_ESYSTEM, "the system blocks access to the NVIDIA GPUs");
    case NVML_DRIVER_MISMATCH:
        return fm_fail(FM_ESYSTEM, "the NVIDIA driver and its library differ in version");
    case NVML_OK:
    case NVML_GPU_NOT_FOUND:
        return fm_fail(FM_ESYSTEM, "the NVIDIA driver finds no GPU");
    default:
        return fm_fail(FM_ESYSTEM, "the NVIDIA driver failed with NVML error %d", code);
    }
}

static bool is_lost(int code)
{
    return code == NVML_GPU_LOST || code == NVML_RESET_REQUIRED;
}

static bool wants_older(int code)
{
    return code == NVML_NO_FUNCTION || code == NVML_WRONG_VERSION;
}

static void read_text(char out[96], int (*call)(nvml_handle, char *, unsigned), nvml_handle handle)
{
    char text[96] = "";
    if (call && call(handle, text, sizeof text) == NVML_OK && text[0])
        snprintf(out, sizeof text, "%.95s", text);
}

static int add_card(nvml *self, fm_gpu_state *state, const fm_gpu_device *device,
                    nvml_handle handle)
{
    size_t index;
    FM_TRY(fm_gpu_add_device(&index, state, device));
    FM_EACH (known, &self->cards) {
        if (known->device == index) {
            known->handle = handle;
            return 0;
        }
    }
    return FM_PUSH(&self->cards, (card){.handle = handle, .device = index});
}

/* A MIG card answers only to the privileged, so its instances stand in its place. */
static int add_instances(nvml *self, fm_gpu_state *state, const fm_gpu_device *parent,
                         nvml_handle handle)
{
    unsigned count = 0;
    if (!self->mig_count || !self->mig_handle || self->mig_count(handle, &count) != NVML_OK)
        return 0;
    for (unsigned i = 0; i < count && i < HANDLES_MAX; i++) {
        nvml_handle instance;
        if (self->mig_handle(handle, i, &instance) != NVML_OK)
            continue;
        fm_gpu_device device = *parent;
        device.instance = (int)i;
        snprintf(device.uuid, sizeof device.uuid, "nvidia-%d.%u", device.index, i);
        read_text(device.uuid, self->uuid, instance);
        read_text(device.product, self->name, instance);
        FM_TRY(add_card(self, state, &device, instance));
    }
    return 0;
}

/* Sets `*refusal` to why a card could not be had, if one could not. */
static int enumerate(int *refusal, nvml *self, fm_gpu_state *state)
{
    unsigned count = 0;
    if ((*refusal = self->count(&count)) != NVML_OK)
        return 0;
    for (unsigned i = 0; i < count && i < HANDLES_MAX; i++) {
        nvml_handle handle;
        int code = self->handle(i, &handle);
        if (code != NVML_OK) {
            *refusal = code;
            continue;
        }
        fm_gpu_device device = {.vendor = FM_GPU_NVIDIA,
                                .index = (int)i,
                                .instance = -1,
                                .node = self->wsl ? "/dev/dxg" : "/nvidiactl"};
        snprintf(device.uuid, sizeof device.uuid, "nvidia-%u", i);
        read_text(device.uuid, self->uuid, handle);
        read_text(device.product, self->name, handle);
        memcpy(device.card_uuid, device.uuid, sizeof device.uuid);
        pci_info pci = {0};
        if (self->pci && self->pci(handle, &pci) == NVML_OK)
            snprintf(device.pci, sizeof device.pci, "%04x:%02x:%02x.0", pci.domain & 0xfffff,
                     pci.bus & 0xff, pci.device & 0xff);
        unsigned mig = 0, pending;
        if (self->mig_mode && self->mig_mode(handle, &mig, &pending) == NVML_OK && mig)
            FM_TRY(add_instances(self, state, &device, handle));
        else
            FM_TRY(add_card(self, state, &device, handle));
    }
    return 0;
}

static int open_nvml(void **out, fm_gpu_state *state, const fm_roots *roots)
{
    nvml *self = *out = calloc(1, sizeof *self);
    if (!self)
        return fm_fail_memory();
    self->roots = roots;
    self->slots = 64;
    self->wsl = access("/dev/dxg", F_OK) == 0;
    /* It is never closed, because the driver may keep threads of its own. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library && self->wsl)
        library = dlopen("/usr/lib/wsl/lib/libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fm_fail(FM_EABSENT, "libnvidia-ml.so.1 is not installed");
    bind_calls(self, library);
    int (*init)(void) = find(library, "Init", "_v2");
    if (!init || !self->count || !self->handle || !self->memory_v1)
        return fm_fail(FM_ESYSTEM, "libnvidia-ml.so.1 lacks NVML's basic functions");
    int code = init();
    self->initialised = code == NVML_OK;
    if (self->initialised)
        FM_TRY(enumerate(&code, self, state));
    return self->cards.count ? 0 : fail_start(code);
}

static int64_t to_bytes(uint64_t value)
{
    return value <= (uint64_t)FM_BYTES_MAX ? (int64_t)value : FM_UNKNOWN;
}

/* The limit is what processes can have, which leaves out the driver's reserve where it is known. */
static int read_memory(fm_gpu_device *device, nvml *self, card *gpu)
{
    memory_v2 memory = {.version = sizeof memory | 2U << 24};
    int code = NVML_NO_FUNCTION;
    if (self->memory_v2 && !gpu->memory_v1_only)
        code = self->memory_v2(gpu->handle, &memory);
    if (wants_older(code) || code == NVML_NOT_SUPPORTED) {
        memory_v1 old = {0};
        code = self->memory_v1(gpu->handle, &old);
        gpu->memory_v1_only = code == NVML_OK;
        memory = (memory_v2){.total = old.total, .used = old.used};
    }
    device->used = FM_UNKNOWN;
    if (code == NVML_OK && memory.total) {
        gpu->has_memory = true;
        device->unified = false;
        device->limit =
            to_bytes(memory.total - (memory.reserved < memory.total ? memory.reserved : 0));
        device->used = to_bytes(memory.used);
    } else if (!gpu->has_memory && (code == NVML_OK || code == NVML_NOT_SUPPORTED)) {
        fm_gpu_read_unified(device, &self->scratch, self->roots);
    }
    return code;
}

static uint32_t pid_at(const char *entry)
{
    uint32_t pid;
    memcpy(&pid, entry, sizeof pid);
    return pid;
}

/* Entries of _v2 and _v3 have 24 bytes, or 32 on some drivers. The buffer was zero, so wide ones
 * show past the end of narrow ones; or, when two end in zeros, by where the second pid lies. */
static size_t entry_size(const char *entries, size_t count)
{
    for (size_t at = 24 * count; at < SLOT * count; at++)
        if (entries[at])
            return SLOT;
    uint32_t second = count == 2 && !pid_at(entries + 24) ? pid_at(entries + SLOT) : 0;
    return second % FM_MIB ? SLOT : 24;
}

/* Returns NVML's code, or a negative one of ours. */
static int call_list(char **entries, unsigned *count, nvml *self, list_call call, const card *gpu)
{
    int code = NVML_TOO_SMALL;
    for (int tries = 0; tries < 4 && code == NVML_TOO_SMALL; tries++) {
        fm_buf_clear(&self->scratch);
        if (!(*entries = fm_buf_room(&self->scratch, (size_t)self->slots * SLOT)))
            return fm_fail_memory();
        memset(*entries, 0, (size_t)self->slots * SLOT);
        *count = self->slots;
        code = call(gpu->handle, count, *entries);
        if (code == NVML_OK && *count > self->slots)
            code = NVML_TOO_SMALL;
        if (code == NVML_TOO_SMALL)
            self->slots = 2 * FM_MIN(FM_MAX(*count, self->slots), SLOTS_MAX / 2);
    }
    return code;
}

/* The same. A process in two lists has one amount of memory, not two. */
static int read_list(fm_gpu_state *state, nvml *self, card *gpu, int list)
{
    char *entries = NULL;
    unsigned count = 0;
    int code = NVML_NO_FUNCTION, *version = &gpu->list_version[list];
    for (; *version < LIST_VERSIONS; ++*version) {
        list_call call = self->lists[list][*version];
        if (call && !wants_older(code = call_list(&entries, &count, self, call, gpu)))
            break;
    }
    if (code != NVML_OK || *version == LIST_VERSIONS)
        return code;
    size_t size = *list_suffixes[*version] ? entry_size(entries, count) : 16;
    for (const char *entry = entries; count--; entry += size) {
        uint64_t used;
        memcpy(&used, entry + 8, sizeof used);
        int pid = pid_at(entry) <= INT_MAX ? (int)pid_at(entry) : 0;
        fm_gpu_client *client = fm_gpu_add_client(state, gpu->device, pid);
        if (!client)
            return FM_ENOMEM;
        client->used = FM_MAX(client->used, to_bytes(used));
    }
    return code;
}

static int read_lists(fm_gpu_state *state, nvml *self, card *gpu)
{
    fm_gpu_drop_clients(state, gpu->device);
    size_t others = state->clients.count;
    int code = read_list(state, self, gpu, 0);
    for (int list = 1; list < LISTS && code == NVML_OK; list++)
        FM_TRY(read_list(state, self, gpu, list));
    /* Windows may give an empty list for a card that is in use. */
    state->devices.items[gpu->device].listed =
        code == NVML_OK && (!self->wsl || state->clients.count > others);
    return code;
}

static int read_card(fm_gpu_state *state, nvml *self, card *gpu, const fm_gpu_query *query)
{
    fm_gpu_device *device = &state->devices.items[gpu->device];
    int64_t before = device->used;
    int code = read_memory(device, self, gpu);
    bool moved = device->used != before || code != NVML_OK || device->unified;
    if (!is_lost(code) && (moved || query->thorough || query->now >= gpu->list_at)) {
        int list_code = read_lists(state, self, gpu);
        FM_TRY(list_code);
        code = is_lost(list_code) ? list_code : code;
        /* After a change, once more: the lists may have been read in the middle of it. */
        gpu->list_at = moved || list_code != NVML_OK ? 0 : query->now + LIST_PERIOD;
    }
    device->lost = is_lost(code);
    bool stale = device->lost || (device->instance >= 0 && code == NVML_INVALID_ARGUMENT);
    device->error = stale || fm_known(device->used) ? NVML_OK : code;
    if (stale) {
        fm_gpu_drop_clients(state, gpu->device);
        device->used = FM_UNKNOWN;
        device->listed = false;
        gpu->handle = NULL;
    }
    return 0;
}

static int read_nvml(fm_gpu_state *state, void *handle, const fm_gpu_query *query)
{
    nvml *self = handle;
    bool stale = false;
    FM_EACH (gpu, &self->cards)
        stale |= !gpu->handle && !state->devices.items[gpu->device].lost;
    /* Reconfiguring MIG makes every instance's handle stale. */
    if (stale && (query->thorough || query->now >= self->enumerate_at)) {
        int refusal;
        self->enumerate_at = query->now + FM_SECOND;
        FM_TRY(enumerate(&refusal, self, state));
        FM_EACH (gpu, &self->cards)
            state->devices.items[gpu->device].lost |= !gpu->handle && refusal == NVML_OK;
    }
    FM_EACH (gpu, &self->cards)
        if (gpu->handle)
            FM_TRY(read_card(state, self, gpu, query));
    return 0;
}

static void close_nvml(void *handle)
{
    nvml *self = handle;
    if (!self)
        return;
    if (self->initialised && self->shutdown)
        self->shutdown();
    FM_RELEASE(&self->cards);
    fm_buf_free(&self->scratch);
    free(self);
}

const fm_gpu_source fm_nvml_source = {open_nvml, read_nvml, close_nvml};
