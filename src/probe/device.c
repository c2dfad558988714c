#include "probe/device.h"

#include <stdio.h>
#include <string.h>

#include "probe/library.h"

typedef int pci_query(char *out, int size, int device);

static void *cuda(const char *name)
{
    return fm_library_function(name, "libcuda.so", FM_SEARCH_ALL);
}

static void format_uuid(char *out, const char *prefix, const unsigned char *bytes)
{
    out += snprintf(out, sizeof "GPU", "%s", prefix);
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        out += snprintf(out, sizeof "-00", "%s%02x", dash ? "-" : "", bytes[i]);
    }
}

/* Under MIG the newer call names the instance and the older one its card. */
static void read_uuid(fm_device_identity *out, int device)
{
    int (*get_instance)(unsigned char *, int) = cuda("cuDeviceGetUuid_v2");
    int (*get_card)(unsigned char *, int) = cuda("cuDeviceGetUuid");
    unsigned char instance[16], card[16];
    bool has_instance = get_instance && get_instance(instance, device) == 0;
    bool has_card = get_card && get_card(card, device) == 0;
    if (has_instance)
        format_uuid(out->uuid, has_card && memcmp(instance, card, 16) != 0 ? "MIG" : "GPU",
                    instance);
    else if (has_card)
        format_uuid(out->uuid, "GPU", card);
}

static void read_pci(fm_device_identity *out, pci_query *query, int device)
{
    char text[32] = "";
    if (!query || query(text, sizeof text - 1, device) != 0 || strlen(text) >= sizeof out->pci)
        return;
    for (size_t i = 0; text[i]; i++)
        out->pci[i] = (char)(text[i] >= 'A' && text[i] <= 'F' ? text[i] - 'A' + 'a' : text[i]);
}

void fm_device_identify(fm_device_identity *out, int ordinal)
{
    *out = (fm_device_identity){0};
    int (*get_device)(int *, int) = cuda("cuDeviceGet");
    int device;
    if (get_device && get_device(&device, ordinal) == 0) {
        read_uuid(out, device);
        read_pci(out, cuda("cuDeviceGetPCIBusId"), device);
    } else {
        read_pci(out, fm_library_function("hipDeviceGetPCIBusId", "libamdhip64", FM_SEARCH_ALL),
                 ordinal);
    }
}

uint64_t fm_device_contexts(int *count)
{
    int (*get_device)(int *, int) = cuda("cuDeviceGet");
    int (*get_state)(int, unsigned *, int *) = cuda("cuDevicePrimaryCtxGetState");
    uint64_t mask = 0;
    int device, active;
    unsigned flags;
    for (*count = 0; get_device && get_state && *count < 64 && get_device(&device, *count) == 0;
         ++*count)
        if (get_state(device, &flags, &active) == 0 && active)
            mask |= UINT64_C(1) << *count;
    return mask;
}
