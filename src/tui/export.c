/* Saving the job in view. */
#include <time.h>
#include <unistd.h>

#include "api/export.h"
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

/* The view has thinned a long recording, so it is read anew. */
static int save_readings(const char *path, const tui_source *source, const char *format)
{
    fm_read_options from = {sizeof from, (const char *const *)source->paths.items,
                            source->paths.count, source->only};
    fm_report *whole;
    int rc = fm_export_open(&whole, format, &from);
    rc = rc < 0 ? rc : fm_export_report(path, format, NULL, whole);
    fm_report_free(whole);
    return rc;
}

static int save_csv(const char *path, const tui_source *source)
{
    return save_readings(path, source, "csv");
}

static int save_events(const char *path, const tui_source *source)
{
    return save_readings(path, source, "stormlog");
}

/* Frees `content`. */
static int save_made(const char *path, fm_buf *content, int rc)
{
    rc = rc < 0 ? rc : fm_buf_status(content);
    rc = rc < 0 ? rc : fm_file_replace(path, content->data, content->size);
    fm_buf_free(content);
    return rc;
}

static int save_report(const char *path, const tui_source *source)
{
    fm_buf text = {0};
    fm_render_json(&text, &source->report.job, &source->report.findings);
    return save_made(path, &text, 0);
}

static int save_png(const char *path, const tui_source *source)
{
    fm_buf picture = {0};
    return save_made(path, &picture,
                     fm_render_png(&picture, &source->report.job, &source->report.findings));
}

static int save_html(const char *path, const tui_source *source)
{
    return fm_report_save_html(path, &source->report);
}

/* The folders and names are Stormlog's. */
static const struct {
    int key;
    const char *directory, *stem, *extension;
    int (*save)(const char *path, const tui_source *source);
} formats[] = {
    {'c', "exports", "tracker_events", "csv", save_csv},
    {'j', "exports", "tracker_events", "json", save_events},
    {'r', "exports", "report", "json", save_report},
    {'p', "visualizations", "timeline", "png", save_png},
    {'h', "visualizations", "timeline", "html", save_html},
};

static int take_format(tui_app *app, int key)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < FM_COUNT(formats); i++) {
        if (formats[i].key != key || !app->source.report.job.sessions.count)
            continue;
        FM_TRY(choose_path(path, formats[i].directory, formats[i].stem, formats[i].extension));
        tui_say(app, TUI_DIM, "Writing %s", path);
        tui_draw(app);
        if (!app->paused)
            tui_follow(app, true);
        FM_TRY(formats[i].save(path, &app->source));
        tui_say(app, TUI_GOOD, "Saved %s", path);
    }
    return 0;
}

void tui_ask_export(tui_app *app)
{
    if (app->source.report.job.sessions.count)
        tui_ask_key(app, "Export|c CSV|j JSON events|r JSON report|p PNG|h HTML", take_format);
    else
        tui_say(app, TUI_PLAIN, "No job is in view, so there is nothing to export.");
}
