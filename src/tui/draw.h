/* Putting text and bars on the screen. Whatever is passed in stays text, and stays in its place. */
#pragma once

#include "base/error.h"
#include "base/units.h"

#define TUI_BANDS 6

typedef enum tui_ink {
    TUI_PLAIN,
    TUI_BOLD,
    TUI_DIM,
    TUI_ACCENT,
    TUI_GOOD,
    TUI_WARN,
    TUI_BAD,
    TUI_BADGE,
    /* From here on they can also fill an area. */
    TUI_LEVEL,
    TUI_CACHE,
    TUI_OVERHEAD,
    TUI_OTHERS,
    TUI_REST,
    TUI_BAND, /* and the TUI_BANDS - 1 after it */
    TUI_BAND_1,
    TUI_BAND_2,
    TUI_BAND_3,
    TUI_BAND_4,
    TUI_BAND_5,
    TUI_INKS,
} tui_ink;

_Static_assert(TUI_INKS == TUI_BAND + TUI_BANDS, "each band has an ink");

typedef struct tui_box {
    int top, left, height, width;
} tui_box;

/* Writes along one row, and never past `end`. */
typedef struct tui_pen {
    int y, x, end;
    bool selected;
} tui_pen;

/* Each frame is drawn whole, between these two. */
tui_box tui_frame_begin(void);
void tui_frame_end(void);

/* Takes up to `rows` off the top, or the bottom, of a box. */
tui_box tui_take(tui_box *from, int rows);
tui_box tui_take_bottom(tui_box *from, int rows);

/* A pen at the start of a box's row. It writes nothing if there is no such row. */
tui_pen tui_row(tui_box box, int row);

/* A symbol, or what stands for it without UTF-8. */
const char *tui_symbol(const char *unicode, const char *ascii);

int tui_width(const char *text);
FM_PRINTF(3, 4) void tui_put(tui_pen *pen, tui_ink ink, const char *format, ...);
void tui_repeat(tui_pen *pen, tui_ink ink, const char *symbol, int count);

/* Puts text at the end of the row if it fits, and keeps the pen from overwriting it. */
void tui_put_last(tui_pen *pen, tui_ink ink, const char *text);

/* A column of a table, and the gap after it. A negative width aligns to the right. */
void tui_cell(tui_pen *pen, tui_ink ink, int width, const char *text);
void tui_size_cell(tui_pen *pen, tui_ink ink, int64_t bytes);
void tui_number_cell(tui_pen *pen, tui_ink ink, int width, int64_t number);
#define TUI_SIZE_WIDTH 10

/* A title, and a rule to the end of the row. */
void tui_rule(tui_pen *pen);

/* One cell of a column chart: `eighths` of `lower`, and `upper` above. TUI_PLAIN is empty. */
void tui_block(int y, int x, tui_ink lower, tui_ink upper, int eighths);
void tui_swatch(tui_pen *pen, tui_ink ink);

/* A bar whose parts each reach to their `bytes`, of `whole`. */
typedef struct tui_part {
    tui_ink ink;
    int64_t bytes;
} tui_part;
void tui_bar(tui_pen *pen, int width, const tui_part *parts, size_t count, int64_t whole);

/* One cell of a sparkline. It is never full, so that rows stay apart. */
void tui_spark(tui_pen *pen, tui_ink ink, int64_t value, int64_t whole);

/* A command without its program's directory. */
const char *tui_short_command(const char *command);
