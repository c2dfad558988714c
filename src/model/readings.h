/* What a recording says where a GPU's driver failed it. */
#pragma once

#include "model/session.h"

/* Captures hold these leads and this reason, so they must not change. */
#define FM_NOTE_NO_GPU "No GPU, so only the host is recorded: "
#define FM_NOTE_NO_READINGS "Readings from the GPU driver are missing: "
#define FM_DRIVER_HUNG "the GPU driver does not answer"

bool fm_session_has_gpu(const fm_session *session);
