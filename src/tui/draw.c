#include "tui/draw.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"
#include "tui/terminal.h"

enum {
    TEXT_LIMIT = 2048,
    GAP = 1
};

/* The colours suit dark and light backgrounds, and the bands stay apart for the colour-blind. */
static const struct style {
    short rich, basic; /* of 256 colours and of 8; -1 for the terminal's own */
    attr_t weight;
    const char *shade, *ascii; /* to fill an area where colour cannot */
} styles[TUI_INKS] = {
    [TUI_PLAIN] = {-1, -1, A_NORMAL, " ", " "},
    [TUI_BOLD] = {-1, -1, A_BOLD},
    [TUI_DIM] = {245, -1, A_NORMAL},
    [TUI_ACCENT] = {38, COLOR_CYAN, A_BOLD},
    [TUI_GOOD] = {71, COLOR_GREEN, A_NORMAL},
    [TUI_WARN] = {172, COLOR_YELLOW, A_BOLD},
    [TUI_BAD] = {203, COLOR_RED, A_BOLD},
    [TUI_BADGE] = {38, COLOR_CYAN, A_BOLD | A_REVERSE},
    [TUI_LEVEL] = {32, COLOR_BLUE, A_NORMAL, "█", "#"},
    [TUI_CACHE] = {60, -1, A_NORMAL, "░", "="},
    [TUI_OVERHEAD] = {240, -1, A_NORMAL, "·", "."},
    [TUI_OTHERS] = {95, -1, A_NORMAL, "╱", "/"},
    [TUI_REST] = {246, -1, A_NORMAL, "▒", ":"},
    [TUI_BAND] = {32, COLOR_BLUE, A_NORMAL, "█", "#"},
    {214, COLOR_YELLOW, A_NORMAL, "▚", "o"},
    {36, COLOR_GREEN, A_NORMAL, "▓", "%"},
    {175, COLOR_MAGENTA, A_NORMAL, "≡", "+"},
    {117, COLOR_CYAN, A_NORMAL, "╳", "x"},
    {166, COLOR_RED, A_NORMAL, "┼", "*"},
};

static const char *const eighth_blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

static int colour_of(tui_ink ink)
{
    return tui_colours() == 256 ? styles[ink].rich : tui_colours() ? styles[ink].basic : -1;
}

static void set_style(attr_t weight, int front, int back)
{
    int pair = front < 0 && back < 0 ? 0 : alloc_pair(front, back);
    attr_set(weight, (short)FM_MAX(pair, 0), NULL);
}

static void set_ink(const tui_pen *pen, tui_ink ink)
{
    if (pen->selected && tui_colours() == 256)
        set_style(styles[ink].weight, 231, 24);
    else if (pen->selected)
        set_style(A_REVERSE | (styles[ink].weight & A_BOLD), -1, -1);
    else
        set_style(styles[ink].weight, colour_of(ink), -1);
}

tui_box tui_frame_begin(void)
{
    erase();
    return (tui_box){0, 0, LINES, COLS};
}

void tui_frame_end(void)
{
    /* ncurses ignores Ctrl+Z while it draws, but a signal that is blocked waits. */
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &stop, &before);
    refresh();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

tui_box tui_take(tui_box *from, int rows)
{
    tui_box taken = *from;
    taken.height = FM_MAX(FM_MIN(rows, from->height), 0);
    from->top += taken.height;
    from->height -= taken.height;
    return taken;
}

tui_box tui_take_bottom(tui_box *from, int rows)
{
    tui_box taken = *from;
    taken.height = FM_MAX(FM_MIN(rows, from->height), 0);
    from->height -= taken.height;
    taken.top += from->height;
    return taken;
}

tui_pen tui_row(tui_box box, int row)
{
    bool inside = row >= 0 && row < box.height;
    return (tui_pen){box.top + row, box.left, box.left + (inside ? box.width : 0), false};
}

const char *tui_symbol(const char *unicode, const char *ascii)
{
    return tui_unicode() ? unicode : ascii;
}

/* Returns how many columns the characters take. Each takes at least one. */
static int widen(wchar_t out[TEXT_LIMIT], const char *text)
{
    char safe[TEXT_LIMIT];
    fm_text_printable(safe, sizeof safe, text);
    int total = 0;
    for (const char *next = safe; *next;) {
        wchar_t code = (wchar_t)fm_text_next(&next);
        int width = code < 0x80 ? 1 : tui_unicode() ? wcwidth(code) : -1;
        if (width)
            *out++ = width < 0 ? L'?' : code;
        total += width < 0 ? 1 : width;
    }
    *out = 0;
    return total;
}

int tui_width(const char *text)
{
    wchar_t wide[TEXT_LIMIT];
    return widen(wide, text);
}

static void put_text(tui_pen *pen, tui_ink ink, const char *text)
{
    wchar_t wide[TEXT_LIMIT + 1];
    int room = pen->end - pen->x;
    if (room <= 0)
        return;
    int width = widen(wide, text);
    if (width > room) {
        size_t kept = 0;
        for (width = 1; wide[kept] && width + wcwidth(wide[kept]) <= room; kept++)
            width += wcwidth(wide[kept]);
        wide[kept] = tui_unicode() ? L'…' : L'>';
        wide[kept + 1] = 0;
    }
    set_ink(pen, ink);
    mvaddwstr(pen->y, pen->x, wide);
    pen->x += width;
}

void tui_put(tui_pen *pen, tui_ink ink, const char *format, ...)
{
    char text[TEXT_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_text(pen, ink, text);
}

static void put_symbols(int y, int x, const char *symbol, int count)
{
    wchar_t code[] = {(wchar_t)fm_text_next(&symbol), 0};
    move(y, x);
    for (int i = 0; i < count; i++)
        addwstr(code);
}

void tui_repeat(tui_pen *pen, tui_ink ink, const char *symbol, int count)
{
    count = FM_MIN(count, pen->end - pen->x);
    if (count <= 0)
        return;
    set_ink(pen, ink);
    put_symbols(pen->y, pen->x, symbol, count);
    pen->x += count;
}

void tui_put_last(tui_pen *pen, tui_ink ink, const char *text)
{
    tui_pen last = *pen;
    last.x = pen->end - tui_width(text);
    if (last.x < pen->x)
        return;
    pen->end = last.x;
    put_text(&last, ink, text);
}

void tui_cell(tui_pen *pen, tui_ink ink, int width, const char *text)
{
    tui_pen inner = *pen;
    int end = pen->x + (width < 0 ? -width : width);
    /* Part of a number would be a wrong number. */
    if (width < 0 && (end > pen->end || tui_width(text) > -width))
        text = "";
    inner.end = FM_MIN(end, pen->end);
    if (width < 0)
        tui_repeat(&inner, TUI_PLAIN, " ", -width - tui_width(text));
    put_text(&inner, ink, text);
    pen->x = inner.x;
    tui_repeat(pen, TUI_PLAIN, " ", end + GAP - pen->x);
}

void tui_size_cell(tui_pen *pen, tui_ink ink, int64_t bytes)
{
    tui_cell(pen, fm_known(bytes) ? ink : TUI_DIM, -TUI_SIZE_WIDTH,
             fm_known(bytes) ? fm_bytes_label(bytes).text : "-");
}

void tui_number_cell(tui_pen *pen, tui_ink ink, int width, int64_t number)
{
    char text[24] = "-";
    if (fm_known(number))
        snprintf(text, sizeof text, "%" PRId64, number);
    tui_cell(pen, fm_known(number) ? ink : TUI_DIM, -width, text);
}

void tui_rule(tui_pen *pen)
{
    tui_repeat(pen, TUI_OVERHEAD, tui_symbol("─", "-"), pen->end - pen->x);
}

static bool solid(tui_ink ink)
{
    return tui_unicode() && (ink == TUI_PLAIN || colour_of(ink) >= 0);
}

static const char *fill_of(tui_ink ink)
{
    return ink != TUI_PLAIN && solid(ink) ? "█" : tui_symbol(styles[ink].shade, styles[ink].ascii);
}

void tui_block(int y, int x, tui_ink lower, tui_ink upper, int eighths)
{
    bool edge = eighths < 8 && lower != TUI_PLAIN;
    if (edge && ((solid(lower) && solid(upper)) || (tui_unicode() && upper == TUI_PLAIN &&
                                                    (lower == TUI_LEVEL || lower == TUI_BAND)))) {
        set_style(A_NORMAL, colour_of(lower), colour_of(upper));
        put_symbols(y, x, eighth_blocks[eighths], 1);
        return;
    }
    tui_ink ink = eighths >= 4 ? lower : upper;
    set_style(A_NORMAL, colour_of(ink), -1);
    put_symbols(y, x, ink == TUI_PLAIN && edge ? "_" : fill_of(ink), 1);
}

void tui_swatch(tui_pen *pen, tui_ink ink)
{
    tui_pen plain = *pen;
    plain.selected = false;
    tui_repeat(&plain, ink, ink != TUI_PLAIN && solid(ink) ? "■" : fill_of(ink), 1);
    tui_repeat(&plain, TUI_PLAIN, " ", 1);
    pen->x = plain.x;
}

void tui_bar(tui_pen *pen, int width, const tui_part *parts, size_t count, int64_t whole)
{
    tui_pen plain = *pen;
    plain.selected = false;
    for (size_t i = 0; i < count && whole > 0; i++) {
        double share = FM_MIN((double)parts[i].bytes / (double)whole, 1);
        int end = parts[i].bytes > 0 ? FM_MAX((int)(share * width + 0.5), 1) : 0;
        tui_ink ink = parts[i].ink;
        const char *fill = solid(ink) ? "■" : ink < TUI_LEVEL ? fill_of(TUI_LEVEL) : fill_of(ink);
        tui_repeat(&plain, ink, fill, pen->x + end - plain.x);
    }
    tui_repeat(&plain, TUI_OVERHEAD, tui_symbol("·", " "), pen->x + width - plain.x);
    pen->x = plain.x;
}

void tui_spark(tui_pen *pen, tui_ink ink, int64_t value, int64_t whole)
{
    static const char *const ascii[] = {" ", "_", ".", ":", "-", "=", "+", "#"};
    int step = 0;
    if (fm_known(value))
        step = 1 + (int)(6 * FM_MIN((double)value / (double)FM_MAX(whole, 1), 1) + 0.5);
    tui_pen plain = *pen;
    plain.selected = false;
    tui_repeat(&plain, ink, tui_symbol(eighth_blocks[step], ascii[step]), 1);
    pen->x = plain.x;
}

const char *tui_short_command(const char *command)
{
    const char *slash = command[0] == '/' ? memrchr(command, '/', strcspn(command, " ")) : NULL;
    return slash ? slash + 1 : command;
}
