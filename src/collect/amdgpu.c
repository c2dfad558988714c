/* AMD cards: totals from the amdgpu driver's sysfs files, processes from ROCm's KFD. */
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "collect/drm.h"
#include "collect/proc.h"

/* A compute node. A partitioned card has several. */
typedef struct node {
    int64_t gpu_id;
    size_t device;
} node;

typedef struct amdgpu {
    const fm_roots *roots;
    fm_drm_cards cards;
    FM_VEC(node) nodes;
    fm_proc_entries entries;
    fm_buf text;
} amdgpu;

static int add_card(amdgpu *self, fm_gpu_state *state, fm_drm_card *card, int index,
                    uint64_t unique_id)
{
    fm_gpu_device device = {
        .vendor = FM_GPU_AMD, .index = index, .instance = -1, .node = "/dev/kfd"};
    memcpy(device.pci, card->pci, sizeof device.pci);
    if (unique_id)
        snprintf(device.uuid, sizeof device.uuid, "GPU-%016" PRIx64, unique_id);
    else
        snprintf(device.uuid, sizeof device.uuid, "amdgpu-%s", card->pci);
    memcpy(device.card_uuid, device.uuid, sizeof device.uuid);
    fm_drm_read(&self->text, self->roots, card, "product_name");
    const char *name = fm_buf_string(&self->text);
    name = strcspn(name, "\n") ? name : "AMD GPU";
    snprintf(device.product, sizeof device.product, "%.*s", (int)strcspn(name, "\n"), name);
    return fm_gpu_add_device(&card->device, state, &device);
}

static int add_node(amdgpu *self, fm_gpu_state *state, int number, size_t first)
{
    static const char format[] = "%s/class/kfd/kfd/topology/nodes/%d/%s";
    fm_pseudo_read(&self->text, NULL, format, self->roots->sys, number, "gpu_id");
    int64_t gpu_id = fm_pseudo_number(fm_buf_string(&self->text));
    fm_pseudo_read(&self->text, NULL, format, self->roots->sys, number, "properties");
    int64_t location = fm_pseudo_field(&self->text, "location_id");
    int64_t domain = fm_pseudo_field(&self->text, "domain");
    if (gpu_id <= 0 || !fm_known(location)) /* a CPU, or a card that we may not use */
        return 0;
    const char *id = fm_pseudo_find(fm_buf_string(&self->text), "unique_id");
    uint64_t unique_id = id ? strtoull(id, NULL, 10) : 0;
    bool with_cpu = fm_pseudo_field(&self->text, "cpu_cores_count") > 0;
    /* The low three bits are the PCI function, or a partition's number. */
    char slot[16];
    int length = snprintf(slot, sizeof slot, "%04x:%02x:%02x.", (int)(FM_MAX(domain, 0) & 0xfffff),
                          (int)(location >> 8 & 0xff), (int)(location >> 3 & 0x1f));
    FM_EACH (card, &self->cards) {
        if (strncmp(card->pci, slot, (size_t)length) != 0)
            continue;
        if (card->device == SIZE_MAX)
            FM_TRY(add_card(self, state, card, (int)(state->devices.count - first), unique_id));
        state->devices.items[card->device].unified |= with_cpu;
        return FM_PUSH(&self->nodes, (node){gpu_id, card->device});
    }
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    return ((const fm_proc_entry *)a)->number - ((const fm_proc_entry *)b)->number;
}

static int open_amdgpu(void **out, fm_gpu_state *state, const fm_roots *roots)
{
    amdgpu *self = *out = calloc(1, sizeof *self);
    if (!self)
        return fm_fail_memory();
    self->roots = roots;
    FM_TRY(fm_drm_find_cards(&self->cards, &self->text, roots, "amdgpu"));
    if (!self->cards.count)
        return fm_fail(FM_EABSENT, "there is no AMD card");
    FM_EACH (card, &self->cards)
        card->device = SIZE_MAX;
    /* ROCm numbers cards in the order of their nodes. Those that it cannot use come last. */
    size_t first = state->devices.count;
    fm_proc_list(&self->entries, "%s/class/kfd/kfd/topology/nodes", roots->sys);
    FM_SORT(&self->entries, compare_entries);
    FM_EACH (entry, &self->entries)
        FM_TRY(add_node(self, state, entry->number, first));
    FM_EACH (card, &self->cards)
        if (card->device == SIZE_MAX)
            FM_TRY(add_card(self, state, card, (int)(state->devices.count - first), 0));
    return 0;
}

static int read_amdgpu(fm_gpu_state *state, void *handle, const fm_gpu_query *query)
{
    (void)query;
    amdgpu *self = handle;
    bool listed = fm_proc_list(&self->entries, "%s/class/kfd/kfd/proc", self->roots->sys) == 0;
    FM_EACH (card, &self->cards) {
        fm_gpu_device *device = &state->devices.items[card->device];
        int64_t limit = fm_drm_read(&self->text, self->roots, card, "mem_info_vram_total");
        device->used = fm_drm_read(&self->text, self->roots, card, "mem_info_vram_used");
        if (limit > 0 && !device->unified)
            device->limit = limit;
        else if (limit == 0 || device->unified)
            fm_gpu_read_unified(device, &self->text, self->roots);
        device->lost = !fm_known(limit) &&
                       fm_pseudo_read(&self->text, NULL, "%s/class/drm/card%d/device/uevent",
                                      self->roots->sys, card->number) == FM_EABSENT;
        device->listed = listed;
        fm_gpu_drop_clients(state, card->device);
    }
    FM_EACH (entry, &self->entries) {
        FM_EACH (gpu, &self->nodes) {
            fm_pseudo_read(&self->text, NULL, "%s/class/kfd/kfd/proc/%d/vram_%" PRId64,
                           self->roots->sys, entry->number, gpu->gpu_id);
            /* A process has a file for every card, even those that it does not use. */
            int64_t used = fm_pseudo_number(fm_buf_string(&self->text));
            if (used <= 0)
                continue;
            fm_gpu_client *client = fm_gpu_add_client(state, gpu->device, entry->number);
            if (!client)
                return FM_ENOMEM;
            client->used = fm_add_known(client->used, used);
        }
    }
    return 0;
}

static void close_amdgpu(void *handle)
{
    amdgpu *self = handle;
    if (!self)
        return;
    FM_RELEASE(&self->cards);
    FM_RELEASE(&self->nodes);
    FM_RELEASE(&self->entries);
    fm_buf_free(&self->text);
    free(self);
}

const fm_gpu_source fm_amdgpu_source = {open_amdgpu, read_amdgpu, close_amdgpu};
