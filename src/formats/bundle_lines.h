/* The lines in the files that a tracker adds to an OOM bundle. */
#pragma once

#include "model/session.h"

/* Adds what each line held to the session's last refusal, from the first of these that the bundle
 * has: lines_at_oom.json, PyTorch's snapshot, JAX's profile. A damaged one costs only a warning. */
int fm_bundle_lines_add(fm_session *session, const char *directory);
