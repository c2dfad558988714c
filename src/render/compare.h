/* The output of `diff` and `check`. */
#pragma once

#include "analyze/gates.h"
#include "render/screen.h"

/* `lines` is the most to show for each space, or 0 for a screenful. */
void fm_render_diff_text(fm_screen *screen, const fm_diff *diff, int lines);
void fm_render_diff_json(fm_buf *out, const fm_diff *diff);

void fm_render_gates_text(fm_screen *screen, const fm_gates *gates, const fm_job *job);
void fm_render_gates_json(fm_buf *out, const fm_gates *gates, const fm_job *job);
