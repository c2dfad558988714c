/* Intel cards, through the fdinfo of the job's own descriptors. The whole device's use needs
 * privileges, and stays unknown. */
#include <string.h>

#include "base/map.h"
#include "collect/budget.h"
#include "collect/drm.h"
#include "collect/proc.h"

/* Finding the descriptors costs more than reading them, and most laptops have such a card. */
#define SEARCH_PERIOD (500 * FM_MILLISECOND)

typedef struct descriptor {
    int pid, fd;
} descriptor;

typedef struct intel {
    const fm_roots *roots;
    fm_drm_cards cards;
    FM_VEC(descriptor) descriptors;
    int64_t search_at;
    fm_budget budget;
    fm_buf text;
} intel;

static int open_intel(void **out, fm_gpu_state *state, const fm_roots *roots)
{
    intel *self = *out = calloc(1, sizeof *self);
    if (!self)
        return fm_fail_memory();
    self->roots = roots;
    self->budget = (fm_budget){.share = 0.001, .burst = 20 * FM_MILLISECOND};
    FM_TRY(fm_drm_find_cards(&self->cards, &self->text, roots, "i915"));
    FM_TRY(fm_drm_find_cards(&self->cards, &self->text, roots, "xe"));
    FM_EACH (card, &self->cards) {
        fm_gpu_device added = {.vendor = FM_GPU_INTEL,
                               .index = (int)(card - self->cards.items),
                               .instance = -1,
                               .product = "Intel GPU",
                               .listed = true};
        memcpy(added.pci, card->pci, sizeof added.pci);
        snprintf(added.uuid, sizeof added.uuid, "intel-%s", card->pci);
        FM_TRY(fm_gpu_add_device(&card->device, state, &added));
        fm_gpu_device *device = &state->devices.items[card->device];
        if (strcmp(card->pci, "0000:00:02.0") == 0) { /* where the processor's own always sits */
            fm_gpu_read_unified(device, &self->text, roots);
            device->used = FM_UNKNOWN;
        }
    }
    return self->cards.count ? 0 : fm_fail(FM_EABSENT, "there is no Intel card");
}

static int search(intel *self, const fm_gpu_query *query)
{
    int64_t start = fm_budget_clock();
    fm_proc_entries found = {0};
    int rc = 0;
    self->descriptors.count = 0;
    for (size_t i = 0; i < query->pid_count; i++) {
        if (fm_proc_descriptors(&found, self->roots, query->pids[i], "/dev/dri/") < 0)
            continue;
        FM_EACH (entry, &found)
            if (rc == 0)
                rc = FM_PUSH(&self->descriptors, (descriptor){query->pids[i], entry->number});
    }
    FM_RELEASE(&found);
    self->search_at = query->now + SEARCH_PERIOD;
    fm_budget_spend(&self->budget, query->now, fm_budget_clock() - start);
    return rc;
}

/* Duplicated and inherited descriptors repeat a client. It goes to the first process with it. */
static int add_client(fm_gpu_state *state, fm_map *seen, intel *self, const descriptor *open)
{
    fm_drm_client found;
    fm_pseudo_read(&self->text, NULL, "%s/%d/fdinfo/%d", self->roots->proc, open->pid, open->fd);
    if (fm_drm_parse_client(&found, &self->text) < 0)
        return 0;
    FM_EACH (card, &self->cards) {
        uint64_t key = fm_map_hash(&found.id, sizeof found.id, card->device);
        if (strcmp(card->pci, found.pci) != 0 || fm_map_get(seen, key) != FM_NONE)
            continue;
        FM_TRY(fm_map_put(seen, key, 0));
        int64_t used = state->devices.items[card->device].unified ? found.system : found.local;
        if (used == 0)
            break;
        fm_gpu_client *client = fm_gpu_add_client(state, card->device, open->pid);
        if (!client)
            return FM_ENOMEM;
        client->used = fm_add_known(client->used, used);
    }
    return 0;
}

static int read_intel(fm_gpu_state *state, void *handle, const fm_gpu_query *query)
{
    intel *self = handle;
    if (query->thorough ||
        (query->now >= self->search_at && fm_budget_allows(&self->budget, query->now)))
        FM_TRY(search(self, query));
    FM_EACH (card, &self->cards)
        fm_gpu_drop_clients(state, card->device);
    fm_map seen = {0};
    int rc = 0;
    FM_EACH (open, &self->descriptors)
        if (rc == 0)
            rc = add_client(state, &seen, self, open);
    fm_map_free(&seen);
    return rc;
}

static void close_intel(void *handle)
{
    intel *self = handle;
    if (!self)
        return;
    FM_RELEASE(&self->cards);
    FM_RELEASE(&self->descriptors);
    fm_buf_free(&self->text);
    free(self);
}

const fm_gpu_source fm_intel_source = {open_intel, read_intel, close_intel};
