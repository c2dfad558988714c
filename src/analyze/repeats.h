/* The ranks of one job mostly have the same trouble, which people need to read only once. */
#pragma once

#include "analyze/findings.h"

/* Marks each finding that says of another card or host what an earlier one says. */
int fm_mark_repeats(fm_findings *findings);
