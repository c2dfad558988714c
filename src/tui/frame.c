/* What surrounds every screen: the tabs, the job's headline and the footer. */
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "render/render.h"
#include "tui/app.h"

enum {
    LEAST_WIDTH = 40,
    LEAST_HEIGHT = 10
};

const tui_screen *const tui_screens[] = {
    &tui_host_screen,  &tui_live_screen,     &tui_processes_screen, &tui_findings_screen,
    &tui_ranks_screen, &tui_sessions_screen, &tui_output_screen,    NULL,
};

void tui_show(tui_app *app, const tui_screen *screen)
{
    app->screen = screen;
    app->overlay = NULL;
}

void tui_show_overlay(tui_app *app, void (*draw)(tui_app *app, tui_page *page))
{
    app->overlay = draw;
    app->overlay_page = (tui_page){0};
}

void tui_say(tui_app *app, tui_ink ink, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(app->message, sizeof app->message, format, arguments);
    va_end(arguments);
    app->message_ink = ink;
    app->message_until = fm_clock_steady() + (ink == TUI_BAD ? 30 : 10) * FM_SECOND;
}

int tui_report(tui_app *app, int rc)
{
    if (rc < 0)
        tui_say(app, TUI_BAD, "%s", fm_error_message());
    return rc;
}

tui_ink tui_severity_ink(fm_severity severity)
{
    return severity == FM_CRITICAL ? TUI_BAD : severity == FM_WARNING ? TUI_WARN : TUI_PLAIN;
}

static void draw_tabs(const tui_app *app, tui_pen pen)
{
    const fm_findings *findings = &app->source.report.findings;
    fm_severity worst = findings->list.count ? findings->list.items[0].severity : FM_INFO;
    worst = app->alerts.count ? FM_MAX(worst, FM_WARNING) : worst;
    bool roomy = pen.end >= 78;
    if (pen.end >= 90)
        tui_put(&pen, TUI_ACCENT, " floodmark ");
    for (int i = 0; tui_screens[i]; i++) {
        const tui_screen *screen = tui_screens[i];
        bool marked = screen == &tui_findings_screen && worst != FM_INFO;
        if (screen == app->screen) {
            tui_put(&pen, TUI_BADGE, " %d %s ", i + 1, screen->name);
            continue;
        }
        tui_put(&pen, TUI_DIM, " %d ", i + 1);
        if (roomy)
            tui_put(&pen, marked ? tui_severity_ink(worst) : TUI_PLAIN, "%s%s", screen->name,
                    marked ? "!" : " ");
    }
    if (app->paused)
        tui_put_last(&pen, TUI_WARN, "paused");
}

static void draw_headline(const tui_app *app, tui_pen pen)
{
    const fm_report *report = &app->source.report;
    fm_buf outcome = {0};
    const fm_session *session = fm_job_outcome(&outcome, &report->job, &report->findings);
    bool live = tui_source_live(&app->source);
    tui_ink ink = live                            ? TUI_GOOD
                  : fm_session_failed(session)    ? TUI_BAD
                  : fm_session_succeeded(session) ? TUI_GOOD
                                                  : TUI_DIM;
    char ranks[160];
    snprintf(ranks, sizeof ranks, "  ranks %s", app->filter.text);
    if (app->filter.count)
        tui_put_last(&pen, TUI_ACCENT, ranks);
    tui_put(&pen, ink, " %s ", live ? tui_symbol("●", "*") : tui_symbol("■", "-"));
    tui_pen title = pen;
    title.end = FM_MIN(FM_MAX(pen.end - tui_width(fm_buf_string(&outcome)), pen.x + 12), pen.end);
    tui_put(&title, TUI_BOLD, "%s", tui_short_command(fm_session_title(session)));
    pen.x = title.x;
    tui_put(&pen, ink == TUI_BAD ? TUI_BAD : TUI_PLAIN, "%s", fm_buf_string(&outcome));
    fm_buf_free(&outcome);
}

static void put_keys(tui_pen *pen, const char *keys)
{
    while (*keys) {
        int length = (int)strcspn(keys, "|"), key = (int)strcspn(keys, " ");
        if (pen->x + length + 1 > pen->end)
            return;
        tui_put(pen, TUI_ACCENT, " %.*s", key, keys);
        tui_put(pen, TUI_DIM, "%.*s%s", length - key, keys + key,
                pen->x + length - key < pen->end ? " " : "");
        keys += length + (keys[length] == '|');
    }
}

static void draw_question(const tui_question *question, tui_pen pen)
{
    const char *text = question->text;
    int title = (int)strcspn(question->label, "|");
    tui_put(&pen, TUI_BOLD, " %.*s ", title, question->label);
    if (question->take_key) {
        put_keys(&pen, question->label + title + 1);
        return;
    }
    while (*text && (strlen(text) > 1000 || tui_width(text) >= pen.end - pen.x))
        fm_text_next(&text);
    tui_put(&pen, TUI_PLAIN, "%s", text);
    pen.selected = true;
    tui_put(&pen, TUI_PLAIN, " ");
}

static void draw_footer(const tui_app *app, tui_box *box)
{
    tui_pen pen = tui_row(tui_take_bottom(box, 1), 0), last = pen;
    if (app->question.take_key || app->question.take_text) {
        draw_question(&app->question, pen);
    } else if (app->overlay) {
        put_keys(&pen, "Esc back|Up/Down scroll");
    } else {
        pen.end = last.x = pen.end - 16;
        put_keys(&pen, app->screen->needs_job && !app->source.report.job.sessions.count
                           ? "o open|! run"
                           : app->screen->keys);
        put_keys(&last, "? help|q quit");
    }
    if (!app->message[0])
        return;
    tui_page page = {.box = {.width = box->width}};
    tui_page_wrap(&page, TUI_PLAIN, 1, app->message);
    tui_page_begin(&page, tui_take_bottom(box, FM_MIN(page.row, 4)));
    tui_page_wrap(&page, app->message_ink, 1, app->message);
}

static void draw_body(tui_app *app, tui_box box)
{
    bool has_job = app->source.report.job.sessions.count;
    if (app->overlay) {
        tui_take(&box, 1);
        tui_page_begin(&app->overlay_page, box);
        app->overlay(app, &app->overlay_page);
        tui_page_end(&app->overlay_page);
    } else if (app->screen->needs_job && !has_job) {
        tui_notice(box,
                   app->job.awaited || app->watcher.awaited ? "Waiting for the first sample."
                   : app->library_empty
                       ? "This capture is empty. Its first sample will show here."
                       : "No job is in view. Pick a process under Host (1) or a recording under "
                         "Sessions (6), press o to open a file, or press ! to run a command.");
    } else {
        if (app->screen->needs_job)
            draw_headline(app, tui_row(tui_take(&box, 1), 0));
        app->screen->draw(app, box);
    }
}

void tui_draw(tui_app *app)
{
    tui_box box = tui_frame_begin();
    if (box.width < LEAST_WIDTH || box.height < LEAST_HEIGHT) {
        tui_notice(box, "Too small: top needs 40x10. q quits.");
    } else {
        draw_tabs(app, tui_row(tui_take(&box, 1), 0));
        draw_footer(app, &box);
        draw_body(app, box);
    }
    tui_frame_end();
}
