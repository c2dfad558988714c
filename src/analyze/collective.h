#pragma once

#include <stdbool.h>

/* Whether the text names a collective ("all_reduce", "NCCL"), whatever its case, `-` and `_`. */
bool fm_names_collective(const char *text);
