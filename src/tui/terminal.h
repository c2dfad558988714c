/* Taking the terminal, and giving it back however the program ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A key is a character, or one of these. */
enum {
    TUI_ENTER = '\n',
    TUI_TAB = '\t',
    TUI_ESCAPE = 27,
    TUI_BACKSPACE = 127,
    TUI_NO_KEY = -1,
    TUI_HANGUP = -2,
    TUI_RESIZE = -3,
    TUI_UP = -4,
    TUI_DOWN = -5,
    TUI_LEFT = -6,
    TUI_RIGHT = -7,
    TUI_PAGE_UP = -8,
    TUI_PAGE_DOWN = -9,
    TUI_HOME = -10,
    TUI_END = -11,
    TUI_BACK_TAB = -12,
};

/* FM_EINVALID, saying why, where there is no terminal to draw on. */
int tui_terminal_check(void);
int tui_terminal_open(void);
void tui_terminal_close(void);

/* What to print once the terminal is back, even if a signal ends the program. */
void tui_terminal_farewell(const char *text);

/* Waits for a key until `deadline` on the steady clock. */
int tui_terminal_key(int64_t deadline);

bool tui_unicode(void);
/* How many colours may be used: 0, 8 or 256. */
int tui_colours(void);
