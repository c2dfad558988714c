#include "collect/visibility.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

static bool contains(const fm_visible *list, size_t device)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->devices[i] == device)
            return true;
    return false;
}

/* The device that an item names: a position in `from`, or the unique start of a UUID. */
static size_t resolve(const fm_visible *from, const fm_gpu_devices *devices, const char *item)
{
    int64_t position = fm_text_number(item);
    if (fm_known(position))
        return (size_t)position < from->count ? from->devices[position] : SIZE_MAX;
    bool mig = fm_text_starts(item, "MIG-");
    size_t found = SIZE_MAX, matches = 0, length = strlen(item);
    for (size_t i = 0; i < devices->count && (mig || fm_text_starts(item, "GPU-")); i++) {
        const fm_gpu_device *device = &devices->items[i];
        if (mig ? strncasecmp(device->uuid, item, length) == 0
                : contains(from, i) && strncasecmp(device->card_uuid, item, length) == 0) {
            found = i;
            matches++;
        }
    }
    return matches == 1 ? found : SIZE_MAX;
}

/* Unset leaves all. An invalid item ends the list. */
static void filter(fm_visible *list, const fm_gpu_devices *devices, const char *text)
{
    if (!text)
        return;
    fm_visible from = *list;
    for (list->count = 0; list->count < FM_VISIBLE_MAX; text++) {
        char item[96];
        text += strspn(text, " ");
        snprintf(item, sizeof item, "%.*s", (int)strcspn(text, ", "), text);
        size_t device = resolve(&from, devices, item);
        if (device == SIZE_MAX || contains(list, device))
            return;
        list->devices[list->count++] = device;
        if (!(text = strchr(text, ',')))
            return;
    }
}

void fm_visible_list(fm_visible *out, const fm_gpu_devices *devices, fm_gpu_vendor vendor,
                     const char *(*lookup)(const char *name, void *context), void *context)
{
    /* A MIG card's number or UUID stands for its first instance. */
    out->count = 0;
    for (size_t i = 0; i < devices->count && out->count < FM_VISIBLE_MAX; i++) {
        const fm_gpu_device *device = &devices->items[i];
        if (device->vendor == vendor &&
            (!out->count || device->index > devices->items[out->devices[out->count - 1]].index))
            out->devices[out->count++] = i;
    }
    const char *cuda = lookup("CUDA_VISIBLE_DEVICES", context);
    if (vendor == FM_GPU_NVIDIA) {
        filter(out, devices, cuda);
    } else if (vendor == FM_GPU_AMD) {
        const char *hip = lookup("HIP_VISIBLE_DEVICES", context);
        filter(out, devices, lookup("ROCR_VISIBLE_DEVICES", context));
        filter(out, devices, hip ? hip : cuda);
    }
}
