/* One space over time, stacked by line. */
#pragma once

#include "tui/app.h"
#include "tui/plot.h"

/* A zeroed one is ready to draw. */
typedef struct tui_timeline {
    tui_plot plot;             /* as last drawn */
    uint64_t bands[TUI_BANDS]; /* the line that has each colour, so that it keeps it; or 0 */
} tui_timeline;

/* Shows `window` of time, or all if that is 0, with a mark at `cursor` if that is known. */
int tui_timeline_draw(tui_timeline *timeline, const tui_app *app, tui_box box, tui_space space,
                      int64_t window, int64_t cursor);

/* The colour of a line's band. */
tui_ink tui_timeline_ink(const tui_timeline *timeline, const fm_session *session,
                         const fm_line *line);

/* The colour that reaches up to a level, or TUI_PLAIN if that level is not drawn. */
tui_ink tui_level_ink(const fm_space *space, fm_level level);
