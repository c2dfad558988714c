/* A space that is known only from an out-of-memory message: what its figures mean. */
#pragma once

#include "model/session.h"
#include "render/screen.h"

/* Finishes the row that names the space and adds up to `rows` more. False, having put nothing, for
 * any other space. */
bool fm_render_refusal(fm_screen *screen, const fm_session *session, uint32_t space, int rows);
