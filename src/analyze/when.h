/* The phase in which a finding happened. */
#pragma once

#include "analyze/findings.h"

/* That in which its site grew, else the one open for most of its stretch, else the one open at its
 * moment. FM_NONE if there is none, or if the recording is too coarse to tell. */
uint32_t fm_finding_phase(const fm_finding *finding);
