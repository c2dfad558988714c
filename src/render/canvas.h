/* A picture in memory, to be saved as PNG. Whatever falls outside it is left out. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef uint32_t fm_rgb; /* 0xrrggbb */

typedef struct fm_canvas {
    int width, height;
    unsigned char *rows; /* each a PNG filter byte, then red, green and blue for each pixel */
} fm_canvas;

/* A white one. */
int fm_canvas_make(fm_canvas *out, int width, int height);
void fm_canvas_free(fm_canvas *canvas);

void fm_canvas_fill(fm_canvas *canvas, int x, int y, int width, int height, fm_rgb colour);

/* Letters are all this wide, and capitals this high. */
#define FM_LETTER_WIDTH 9
#define FM_LETTER_HEIGHT 12

/* Writes at most `room` characters with their tops at `y`, and '?' for those beyond ASCII. Returns
 * where they end. */
int fm_canvas_text(fm_canvas *canvas, int x, int y, int room, const char *text, fm_rgb colour);

void fm_canvas_png(fm_buf *out, const fm_canvas *canvas);
