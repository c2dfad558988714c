/* Builds text for a terminal or a log. Whatever is passed in stays text: it cannot move the cursor.
 */
#pragma once

#include "base/buf.h"
#include "model/series.h"

typedef enum fm_ink {
    FM_PLAIN,
    FM_BOLD,
    FM_DIM,
    FM_RED,
    FM_YELLOW,
    FM_BLUE
} fm_ink;

typedef struct fm_screen {
    fm_buf *out;
    int width;
    bool colour, unicode;
    int column;
    int rows; /* finished so far */
} fm_screen;

/* Suits the screen to a stream, the locale and NO_COLOR. */
fm_screen fm_screen_for(fm_buf *out, FILE *stream);

FM_PRINTF(3, 4) void fm_screen_put(fm_screen *screen, fm_ink ink, const char *format, ...);

/* Puts at most `room` characters of `text`, with "..." for what is cut from its end. */
void fm_screen_clip(fm_screen *screen, fm_ink ink, int room, const char *text);

/* Puts `text`, breaking at spaces and going on at column `indent`. */
void fm_screen_wrap(fm_screen *screen, fm_ink ink, int indent, const char *text);

void fm_screen_pad(fm_screen *screen, int column);
void fm_screen_newline(fm_screen *screen);

/* Each cell shows the highest value in its part of the time, against the highest of all. */
enum {
    FM_SPARKLINE_CELLS = 12
};
void fm_screen_sparkline(fm_screen *screen, const fm_series *series, int64_t duration);
