#include "collect/gpu.h"

#include <string.h>

#include "base/units.h"
#include "collect/machine.h"

int fm_gpu_add_device(size_t *index, fm_gpu_state *state, const fm_gpu_device *device)
{
    for (*index = 0; *index < state->devices.count; ++*index)
        if (strcmp(state->devices.items[*index].uuid, device->uuid) == 0)
            return 0;
    fm_gpu_device added = *device;
    added.limit = added.used = FM_UNKNOWN;
    return FM_PUSH(&state->devices, added);
}

fm_gpu_client *fm_gpu_add_client(fm_gpu_state *state, size_t device, int pid)
{
    FM_EACH (client, &state->clients)
        if (client->device == device && client->pid == pid)
            return client;
    if (FM_PUSH(&state->clients, (fm_gpu_client){device, pid, FM_UNKNOWN}) < 0)
        return NULL;
    return &state->clients.items[state->clients.count - 1];
}

void fm_gpu_drop_clients(fm_gpu_state *state, size_t device)
{
    size_t kept = 0;
    FM_EACH (client, &state->clients)
        if (client->device != device)
            state->clients.items[kept++] = *client;
    state->clients.count = kept;
}

void fm_gpu_read_unified(fm_gpu_device *device, fm_buf *scratch, const fm_roots *roots)
{
    fm_capacity machine = fm_machine_memory(scratch, roots);
    device->unified = true;
    device->limit = machine.limit;
    device->used = machine.used;
}

void fm_gpu_format_pci(char out[16], const char *text)
{
    unsigned long part[4];
    out[0] = '\0';
    for (int i = 0; i < 4; i++) {
        char *end;
        part[i] = strtoul(text, &end, 16);
        if (end == text || *end != "::."[i])
            return;
        text = end + 1;
    }
    snprintf(out, 16, "%04lx:%02lx:%02lx.%lx", part[0] & 0xfffff, part[1] & 0xff, part[2] & 0xff,
             part[3] & 0xf);
}

void fm_gpu_state_free(fm_gpu_state *state)
{
    FM_RELEASE(&state->devices);
    FM_RELEASE(&state->clients);
}
