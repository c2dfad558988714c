/* Bringing a job into view: from files, from a running process, or by running it. */
#include <signal.h>
#include <string.h>

#include "api/plan.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/blocks.h"
#include "os/preload.h"
#include "tui/app.h"

static int open_quietly(tui_app *app, const char *const *paths, size_t count, const char *only)
{
    int rc = tui_source_open(&app->source, paths, count, only);
    int gathered = tui_alerts_gather(&app->alerts, &app->source.report.job, app->thresholds);
    FM_TRY(rc);
    app->opened++;
    app->picked_space = 0;
    app->paused = app->library_empty = false;
    return gathered;
}

int tui_open(tui_app *app, const char *const *paths, size_t count, const char *only)
{
    tui_say(app, TUI_DIM, "Reading %s", paths[0]);
    tui_draw(app);
    app->message[0] = '\0';
    FM_TRY(open_quietly(app, paths, count, only));
    tui_show(app, &tui_live_screen);
    return 0;
}

static void await_capture(tui_app *app)
{
    app->alerts.count = 0;
    tui_source_free(&app->source);
    app->paused = app->library_empty = false;
    app->refresh = true;
    tui_show(app, &tui_live_screen);
}

/* Whether a file, or a directory down to `depth`, has nothing that could be a sample. */
static bool is_empty(const char *path, int depth)
{
    int64_t size = fm_path_size(path);
    if (fm_known(size))
        return !size || (fm_text_ends(path, FM_SEGMENT_SUFFIX) && size <= FM_SEGMENT_HEADER);
    fm_names names = {0};
    bool empty = depth && fm_directory_list(&names, path) == 0;
    for (size_t i = 0; i < names.count && empty; i++) {
        char inner[PATH_MAX];
        empty =
            fm_path_format(inner, "%s/%s", path, names.items[i]) == 0 && is_empty(inner, depth - 1);
    }
    fm_names_free(&names);
    return empty;
}

/* An empty capture may be about to be written. */
static bool follow_empty(tui_app *app)
{
    const char *const *paths = (const char *const *)app->library.items;
    if (!app->library_empty || is_empty(paths[0], 2) || fm_clock_steady() < app->source.load_due)
        return false;
    app->message[0] = '\0';
    tui_report(app, open_quietly(app, paths, app->library.count, NULL));
    return true;
}

int tui_open_library(tui_app *app, const char *const *paths, size_t count, const char *only)
{
    bool empty = count == 1 && !only && is_empty(paths[0], 2);
    if (empty)
        await_capture(app);
    else
        FM_TRY(tui_open(app, paths, count, only));
    app->library_empty = empty;
    fm_names_free(&app->library);
    for (size_t i = 0; i < count; i++)
        FM_TRY(tui_names_add(&app->library, paths[i]));
    return 0;
}

/* FM_EABSENT unless `floodmark run` is recording the process. */
static int join_recording(tui_app *app, int pid)
{
    fm_buf environment = {0};
    fm_process_environment(&environment, pid);
    const char *session = fm_environment_find(&environment, FM_SESSION_VARIABLE);
    int rc = session && fm_presence_held(session) ? tui_open(app, &session, 1, NULL) : FM_EABSENT;
    fm_buf_free(&environment);
    return rc;
}

int tui_watch(tui_app *app, int pid)
{
    if (kill(pid, 0) < 0 && errno == ESRCH)
        return fm_fail(FM_EABSENT, "there is no process %d", pid);
    tui_child_stop(&app->watcher);
    app->watched = 0;
    if (join_recording(app, pid) == 0)
        return 0;
    FM_TRY(tui_child_start(&app->watcher, app->options.directory, app->options.record_flags, NULL,
                           pid));
    app->watched = pid;
    await_capture(app);
    return 0;
}

static void write_farewell(const tui_app *app)
{
    char text[PATH_MAX + 160] = "";
    if (app->job.pid)
        snprintf(text, sizeof text,
                 "floodmark: the job runs on (`kill %d` ends it); its output is in %s",
                 app->job.pid, app->job.log);
    else if (app->job.log[0])
        snprintf(text, sizeof text, "floodmark: the job's output is in %s", app->job.log);
    tui_terminal_farewell(text);
}

int tui_launch(tui_app *app, char *const *command)
{
    if (app->job.pid)
        return fm_fail(FM_EINVALID, "a command is running already: k ends it");
    FM_TRY(
        tui_child_start(&app->job, app->options.directory, app->options.record_flags, command, 0));
    write_farewell(app);
    await_capture(app);
    return 0;
}

int tui_launch_text(tui_app *app, const char *text)
{
    char copy[PATH_MAX], *words[PATH_MAX / 2 + 1] = {"sh", "-c", copy}, *rest;
    FM_TRY(fm_path_format(copy, "%s", text));
    /* Plain words need no shell, which would otherwise be the job's name. */
    if (!strpbrk(text, "'\"\\$`|&;<>()*?[]{}#~!="))
        for (size_t i = 0; (words[i] = strtok_r(i ? NULL : copy, " ", &rest));)
            i++;
    return words[0] ? tui_launch(app, words) : 0;
}

int tui_start_or_stop(tui_app *app)
{
    if (app->watcher.pid) {
        tui_child_stop(&app->watcher);
        tui_say(app, TUI_GOOD, "Recording stopped; process %d carries on. s starts again.",
                app->watched);
        app->refresh = true;
    } else if (app->watched) {
        return tui_watch(app, app->watched);
    } else if (tui_source_live(&app->source)) {
        tui_say(app, TUI_PLAIN, "This job is recorded until it ends. p pauses the screen.");
    } else {
        tui_say(app, TUI_PLAIN, "To record, pick a process under Host (1), or press ! to run one.");
    }
    return 0;
}

static bool follow_child(tui_app *app, tui_child *child)
{
    bool ended = tui_child_poll(child), awaited = child->awaited;
    const char *path = child->session;
    if (awaited && *path && open_quietly(app, &path, 1, NULL) == 0) {
        tui_child_settle(child);
    } else if (awaited && !child->pid) {
        int rc = tui_report(app, tui_child_explain(child));
        /* What the command line asked for could not begin, so there is nothing to look at. */
        if (!app->opened && (app->options.command || app->options.pid))
            app->failure = rc;
    }
    app->eager |= child->awaited;
    if (ended && !child->runs)
        app->watched = 0; /* it has gone, and its number may be used again */
    if (!ended && awaited == child->awaited)
        return false;
    write_farewell(app);
    return true;
}

bool tui_follow(tui_app *app, bool thorough)
{
    bool news = follow_child(app, &app->job);
    news |= follow_child(app, &app->watcher);
    news |= follow_empty(app);
    int rc = tui_report(app, tui_source_update(&app->source, thorough));
    if (rc != 0)
        tui_report(app, tui_alerts_gather(&app->alerts, &app->source.report.job, app->thresholds));
    return news || rc != 0;
}
