#include "render/screen.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

enum {
    LOG_WIDTH = 100,
    LEAST_WIDTH = 60,
    MOST_WIDTH = 140
};

static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
    }
    return true; /* containers set no locale, and their logs are read as UTF-8 */
}

fm_screen fm_screen_for(fm_buf *out, FILE *stream)
{
    fm_screen screen = {.out = out, .width = LOG_WIDTH, .unicode = locale_is_utf8()};
    int fd = fileno(stream);
    if (fd < 0 || !isatty(fd))
        return screen;
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col)
        screen.width = FM_MIN(FM_MAX(size.ws_col, LEAST_WIDTH), MOST_WIDTH);
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    screen.colour = !(no_colour && *no_colour) && terminal && strcmp(terminal, "dumb") != 0;
    return screen;
}

static void put_text(fm_screen *screen, fm_ink ink, const char *text)
{
    static const char *const codes[] = {"", "1", "2", "1;31", "1;33", "36"};
    bool inked = screen->colour && ink != FM_PLAIN;
    if (inked)
        fm_buf_printf(screen->out, "\033[%sm", codes[ink]);
    size_t size = strlen(text) + 1;
    char *room = fm_buf_room(screen->out, size);
    if (room) {
        fm_text_printable(room, size, text);
        screen->column += (int)fm_text_length(room);
        fm_buf_commit(screen->out, strlen(room));
    }
    if (inked)
        fm_buf_text(screen->out, "\033[0m");
}

void fm_screen_put(fm_screen *screen, fm_ink ink, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_text(screen, ink, text);
}

void fm_screen_clip(fm_screen *screen, fm_ink ink, int room, const char *text)
{
    if ((int64_t)fm_text_length(text) <= room) {
        put_text(screen, ink, text);
    } else if (room > 3) {
        const char *end = text;
        for (int i = 0; i < room - 3; i++)
            fm_text_next(&end);
        fm_screen_put(screen, ink, "%.*s...", (int)(end - text), text);
    }
}

void fm_screen_wrap(fm_screen *screen, fm_ink ink, int indent, const char *text)
{
    while (*text) {
        const char *end = NULL, *next = text;
        /* A word that is longer than the line stays whole, so that a path can be copied. */
        for (int column = screen->column; *next && (column <= screen->width || !end); column++) {
            if (*next == ' ')
                end = next;
            fm_text_next(&next);
        }
        if (!end || (!*next && screen->column + (int)fm_text_length(text) <= screen->width))
            end = next;
        fm_screen_put(screen, ink, "%.*s", (int)(end - text), text);
        text = end + strspn(end, " ");
        if (*text) {
            fm_screen_newline(screen);
            fm_screen_pad(screen, indent);
        }
    }
}

void fm_screen_pad(fm_screen *screen, int column)
{
    if (column > screen->column)
        fm_screen_put(screen, FM_PLAIN, "%*s", column - screen->column, "");
}

void fm_screen_newline(fm_screen *screen)
{
    fm_buf *out = screen->out;
    while (out->size && out->data[out->size - 1] == ' ')
        out->size--;
    fm_buf_text(out, "\n");
    screen->column = 0;
    screen->rows++;
}

void fm_screen_sparkline(fm_screen *screen, const fm_series *series, int64_t duration)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", "-", ":", "=", "+", "*", "#"};
    fm_point cells[FM_SPARKLINE_CELLS];
    fm_series_resample(cells, FM_COUNT(cells), series, 0, FM_MAX(duration, 0));
    int64_t top = 1;
    for (size_t i = 0; i < FM_COUNT(cells); i++)
        top = FM_MAX(top, cells[i].high);
    char text[4 * FM_SPARKLINE_CELLS];
    size_t used = 0;
    for (size_t i = 0; i < FM_COUNT(cells); i++) {
        size_t height = (size_t)((double)FM_MAX(cells[i].high, 0) / (double)top * 7.99);
        const char *cell =
            !fm_known(cells[i].high) ? " " : (screen->unicode ? blocks : marks)[height];
        used += (size_t)snprintf(text + used, sizeof text - used, "%s", cell);
    }
    put_text(screen, FM_BLUE, text);
}
