/* One space in the text report: a row of peaks, then its lines. */
#pragma once

#include "model/session.h"
#include "render/screen.h"

/* `name_width` aligns the rows of several spaces. `rows` is the most to spend on lines. */
void fm_render_space(fm_screen *screen, const fm_session *session, uint32_t space, const char *name,
                     int name_width, int rows);
