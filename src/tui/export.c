/* Saving the job in view. */
#include <time.h>
#include <unistd.h>

#include "api/html.h"
#include "render/picture.h"
#include "render/render.h"
#include "tui/app.h"

/* Never a name that is taken. */
static int choose_path(char *out, const char *directory, const char *stem, const char *extension)
{
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%d_%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    FM_TRY(fm_directory_create(directory));
    FM_TRY(fm_path_format(out, "%s/%s_%s.%s", directory, stem, stamp, extension));
    for (int copy = 2; access(out, F_OK) == 0; copy++)
        FM_TRY(fm_path_format(out, "%s/%s_%s_%d.%s", directory, stem, stamp, copy, extension));
    return 0;
}

static int save_png(const char *path, const fm_report *report)
{
    fm_buf picture = {0};
    int rc = fm_render_png(&picture, &report->job, &report->findings);
    rc = rc < 0 ? rc : fm_file_replace(path, picture.data, picture.size);
    fm_buf_free(&picture);
    return rc;
}

static int save_report(const char *path, const fm_report *report)
{
    fm_buf text = {0};
    fm_render_json(&text, &report->job, &report->findings);
    int rc = fm_buf_status(&text);
    rc = rc < 0 ? rc : fm_file_replace(path, text.data, text.size);
    fm_buf_free(&text);
    return rc;
}

/* The folders and names are Stormlog's. */
static const struct {
    int key;
    const char *directory, *stem, *extension;
    int (*save)(const char *path, const fm_report *report);
} formats[] = {
    {'r', "exports", "report", "json", save_report},
    {'p', "visualizations", "timeline", "png", save_png},
    {'h', "visualizations", "timeline", "html", fm_report_save_html},
};

static int take_format(tui_app *app, int key)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < FM_COUNT(formats); i++) {
        if (formats[i].key != key || !app->source.report.job.sessions.count)
            continue;
        FM_TRY(choose_path(path, formats[i].directory, formats[i].stem, formats[i].extension));
        FM_TRY(formats[i].save(path, &app->source.report));
        tui_say(app, TUI_GOOD, "Saved %s", path);
    }
    return 0;
}

void tui_ask_export(tui_app *app)
{
    if (app->source.report.job.sessions.count)
        tui_ask_key(app, "Export|p PNG|h HTML|r JSON report", take_format);
    else
        tui_say(app, TUI_PLAIN, "No job is in view, so there is nothing to export.");
}
