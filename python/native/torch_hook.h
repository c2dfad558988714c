/* The hooks in this process, for torch_totals.c and refusal.c. */
#pragma once

#include "probe/access.h"

/* NULL unless the probe is recording this process. */
const fm_access *fm_probe_access(void);

/* NULL until fm_torch_attach() has succeeded. */
const fm_access *fm_torch_access(void);

/* torch_totals.h declares it too, but the model's types and the stack walker's cannot meet. */
int fm_torch_attach(void);
