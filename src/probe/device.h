/* Which card a process means by a device number. Only its own driver knows: the job can reorder
 * and hide cards through variables that it sets after it starts. */
#pragma once

#include <stdbool.h>

typedef struct fm_device_identity {
    char uuid[64], pci[16]; /* as in fm_ledger_space */
} fm_device_identity;

/* Asks the CUDA or HIP driver that is already loaded, and loads none. The driver may allocate. */
void fm_device_identify(fm_device_identity *out, int ordinal);
