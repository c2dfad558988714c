/* The findings in full, the history of alerts, and remarks on the recording. */
#include "tui/app.h"
#include "tui/plot.h"

static tui_page page;

bool tui_shows_alert(const tui_app *app, const tui_alert *alert)
{
    return tui_filter_passes(&app->filter, alert->rank) &&
           tui_filter_passes_space(&app->filter, alert->session, alert->space);
}

void tui_put_alert(tui_pen *pen, const tui_app *app, const tui_alert *alert)
{
    tui_put(pen, tui_severity_ink(alert->severity), " %s %s  ", tui_symbol("▲", "!"),
            fm_severity_name(alert->severity));
    int64_t time = fm_session_clock(alert->session, alert->time);
    if (fm_known(time))
        tui_put(pen, TUI_DIM, "at %s  ", tui_clock_label(time).text);
    tui_put(pen, TUI_PLAIN, "%s %s",
            tui_space_name(app, (tui_space){alert->session, alert->space}).text, alert->text);
    if (fm_known(alert->rank))
        tui_put(pen, TUI_PLAIN, " of rank %d", alert->rank);
}

static void put_heading(const char *title, const char *remark)
{
    tui_page_row(&page);
    tui_pen pen = tui_page_row(&page);
    tui_put(&pen, TUI_BOLD, " %s ", title);
    tui_put(&pen, TUI_DIM, "%s", remark);
    tui_rule(&pen);
}

static void put_finding(const tui_app *app, const fm_finding *finding)
{
    tui_pen pen = tui_page_row(&page);
    tui_ink ink = tui_severity_ink(finding->severity);
    int64_t time =
        fm_session_clock(finding->session, fm_known(finding->from) ? finding->from : finding->time);
    tui_put(&pen, ink == TUI_PLAIN ? TUI_BOLD : ink, " %s %s",
            finding->severity == FM_INFO ? tui_symbol("·", "-") : tui_symbol("▲", "!"),
            finding->title);
    tui_put(&pen, TUI_DIM, "  %s", fm_severity_name(finding->severity));
    if (finding->space != FM_NONE)
        tui_put(&pen, TUI_DIM, ", %s",
                tui_space_name(app, (tui_space){finding->session, finding->space}).text);
    if (app->source.report.findings.ranked && fm_known(finding->rank))
        tui_put(&pen, TUI_DIM, ", rank %d", finding->rank);
    if (fm_known(time))
        tui_put(&pen, TUI_DIM, ", %s %s", fm_known(finding->from) ? "from" : "at",
                tui_clock_label(time).text);
    if (finding->phase) {
        tui_put(&pen, TUI_DIM, ", in ");
        tui_put(&pen, TUI_ACCENT, "%s", finding->phase);
    }
    tui_page_wrap(&page, TUI_PLAIN, 3, finding->message);
    if (finding->advice)
        tui_page_wrap(&page, TUI_GOOD, 3, finding->advice);
}

static void draw(tui_app *app, tui_box box)
{
    const tui_source *source = &app->source;
    int shown = 0;
    tui_page_begin(&page, box);
    put_heading("Findings", "");
    FM_EACH (finding, &source->report.findings.list) {
        if (!tui_filter_passes(&app->filter, finding->rank))
            continue;
        if (shown++)
            tui_page_row(&page);
        put_finding(app, finding);
    }
    if (!shown)
        tui_page_wrap(&page, TUI_DIM, 3,
                      source->report.findings.list.count ? "None for these ranks."
                      : tui_source_live(source)          ? "None so far."
                                                         : "None.");
    char thresholds[80];
    snprintf(thresholds, sizeof thresholds, "warning at %g%%, critical at %g%% ",
             app->thresholds.warning, app->thresholds.critical);
    put_heading("Alerts", thresholds);
    shown = 0;
    FM_EACH (alert, &app->alerts) {
        if (!tui_shows_alert(app, alert))
            continue;
        tui_pen pen = tui_page_row(&page);
        if (pen.end > pen.x)
            tui_put_alert(&pen, app, alert);
        shown++;
    }
    if (!shown)
        tui_page_wrap(&page, TUI_DIM, 3, "None.");
    if (source->remarks.list.count)
        put_heading("About the recording", "");
    FM_EACH (remark, &source->remarks.list)
        tui_page_wrap(&page, remark->warning ? TUI_WARN : TUI_DIM, 3, remark->text);
    tui_page_end(&page);
}

static bool take_key(tui_app *app, int key)
{
    (void)app;
    return tui_page_key(&page, key);
}

const tui_screen tui_findings_screen = {
    .name = "Findings",
    .keys = "Up/Down scroll|w thresholds|/ ranks|c clean up|e export",
    .needs_job = true,
    .draw = draw,
    .key = take_key,
};
