/* A stacked column chart with its axes. */
#pragma once

#include "tui/draw.h"

#define TUI_PLOT_LAYERS (TUI_BANDS + 4)
#define TUI_PLOT_COLUMNS 512

typedef struct tui_plot {
    int columns;
    size_t layer_count;
    tui_ink inks[TUI_PLOT_LAYERS];
    /* Where each layer ends, from the bottom. One that ends below another is hidden by it. */
    int64_t tops[TUI_PLOT_LAYERS][TUI_PLOT_COLUMNS];
    int64_t outline[TUI_PLOT_COLUMNS]; /* drawn where the layers hide it, if `outlined` */
    bool outlined;
    int64_t limit;
    double warning, critical; /* per cent of it */
    int64_t from, to;
    int64_t cursor; /* or FM_UNKNOWN */
    bool timeless;  /* the times are no clock's */
} tui_plot;

/* How many columns of data fit. */
int tui_plot_columns(tui_box box);

/* The last two rows of the box take the time axis. */
void tui_plot_draw(const tui_plot *plot, tui_box box);

/* The column that a time falls in, or -1, and the last time in a column. */
int tui_plot_column(const tui_plot *plot, int64_t time);
int64_t tui_plot_time(const tui_plot *plot, int column);

/* A pen on the time axis at a column. */
tui_pen tui_plot_axis(tui_box box, int column);

/* "1:05", "2:03:00". */
fm_label tui_clock_label(int64_t time);
