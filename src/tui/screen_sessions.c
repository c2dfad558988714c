/* Every session in the paths that the user named and in the directory of recordings. */
#include <string.h>

#include "tui/catalog.h"

static struct {
    fm_names paths;
    unsigned opened;
    tui_catalog catalog;
    tui_list list;
} sessions;

static bool has_sessions(const char *directory)
{
    fm_names names = {0};
    bool any = fm_directory_list(&names, directory) == 0 && names.count;
    fm_names_free(&names);
    return any;
}

static bool tick(tui_app *app, bool thorough)
{
    const char *directory = app->options.directory;
    bool named = false;
    fm_names_free(&sessions.paths);
    FM_EACH (path, &app->library) {
        named |= fm_path_same(*path, directory);
        tui_report(app, tui_names_add(&sessions.paths, *path));
    }
    if (!named && has_sessions(directory))
        tui_report(app, tui_names_add(&sessions.paths, directory));
    thorough |= sessions.opened != app->opened;
    sessions.opened = app->opened;
    return tui_catalog_update(&sessions.catalog, &sessions.paths, thorough);
}

/* Whether the first row stands for what the user named, taken together. */
static int extra_rows(const tui_app *app)
{
    return app->library.count && sessions.catalog.job.sessions.count > 1;
}

static void draw(tui_app *app, tui_box box)
{
    const fm_job *job = &sessions.catalog.job;
    tui_box warnings = tui_take_bottom(&box, FM_MIN((int)job->warnings.count, 3));
    for (int i = 0; i < warnings.height; i++) {
        tui_pen pen = tui_row(warnings, i);
        tui_put(&pen, TUI_WARN, " %s", job->warnings.items[i]);
    }
    int extra = extra_rows(app);
    if (!job->sessions.count) {
        tui_notice(box, "There are no recordings here. o opens a path, and ! runs a command.");
        return;
    }
    tui_take(&box, 1);
    tui_pen heads = tui_row(tui_take(&box, 1), 0);
    tui_put_session_heads(&heads);
    int end = tui_list_fit(&sessions.list, job->sessions.count + (size_t)extra, box.height);
    for (int i = sessions.list.first; i < end; i++) {
        tui_pen pen = tui_list_row(&sessions.list, box, i);
        if (i >= extra)
            tui_put_session(&pen, app, job->sessions.items[i - extra]);
        else
            tui_put(&pen, TUI_BOLD, "   The newest job, with all its ranks, in %s%s",
                    app->library.items[0], app->library.count > 1 ? " and the other paths" : "");
    }
}

static int open_job(tui_app *app, const fm_session *picked)
{
    FM_VEC(const char *) paths = {0};
    int rc = 0;
    FM_EACH (other, &sessions.catalog.job.sessions)
        if (rc == 0 && (*other)->job_id && strcmp((*other)->job_id, picked->job_id) == 0)
            rc = FM_PUSH(&paths, (*other)->path);
    if (rc == 0 && paths.count)
        rc = tui_open(app, paths.items, paths.count, NULL);
    FM_RELEASE(&paths);
    return rc;
}

static bool take_key(tui_app *app, int key)
{
    const fm_job *job = &sessions.catalog.job;
    int index = sessions.list.picked - extra_rows(app);
    if ((key != TUI_ENTER && key != 'j') || index >= (int)job->sessions.count)
        return tui_list_key(&sessions.list, key);
    const fm_session *picked = index < 0 ? NULL : job->sessions.items[index];
    if (!picked)
        tui_report(
            app, tui_open(app, (const char *const *)app->library.items, app->library.count, NULL));
    else if (key == 'j' && picked->job_id)
        tui_report(app, open_job(app, picked));
    else if (picked->origin)
        tui_report(app, tui_open(app, (const char *const *)sessions.paths.items,
                                 sessions.paths.count, picked->id));
    else
        tui_report(app, tui_open(app, &picked->path, 1, NULL));
    return true;
}

static void release(void)
{
    fm_names_free(&sessions.paths);
    fm_job_free(&sessions.catalog.job);
}

const tui_screen tui_sessions_screen = {
    .name = "Sessions",
    .keys = "Enter view|j view its whole job|o open paths|r refresh",
    .draw = draw,
    .key = take_key,
    .tick = tick,
    .free = release,
};
