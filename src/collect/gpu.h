/* What every GPU driver's collector gives. Sizes are bytes, or FM_UNKNOWN. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "collect/pseudo.h"

/* In the order that they are numbered. */
typedef enum fm_gpu_vendor {
    FM_GPU_NVIDIA,
    FM_GPU_AMD,
    FM_GPU_INTEL,
    FM_GPU_VENDORS,
} fm_gpu_vendor;

typedef struct fm_gpu_device {
    fm_gpu_vendor vendor;
    int index;    /* the driver's, among the vendor's cards */
    int instance; /* of a MIG card, or -1 */
    char uuid[96], card_uuid[96], pci[16], product[96];
    const char *node; /* part of a path that its users keep open; NULL if its pids are ours */
    bool unified, lost;
    bool listed; /* the driver gave a list of its users, even an empty one */
    int error;   /* NVML's code, if it has just failed to give `limit` and `used`; else 0 */
    int64_t limit, used;
} fm_gpu_device;
typedef FM_VEC(fm_gpu_device) fm_gpu_devices;

typedef struct fm_gpu_client {
    size_t device;
    int pid; /* as the driver gave it: it may be another namespace's, or 0 */
    int64_t used;
} fm_gpu_client;

/* The sources share one. Devices are only ever appended. */
typedef struct fm_gpu_state {
    fm_gpu_devices devices;
    FM_VEC(fm_gpu_client) clients; /* one for each device and pid */
} fm_gpu_state;

typedef struct fm_gpu_query {
    const int *pids; /* the job's, parents first */
    size_t pid_count;
    int64_t now;
    bool thorough; /* rely on nothing remembered */
} fm_gpu_query;

/* `roots` outlives the source. Any call may be slow, or hang. */
typedef struct fm_gpu_source {
    /* Adds the devices. FM_EABSENT if there is no driver, FM_ESYSTEM if it is of no use; the
     * message is a clause that says why. Close it after a failure too. */
    int (*open)(void **out, fm_gpu_state *state, const fm_roots *roots);
    int (*read)(fm_gpu_state *state, void *self, const fm_gpu_query *query);
    void (*close)(void *self);
} fm_gpu_source;

extern const fm_gpu_source fm_nvml_source, fm_amdgpu_source, fm_intel_source;

/* Finds the device by its UUID, or appends it with unknown sizes. */
int fm_gpu_add_device(size_t *index, fm_gpu_state *state, const fm_gpu_device *device);

/* The client, added with an unknown size if it is new; NULL without memory. */
fm_gpu_client *fm_gpu_add_client(fm_gpu_state *state, size_t device, int pid);
void fm_gpu_drop_clients(fm_gpu_state *state, size_t device);

/* Gives a device without memory of its own the machine's figures. */
void fm_gpu_read_unified(fm_gpu_device *device, fm_buf *scratch, const fm_roots *roots);

/* Writes an address such as "00000000:3B:00.0" as "0000:3b:00.0", and anything else as "". */
void fm_gpu_format_pci(char out[16], const char *text);

void fm_gpu_state_free(fm_gpu_state *state);
