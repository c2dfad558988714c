/* The descriptors that a job inherits, which must not stay open in the processes around it. */
#pragma once

#include "base/vec.h"

typedef FM_VEC(int) fm_descriptors;

/* Lists those that are open now, as far as it can. */
void fm_descriptors_list(fm_descriptors *out);

/* Closes them all but stderr, with /dev/null for stdin and stdout. */
void fm_descriptors_release(const fm_descriptors *descriptors);
