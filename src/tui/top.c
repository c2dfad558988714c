#include "tui/app.h"

#include <stdio.h>

#include "base/clock.h"
#include "formats/input.h"

#define TICK (500 * FM_MILLISECOND)
#define EAGER_TICK (50 * FM_MILLISECOND)
#define SLOWEST_TICK (5 * FM_SECOND)

static int begin(tui_app *app)
{
    const tui_options *options = &app->options;
    if (options->command)
        return tui_launch(app, options->command);
    if (options->pid)
        return tui_watch(app, options->pid);
    if (options->path_count)
        return tui_open_library(app, options->paths, options->path_count, options->session);
    return options->session ? tui_open(app, &options->directory, 1, options->session) : 0;
}

static bool tick(tui_app *app)
{
    bool thorough = app->refresh, news = false;
    app->refresh = app->eager = false;
    if (app->message[0] && fm_clock_steady() >= app->message_until) {
        app->message[0] = '\0';
        news = true;
    }
    if (app->paused && !thorough)
        return news;
    news |= tui_follow(app, thorough);
    tui_clean_up_if_due(app);
    if (app->screen != &tui_host_screen)
        tui_host_keep_up();
    return (app->screen->tick && app->screen->tick(app, thorough)) || news;
}

static void loop(tui_app *app)
{
    int64_t due = 0;
    bool dirty = true;
    const tui_screen *ticked = NULL;
    while (!app->quit && !app->failure) {
        int64_t began = tui_cpu_time();
        bool ticks = app->refresh || app->screen != ticked || fm_clock_steady() >= due;
        if (ticks) {
            ticked = app->screen;
            dirty |= tick(app);
        }
        if (dirty)
            tui_draw(app);
        /* A frame may cost more than the rest, so it has three times the share. */
        if (ticks && app->eager)
            due = fm_clock_steady() + EAGER_TICK;
        else if (ticks)
            due = tui_next_due(began + (tui_cpu_time() - began) * 2 / 3, TICK, SLOWEST_TICK);
        if (app->failure)
            break;
        int key = tui_terminal_key(app->screen == ticked && !app->refresh ? due : 0);
        dirty = key != TUI_NO_KEY;
        /* Keys that are already waiting, as after a paste, share one frame. */
        for (; key != TUI_NO_KEY && !app->quit;
             key = app->question.take_text ? tui_terminal_key(0) : TUI_NO_KEY)
            tui_take_key(app, key);
    }
}

int tui_top(const tui_options *options)
{
    tui_app app = {.options = *options, .screen = &tui_host_screen, .thresholds = {80, 95}};
    app.options.directory = options->directory ? options->directory : FM_DEFAULT_DIRECTORY;
    if (options->thresholds)
        FM_TRY(tui_thresholds_parse(&app.thresholds, options->thresholds));
    if (options->ranks)
        FM_TRY(tui_filter_parse(&app.filter, options->ranks));
    FM_TRY(tui_terminal_check());

    fm_input_set_progress(NULL); /* it would write across the screen */
    int rc = tui_terminal_open();
    rc = rc < 0 ? rc : begin(&app);
    if (rc == 0)
        loop(&app);
    if (app.failure)
        rc = fm_fail(app.failure, "%s", app.message);
    tui_terminal_close();
    tui_child_stop(&app.watcher);

    for (const tui_screen *const *screen = tui_screens; *screen; screen++)
        if ((*screen)->free)
            (*screen)->free();
    tui_source_free(&app.source);
    fm_names_free(&app.library);
    FM_RELEASE(&app.alerts);
    return rc;
}
