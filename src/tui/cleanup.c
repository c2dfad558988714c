/* Asking a job to release its allocators' caches, which only its agent can do. */
#include "api/caches.h"
#include "base/clock.h"
#include "tui/app.h"

/* Emptying a cache slows the steps that refill it. */
#define AUTOMATIC_PAUSE (30 * FM_SECOND)

static int clean_up(tui_app *app)
{
    int asked = 0;
    FM_EACH (session, &app->source.report.job.sessions)
        asked += fm_session_free_caches(*session) == 0;
    if (!asked)
        return fm_fail(FM_EABSENT, "Cleaning up takes an agent inside the job, but %s.",
                       fm_error_message());
    tui_say(app, TUI_GOOD, "Asked the job to collect garbage and empty its caches.");
    return 0;
}

static int take_choice(tui_app *app, int key)
{
    if (key == 'a') {
        app->cleans = app->cleans == app->opened ? 0 : app->opened;
        tui_say(app, TUI_PLAIN, "Automatic clean-up is %s.",
                app->cleans ? "on for this job" : "off");
    }
    return key == 'n' ? clean_up(app) : 0;
}

void tui_ask_cleanup(tui_app *app)
{
    if (!tui_source_live(&app->source))
        tui_say(app, TUI_PLAIN, "Cleaning up takes an agent inside a running job.");
    else if (app->cleans == app->opened)
        tui_ask_key(app, "Empty the job's caches?|n now|a no longer automatically", take_choice);
    else
        tui_ask_key(app, "Empty the job's caches?|n now|a whenever a GPU is critical", take_choice);
}

static bool is_critical(const tui_app *app, const fm_session *session)
{
    FM_EACH (space, &session->spaces) {
        int64_t bytes = tui_level_at(space, tui_fullest_level(space), session->duration);
        if (space->kind == FM_SPACE_GPU &&
            tui_severity_of(app->thresholds, bytes, space->limit) == FM_CRITICAL)
            return session->status == FM_RUNNING;
    }
    return false;
}

void tui_clean_up_if_due(tui_app *app)
{
    static int64_t due;
    bool critical = false;
    if (!app->cleans || app->cleans != app->opened || fm_clock_steady() < due)
        return;
    FM_EACH (session, &app->source.report.job.sessions)
        critical |= is_critical(app, *session);
    if (!critical)
        return;
    due = fm_clock_steady() + AUTOMATIC_PAUSE;
    if (tui_report(app, clean_up(app)) < 0)
        app->cleans = 0;
}
