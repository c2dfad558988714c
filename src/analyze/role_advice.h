/* How a PyTorch job can hold less, given what its memory is for and what it does already. */
#pragma once

#include "model/session.h"

/* NULL where no role stands out at that moment. */
const char *fm_advice_by_role(const fm_session *session, uint32_t space, fm_moment moment);
