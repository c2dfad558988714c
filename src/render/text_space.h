/* One space in the text report: a row of peaks, then its lines. */
#pragma once

#include "model/session.h"
#include "render/screen.h"

#define FM_AMOUNT_WIDTH 13 /* of the column of sizes under a space */

/* `name_width` aligns the rows of several spaces. `rows` is the most to spend on lines. */
void fm_render_space(fm_screen *screen, const fm_session *session, uint32_t space, const char *name,
                     int name_width, int rows);

/* Appends "peak 2.0 GiB of 8.0 GiB: 1.5 GiB allocated". */
void fm_describe_peak(fm_buf *out, const fm_session *session, const fm_space *space);

/* Replaces `out` with "models/net.py:58": relative to where the job began or to its package, and
 * without the outer directories of a long path. */
void fm_shorten_place(fm_buf *out, const fm_session *session, const fm_frame *frame);
