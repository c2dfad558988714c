#include "render/canvas.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "base/units.h"

/* The printable ASCII characters as pen strokes, so that no font need be installed. A stroke is a
 * run of points, each two digits: 0 to 4 across, and 0 to 8 down, with the baseline at 6. */
/* clang-format off */
static const char *const letters[] = {
    "", "2024 2626", "1011 3031", "1115 3135 0242 0444", "4111021333443505 2026",
    "0640 0010110100 3545463635", "461211203104051626 2644", "2021", "30212536", "10212516",
    "2125 0244 0442", "2125 0343", "252617", "1333", "2626", "0640",
    "103041453616050110", "112026 1636", "01103041420646", "01103041423323 334445361605",
    "36300444", "400002324345361605", "30100105163645443303", "004016",
    "13020110304142331304051636454433", "16364541301001021343", "2222 2626", "2222 252617",
    "410345", "0242 0444", "014305", "011030412324 2626", "443323244441301001051646",
    "062046 1434", "06003041423303 3344453606", "4130100105163645", "00304145360600",
    "40000646 0333", "400006 0333", "41301001051636454323", "0006 4046 0343", "1030 2026 1636",
    "204045361605", "0006 4004 1346", "000646", "0600234046", "06004640", "103041453616050110",
    "06003041423303", "103041453616050110 2447", "06003041423303 2346",
    "413010010213334445361605", "0040 2026", "000516364540", "002640", "0016233640", "0046 4006",
    "002340 2326", "00400646", "30101636", "0046", "10303616", "122032", "0747", "1021",
    "12324346 441405163645", "0006 03123243453606", "421203051646", "4046 43321203051646",
    "044443321203051646", "40302126 0242", "42473818 4332120305163645", "0006 0312324346",
    "122226 1636 2020", "1232372808 3030", "0006 4204 1446", "1020253646", "0602 03122326 23324346",
    "0602 0312324346", "123243453616050312", "0802 03123243453606", "4248 43321203051646",
    "1216 14223243", "4212031434453606", "10152646 0242", "0205163645 4246", "022642",
    "0216243642", "0246 4206", "0226 421808", "02420646", "30212213242536", "2027",
    "10212233242516", "03123443",
};
/* clang-format on */
_Static_assert(FM_COUNT(letters) == '~' - ' ' + 1, "a letter for each printable character");

static size_t row_size(const fm_canvas *canvas)
{
    return 1 + 3 * (size_t)canvas->width;
}

int fm_canvas_make(fm_canvas *out, int width, int height)
{
    *out = (fm_canvas){.width = width, .height = height};
    out->rows = calloc((size_t)height, row_size(out));
    if (!out->rows)
        return fm_fail_memory();
    fm_canvas_fill(out, 0, 0, width, height, 0xffffff);
    return 0;
}

void fm_canvas_free(fm_canvas *canvas)
{
    free(canvas->rows);
    *canvas = (fm_canvas){0};
}

static void blend(fm_canvas *canvas, int x, int y, fm_rgb colour, double cover)
{
    if (x < 0 || y < 0 || x >= canvas->width || y >= canvas->height || cover <= 0)
        return;
    unsigned char *pixel = canvas->rows + (size_t)y * row_size(canvas) + 1 + 3 * (size_t)x;
    for (int i = 0; i < 3; i++)
        pixel[i] = (unsigned char)(pixel[i] + ((int)(colour >> (16 - 8 * i) & 0xff) - pixel[i]) *
                                                  FM_MIN(cover, 1));
}

void fm_canvas_fill(fm_canvas *canvas, int x, int y, int width, int height, fm_rgb colour)
{
    for (int row = y; row < y + height; row++)
        for (int column = x; column < x + width; column++)
            blend(canvas, column, row, colour, 1);
}

/* From a pixel to the nearest stroke of a letter. */
static double distance_to(const char *strokes, double x, double y)
{
    const double across = 1.5, down = FM_LETTER_HEIGHT / 6.0;
    double nearest = FM_LETTER_HEIGHT;
    for (const char *at = strokes; *at; at += *at == ' ' ? 1 : 2) {
        if (*at == ' ' || !at[2] || at[2] == ' ')
            continue;
        double px = x - (at[0] - '0') * across, py = y - (at[1] - '0') * down;
        double dx = (at[2] - at[0]) * across, dy = (at[3] - at[1]) * down;
        double length = dx * dx + dy * dy;
        double along = length > 0 ? fmax(fmin((px * dx + py * dy) / length, 1), 0) : 0;
        double ex = px - along * dx, ey = py - along * dy; /* hypot() would need glibc 2.35 */
        nearest = fmin(nearest, sqrt(ex * ex + ey * ey) - (length > 0 ? 0 : 0.4));
    }
    return nearest;
}

int fm_canvas_text(fm_canvas *canvas, int x, int y, int room, const char *text, fm_rgb colour)
{
    bool cut = (int)fm_text_length(text) > room;
    for (; *text && room > 0; room--, x += FM_LETTER_WIDTH) {
        uint32_t code = fm_text_next(&text);
        code = cut && room <= 3 ? '.' : code < ' ' || code > '~' ? '?' : code;
        for (int row = -1; row < FM_LETTER_HEIGHT * 3 / 2; row++)
            for (int column = -1; column < FM_LETTER_WIDTH - 1; column++)
                blend(canvas, x + column, y + row, colour,
                      1.15 - distance_to(letters[code - ' '], column, row));
    }
    return x;
}

static void put_chunk(fm_buf *out, const char *type, const void *data, size_t size)
{
    uLong sum = crc32(crc32(0, (const Bytef *)type, 4), data, (uInt)size);
    fm_buf_add(out, &(uint32_t){htobe32((uint32_t)size)}, 4);
    fm_buf_text(out, type);
    fm_buf_add(out, data, size);
    fm_buf_add(out, &(uint32_t){htobe32((uint32_t)sum)}, 4);
}

void fm_canvas_png(fm_buf *out, const fm_canvas *canvas)
{
    uLong raw = (uLong)canvas->height * row_size(canvas), size = compressBound(raw);
    unsigned char *packed = malloc(size), header[13] = {[8] = 8, [9] = 2}; /* 8 bits, RGB */
    uint32_t sides[] = {htobe32((uint32_t)canvas->width), htobe32((uint32_t)canvas->height)};
    memcpy(header, sides, sizeof sides);
    if (packed && compress(packed, &size, canvas->rows, raw) == Z_OK) {
        fm_buf_text(out, "\x89PNG\r\n\x1a\n");
        put_chunk(out, "IHDR", header, sizeof header);
        put_chunk(out, "IDAT", packed, size);
        put_chunk(out, "IEND", "", 0);
    } else {
        out->failed = true;
    }
    free(packed);
}
