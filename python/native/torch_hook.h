/* The source of PyTorch's reports, for the files that implement torch_totals.h. */
#pragma once

#include "probe/access.h"

/* NULL until fm_torch_attach() has succeeded. */
const fm_access *fm_torch_access(void);

/* torch_totals.h declares it too, but the model's types and the stack walker's cannot meet. */
int fm_torch_attach(void);
