#include "tui/app.h"

/* A row without keys is a heading. */
static const char *const rows[][2] = {
    {NULL, "Everywhere"},
    {"1-7, Tab", "switch screens; f goes to Output"},
    {"o", "open captures, sinks, bundles or other tools' files"},
    {"!, k", "run a command and record it; end that command"},
    {"s", "stop recording the process that you picked, or start again"},
    {"e", "export the job in view: CSV, JSON, PNG, HTML"},
    {"w", "set the warning and critical thresholds"},
    {"/", "show only some ranks"},
    {"c", "ask the job to release its allocator's cache"},
    {"p, r", "pause the screen, but not the recording; refresh"},
    {"q", "quit; the job carries on"},
    {NULL, "Live"},
    {"n, N", "chart the next or the previous space"},
    {"Left, Right", "move through time; < and > go faster; Esc comes back"},
    {"m", "show the lines at the peak, at the OOM or at the end"},
    {"z", "zoom to the last 10 minutes or the last minute, and out"},
    {"Up, Down, Enter", "pick a line, and show its stack"},
    {NULL, "Marks"},
    {"~ and -", "an estimate; unknown"},
    {"^ and X", "on the time axis: the peak; out of memory"},
    {"dashed lines", "the thresholds"},
    {"a solid line", "used memory, where more is allocated than was ever touched"},
};

void tui_draw_help(tui_app *app, tui_page *page)
{
    (void)app;
    for (size_t i = 0; i < FM_COUNT(rows); i++) {
        tui_pen pen = tui_page_row(page);
        pen.x += rows[i][0] ? 3 : 1;
        if (rows[i][0])
            tui_cell(&pen, TUI_ACCENT, 16, rows[i][0]);
        tui_put(&pen, rows[i][0] ? TUI_PLAIN : TUI_BOLD, "%s", rows[i][1]);
    }
}
