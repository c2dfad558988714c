#include "tui/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "render/screen.h"

static SCREEN *screen;
static bool unicode;
static int colours;

/* For the signal handler, which may call nothing of ncurses. */
static struct termios first_modes;
static char undo[256], farewell[2 * PATH_MAX];
static volatile sig_atomic_t taken, owner;

static void write_text(int fd, const char *text)
{
    for (ssize_t done; *text && (done = write(fd, text, strlen(text))) > 0;)
        text += done;
}

static void on_fatal_signal(int number)
{
    /* In the background, after Ctrl+Z, the terminal is the shell's. */
    pid_t front = tcgetpgrp(STDOUT_FILENO);
    bool ours = owner == getpid(); /* and not a child's, between fork and exec */
    if (ours && taken && (front < 0 || front == getpgrp())) {
        write_text(STDOUT_FILENO, undo);
        tcsetattr(STDOUT_FILENO, TCSAFLUSH, &first_modes);
    }
    write_text(STDERR_FILENO, ours ? farewell : "");
    raise(number);
    if (getpid() == 1) /* a container's first process cannot signal itself */
        _exit(128 + number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                                SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT,
                                SIGBUS,  SIGFPE,  SIGILL,  SIGSEGV, SIGXFSZ};
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND}, before;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < FM_COUNT(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
}

static void prepare_undo(void)
{
    static const char *const names[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    size_t used = 0;
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        for (const char *c = tigetstr(names[i]); c && *c && used + 1 < sizeof undo; c++) {
            if (fm_text_starts(c, "$<") && strchr(c, '>')) /* a delay */
                c = strchr(c, '>');
            else
                undo[used++] = *c;
        }
    }
}

/* A wheel has ncurses linked in, and may run where the descriptions lie elsewhere. A terminal that
 * this machine has never heard of is nearly always like an xterm. */
static SCREEN *find_terminal(void)
{
    const char *const kinds[] = {NULL /* TERM */, "xterm-256color", "xterm", "vt100"};
    bool ours = !getenv("TERMINFO_DIRS");
    if (ours)
        setenv("TERMINFO_DIRS",
               ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo", 0);
    SCREEN *found = NULL;
    /* An exported LINES or COLUMNS would fix the size for good. */
    use_env(false);
    use_tioctl(true);
    for (size_t i = 0; i < FM_COUNT(kinds) && !found; i++)
        found = newterm(kinds[i], stdout, stdin);
    if (ours)
        unsetenv("TERMINFO_DIRS");
    return found;
}

static bool use_utf8(void)
{
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < FM_COUNT(locales); i++)
        if (setlocale(LC_CTYPE, locales[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
            return true;
    return false;
}

int tui_terminal_check(void)
{
    const char *kind = getenv("TERM");
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fm_fail(FM_EINVALID, "top needs a terminal; `floodmark report` writes plain text");
    if (!kind || !*kind || strcmp(kind, "dumb") == 0)
        return fm_fail(FM_EINVALID, "top needs a terminal that can move its cursor, and TERM is %s",
                       kind && *kind ? kind : "not set");
    return 0;
}

int tui_terminal_open(void)
{
    fm_screen manners = fm_screen_for(NULL, stdout);
    unicode = manners.unicode && use_utf8();
    if (tcgetattr(STDOUT_FILENO, &first_modes) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot use the terminal");
    owner = getpid();
    catch_signals();
    taken = true;
    screen = find_terminal();
    if (!screen)
        return fm_fail(FM_ESYSTEM,
                       "no terminal is described on this machine: install ncurses-base");
    prepare_undo();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    set_escdelay(50);
    if (manners.colour && has_colors() && start_color() == OK && use_default_colors() == OK)
        colours = COLORS == 256 ? 256 : 8; /* with more, a number is red, green and blue */
    return 0;
}

void tui_terminal_close(void)
{
    if (screen) {
        endwin();
        delscreen(screen);
    }
    screen = NULL;
    taken = false;
    write_text(STDERR_FILENO, farewell);
    farewell[0] = '\0';
}

void tui_terminal_farewell(const char *text)
{
    fm_text_printable(farewell, sizeof farewell - 1, text);
    if (*text)
        memcpy(farewell + strlen(farewell), "\n", 2);
}

static int translate(wint_t code)
{
    static const int keys[][2] = {
        {KEY_UP, TUI_UP},         {KEY_DOWN, TUI_DOWN},
        {KEY_LEFT, TUI_LEFT},     {KEY_RIGHT, TUI_RIGHT},
        {KEY_PPAGE, TUI_PAGE_UP}, {KEY_NPAGE, TUI_PAGE_DOWN},
        {KEY_HOME, TUI_HOME},     {KEY_END, TUI_END},
        {KEY_BTAB, TUI_BACK_TAB}, {KEY_BACKSPACE, TUI_BACKSPACE},
        {KEY_ENTER, TUI_ENTER},   {KEY_RESIZE, TUI_RESIZE},
        {KEY_F(1), '?'},
    };
    for (size_t i = 0; i < FM_COUNT(keys); i++)
        if (keys[i][0] == (int)code)
            return keys[i][1];
    return TUI_NO_KEY;
}

/* ncurses misses a resize that comes while it is not waiting for a key. */
static bool caught_up_with_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col ||
        !is_term_resized(size.ws_row, size.ws_col))
        return false;
    return resizeterm(size.ws_row, size.ws_col) == OK;
}

int tui_terminal_key(int64_t deadline)
{
    if (caught_up_with_size())
        return TUI_RESIZE;
    int64_t left = FM_MAX(deadline - fm_clock_steady(), 0);
    timeout((int)FM_MIN((left + FM_MILLISECOND - 1) / FM_MILLISECOND, 1000));
    wint_t code;
    int got = get_wch(&code);
    if (got == KEY_CODE_YES)
        return translate(code);
    if (got == OK && code == '\f') {
        clearok(curscr, true);
        return TUI_RESIZE;
    }
    if (got == OK)
        return code == '\b' ? TUI_BACKSPACE : code == '\r' ? TUI_ENTER : (int)code;
    struct pollfd input = {STDIN_FILENO, 0, 0};
    return poll(&input, 1, 0) > 0 ? TUI_HANGUP : TUI_NO_KEY;
}

bool tui_unicode(void)
{
    return unicode;
}

int tui_colours(void)
{
    return colours;
}
