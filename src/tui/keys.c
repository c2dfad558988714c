/* The keys that work on every screen, and the questions that they ask. */
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "tui/app.h"

#define CONTROL(letter) ((letter) & 0x1f)

void tui_ask_text(tui_app *app, const char *label, const char *text,
                  int (*take)(tui_app *, const char *))
{
    app->question = (tui_question){.take_text = take};
    snprintf(app->question.label, sizeof app->question.label, "%s", label);
    snprintf(app->question.text, sizeof app->question.text, "%s", text);
}

void tui_ask_key(tui_app *app, const char *label, int (*take)(tui_app *, int))
{
    app->question = (tui_question){.take_key = take};
    snprintf(app->question.label, sizeof app->question.label, "%s|Esc back", label);
}

static void answer(tui_app *app, int key)
{
    tui_question asked = app->question;
    char *text = app->question.text, encoded[MB_LEN_MAX + 1] = "";
    size_t size = strlen(text);
    if (key == TUI_ESCAPE || asked.take_key || key == TUI_ENTER)
        app->question = (tui_question){0};
    if (key == TUI_ESCAPE)
        return;
    if (asked.take_key) {
        tui_report(app, asked.take_key(app, key));
    } else if (key == TUI_ENTER) {
        if (tui_report(app, asked.take_text(app, asked.text)) < 0)
            app->question = asked; /* to be corrected */
    } else if (key == TUI_BACKSPACE || key == CONTROL('u')) {
        text[size && key == TUI_BACKSPACE ? fm_text_fit(text, size, size - 1) : 0] = '\0';
    } else if (key >= ' ' && wctomb(encoded, (wchar_t)key) > 0 &&
               size + strlen(encoded) < sizeof asked.text) {
        memcpy(text + size, encoded, strlen(encoded) + 1);
    }
}

static int take_thresholds(tui_app *app, const char *text)
{
    FM_TRY(tui_thresholds_parse(&app->thresholds, text));
    tui_say(app, TUI_GOOD, "Warning at %g%% of a limit, critical at %g%%.", app->thresholds.warning,
            app->thresholds.critical);
    return tui_alerts_gather(&app->alerts, &app->source.report.job, app->thresholds);
}

static int take_ranks(tui_app *app, const char *text)
{
    return tui_filter_parse(&app->filter, text);
}

static int add_path(fm_names *paths, char *text)
{
    text += strspn(text, " ");
    for (size_t size = strlen(text); size && text[size - 1] == ' '; size--)
        text[size - 1] = '\0';
    char path[PATH_MAX];
    const char *home = fm_text_starts(text, "~/") ? getenv("HOME") : NULL;
    FM_TRY(fm_path_format(path, "%s%s", home ? home : "", home ? text + 1 : text));
    return *path ? tui_names_add(paths, path) : 0;
}

static int take_paths(tui_app *app, const char *text)
{
    char copy[PATH_MAX], *rest = copy;
    fm_names paths = {0};
    bool one = fm_known(fm_path_size(text)) || fm_path_is_directory(text);
    int rc = fm_path_format(copy, "%s", text);
    while (rest && rc == 0)
        rc = add_path(&paths, strsep(&rest, one ? "" : ","));
    if (rc == 0 && paths.count)
        rc = tui_open_library(app, (const char *const *)paths.items, paths.count, NULL);
    fm_names_free(&paths);
    return rc;
}

/* To the whole group, as a terminal would. Our child leads it, and is not yet reaped. */
static int take_signal(tui_app *app, int key)
{
    int number = key == 'i' ? SIGINT : key == 't' ? SIGTERM : 0;
    if (!number || !app->job.pid)
        return 0;
    if (kill(-app->job.pid, number) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot signal the job");
    tui_say(app, TUI_WARN, "Sent %s to the job.", fm_signal_label(number).text);
    return 0;
}

static int take_quit(tui_app *app, int key)
{
    app->quit = key == 'q' || key == 'i';
    if (key != 'i')
        return 0;
    tui_terminal_farewell("floodmark: sent SIGINT to the job");
    return take_signal(app, key);
}

static void step_screen(tui_app *app, int step)
{
    int count = 1, at = 0;
    for (; tui_screens[count]; count++)
        at = tui_screens[count] == app->screen ? count : at;
    tui_show(app, tui_screens[(at + count + step) % count]);
}

static void take_common_key(tui_app *app, int key)
{
    char text[64];
    switch (key) {
    case 'q':
        app->quit = !app->job.pid;
        if (app->job.pid)
            tui_ask_key(app, "The job is running.|q quit and leave it|i interrupt it and quit",
                        take_quit);
        break;
    case 'k':
        if (app->job.pid)
            tui_ask_key(app, "End the job?|i interrupt (SIGINT)|t terminate (SIGTERM)",
                        take_signal);
        else
            tui_say(app, TUI_PLAIN,
                    "top ends only a command that it started, and none is running.");
        break;
    case '?':
    case 'h':
        tui_show_overlay(app, tui_draw_help);
        break;
    case TUI_TAB:
    case TUI_BACK_TAB:
        step_screen(app, key == TUI_TAB ? 1 : -1);
        break;
    case 'f':
        tui_show(app, &tui_output_screen);
        break;
    case 'r':
        app->refresh = true;
        break;
    case 'p':
    case ' ':
        app->paused = !app->paused;
        app->refresh = !app->paused;
        break;
    case 's':
        tui_report(app, tui_start_or_stop(app));
        break;
    case 'w':
        snprintf(text, sizeof text, "%g,%g", app->thresholds.warning, app->thresholds.critical);
        tui_ask_text(app, "Warning and critical thresholds, in %:", text, take_thresholds);
        break;
    case '/':
        tui_ask_text(app, "Ranks (all, 0,2 or 0-3):", "", take_ranks);
        break;
    case 'o':
        tui_ask_text(app, "Open (paths, with commas between):", "", take_paths);
        break;
    case '!':
        tui_ask_text(app, "Run:", "", tui_launch_text);
        break;
    case 'e':
        tui_ask_export(app);
        break;
    case 'c':
        tui_ask_cleanup(app);
        break;
    case 'g':
    case 't':
        tui_say(app, TUI_PLAIN,
                "%s has info, monitor, track, analyze and diagnose. ! runs a command.",
                key == 'g' ? "gpumemprof" : "tfmemprof");
        break;
    default:
        for (int i = 0; tui_screens[i]; i++)
            if (key == '1' + i)
                tui_show(app, tui_screens[i]);
    }
}

void tui_take_key(tui_app *app, int key)
{
    const tui_screen *screen = app->screen;
    app->quit |= key == TUI_HANGUP;
    if (key == TUI_HANGUP || key == TUI_RESIZE)
        return;
    app->message[0] = '\0';
    if (app->question.take_key || app->question.take_text) {
        answer(app, key);
    } else if (app->overlay) {
        if (!tui_page_key(&app->overlay_page, key))
            app->overlay = NULL;
    } else if ((screen->needs_job && !app->source.report.job.sessions.count) || !screen->key ||
               !screen->key(app, key)) {
        take_common_key(app, key);
    }
}
