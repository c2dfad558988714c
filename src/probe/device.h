/* Which card a process means by a device number. Only its own driver knows: the job can reorder
 * and hide cards through variables that it sets after it starts. */
#pragma once

#include <stdint.h>

typedef struct fm_device_identity {
    char uuid[64], pci[16]; /* as in fm_ledger_space */
} fm_device_identity;

/* Asks the CUDA or HIP driver that is already loaded, and loads none. The driver may allocate. */
void fm_device_identify(fm_device_identity *out, int ordinal);

/* A bit for each CUDA device that has a context. `*count` is how many devices the process sees: 0
 * unless it has started the driver, which this does not. */
uint64_t fm_device_contexts(int *count);
