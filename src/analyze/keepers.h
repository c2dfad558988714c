/* Libraries that keep memory in tables of their own, where no census looks. */
#pragma once

#include "model/session.h"

/* If such a library made much of a line's memory, how to have it let go. Otherwise NULL. */
const char *fm_keeper_advice(const fm_session *session, uint32_t space, const fm_frame *place);
