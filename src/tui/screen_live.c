/* The job at a glance: its spaces, one of them over time, and the lines that hold it. */
#include <string.h>

#include "base/text.h"
#include "model/chart.h"
#include "model/phases.h"
#include "render/makeup.h"
#include "render/text_space.h"
#include "tui/timeline.h"

#define TREND (10 * FM_SECOND)

static const int64_t windows[] = {0, 600 * FM_SECOND, 60 * FM_SECOND};

/* Whose lines are listed: a moment's, or a time's if it is FM_MOMENTS. */
typedef struct instant {
    fm_moment moment;
    int64_t time;
} instant;

static struct {
    unsigned opened;
    tui_spaces spaces;
    size_t current;
    tui_timeline timeline;
    size_t window;
    bool chosen; /* by the user; else it is now, or for a job that has ended its worst moment */
    instant at;
    fm_lines lines;
    tui_list list;
    bool picking;
    uint32_t site; /* whose stack is shown */
} live;

typedef struct weighing {
    instant at;
    const tui_filter *filter;
} weighing;

static int64_t weigh(const fm_site *site, const void *context)
{
    const weighing *how = context;
    if ((site->flags & FM_SITE_MAPPED) || !tui_filter_passes(how->filter, site->rank))
        return 0;
    return how->at.moment == FM_MOMENTS ? fm_series_at(&site->series, how->at.time)
                                        : site->at[how->at.moment];
}

static instant moment_of(tui_space shown, fm_moment moment)
{
    return (instant){moment, fm_moment_time(shown.session, shown.index, moment)};
}

static tui_space settle(tui_app *app)
{
    if (live.opened != app->opened) {
        live.opened = app->opened;
        live.chosen = live.picking = false;
        live.window = 0;
        memset(live.timeline.bands, 0, sizeof live.timeline.bands);
    }
    live.current = tui_settle_space(&live.spaces, app);
    if (!live.spaces.count)
        return (tui_space){0};
    tui_space shown = live.spaces.items[live.current];
    if (live.chosen && live.at.moment != FM_MOMENTS)
        live.at = moment_of(shown, live.at.moment);
    else if (live.chosen)
        live.at.time = FM_MIN(live.at.time, shown.session->duration);
    else if (tui_session_live(shown.session))
        live.at = (instant){FM_MOMENTS, shown.session->duration};
    else if (live.at = moment_of(shown, FM_AT_OOM), !fm_known(live.at.time))
        live.at = moment_of(shown, FM_AT_PEAK);
    return shown;
}

/* When the gauges are read: FM_UNKNOWN for their peaks. */
static int64_t gauge_time(tui_space shown)
{
    if (live.at.moment == FM_MOMENTS || live.at.moment == FM_AT_END)
        return live.at.time;
    bool latest = tui_session_live(shown.session) || shown.session->timeline == FM_TIMELINE_NONE;
    return latest ? shown.session->duration : FM_UNKNOWN;
}

static void draw_legend(tui_pen pen, const tui_app *app, tui_space shown, bool banded)
{
    static const char *const names[] = {"allocated", "reserved", "used", "all jobs"};
    const fm_space *space = &shown.session->spaces.items[shown.index];
    int64_t time = gauge_time(shown);
    tui_put(&pen, TUI_ACCENT, " %s", tui_space_name(app, shown).text);
    tui_put(&pen, TUI_DIM, "%s ", fm_known(time) ? "" : " peaks");
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        tui_ink ink = tui_level_ink(space, level);
        bool whole = level == FM_USED && (space->flags & FM_SPACE_WHOLE_DEVICE);
        const char *name = whole ? "whole device" : names[level];
        fm_label size = fm_bytes_label(tui_level_at(space, level, time));
        if (ink == TUI_PLAIN || pen.x + 6 + (int)(strlen(name) + strlen(size.text)) > pen.end)
            continue;
        tui_put(&pen, TUI_PLAIN, " ");
        tui_swatch(&pen, banded && level == FM_ALLOCATED ? TUI_REST : ink);
        tui_put(&pen, TUI_DIM, "%s ", name);
        bool guessed = level == FM_USED && (space->flags & FM_SPACE_USED_INFERRED);
        tui_put(&pen, TUI_PLAIN, "%s%s ", guessed ? "~" : "", size.text);
    }
    if (space->product && pen.x + tui_width(space->product) + 4 < pen.end) {
        tui_put_last(&pen, TUI_DIM, space->product);
        tui_put_last(&pen, TUI_DIM, " ");
    }
    tui_rule(&pen);
}

static void draw_lines_title(tui_pen pen, const tui_app *app, const fm_session *session)
{
    static const char *const names[] = {"at the peak", "at the OOM", "at the end", "at"};
    int64_t time = fm_session_clock(session, live.at.time);
    bool now = live.at.moment == FM_MOMENTS && !live.chosen;
    /* A file of one moment need not show the job's peak. */
    bool only = session->timeline == FM_TIMELINE_NONE && live.at.moment != FM_AT_OOM;
    tui_put(&pen, TUI_BOLD, " Lines %s",
            only  ? "in the file"
            : now ? "now"
                  : names[live.at.moment]);
    if (!now && fm_known(time))
        tui_put(&pen, TUI_PLAIN, "%s %s", live.at.moment == FM_MOMENTS ? "" : ",",
                fm_duration_label(time).text);
    if (app->filter.count)
        tui_put(&pen, TUI_PLAIN, ", of ranks %s", app->filter.text);
    uint32_t phase = fm_known(time) ? fm_phase_at(session, FM_UNKNOWN, time) : FM_NONE;
    if (phase != FM_NONE) {
        fm_buf path = {0};
        fm_phase_path(&path, session, phase);
        tui_put(&pen, TUI_DIM, ", in ");
        tui_put(&pen, TUI_PLAIN, "%s", fm_buf_string(&path));
        fm_buf_free(&path);
    }
    tui_put(&pen, TUI_PLAIN, " ");
    if (fm_known(time) && live.lines.count)
        tui_put_last(&pen, TUI_DIM,
                     time < TREND ? " size, and change since the start"
                                  : " size, and change in 10 s");
    tui_rule(&pen);
}

static void put_change(tui_pen *pen, const fm_session *session, const fm_line *line,
                       const fm_lines *before)
{
    uint64_t key = fm_site_line_key(session, &session->sites.items[line->site]);
    int64_t change = line->bytes;
    FM_EACH (old, before)
        if (old->frame.line == line->frame.line &&
            fm_site_line_key(session, &session->sites.items[old->site]) == key)
            change -= old->bytes;
    char text[48] = "";
    if (llabs(change) > line->bytes / 200)
        snprintf(text, sizeof text, "%c%s", change > 0 ? '+' : '-',
                 fm_bytes_label(llabs(change)).text);
    tui_cell(pen, change > 0 ? TUI_WARN : TUI_GOOD, -TUI_SIZE_WIDTH - 1, text);
}

static void put_source(tui_pen *pen, const fm_frame *frame)
{
    if (frame->source)
        tui_put(pen, TUI_PLAIN, "%s", frame->source);
    else if (frame->function && fm_known(frame->line))
        tui_put(pen, TUI_DIM, "in %s", frame->function);
}

static void draw_lines(tui_box box, tui_app *app, tui_space shown)
{
    const fm_session *session = shown.session;
    bool trend = fm_known(fm_session_clock(session, live.at.time)) && box.width >= 60;
    /* What was held when the recording began did not arrive then. */
    weighing earlier = {{FM_MOMENTS, FM_MAX(live.at.time, TREND) - TREND}, &app->filter};
    fm_lines before = {0};
    if (trend)
        trend = tui_report(app, fm_lines_by(&before, session, shown.index, weigh, &earlier)) == 0;
    live.list.picked = live.picking ? live.list.picked : 0;
    int end = tui_list_fit(&live.list, live.lines.count, box.height), width = 0;
    fm_buf place = {0};
    for (int i = live.list.first; i < end; i++) {
        fm_shorten_place(&place, session, &live.lines.items[i].frame);
        width = FM_MAX(width, tui_width(fm_buf_string(&place)) + 1);
    }
    for (int i = live.list.first; i < end; i++) {
        const fm_line *line = &live.lines.items[i];
        tui_pen pen = live.picking ? tui_list_row(&live.list, box, i) : tui_row(box, i);
        char size[48];
        snprintf(size, sizeof size, "%s%s", fm_line_is_estimate(line) ? "~" : "",
                 fm_bytes_label(line->bytes).text);
        tui_pen swatch = pen;
        swatch.selected = false;
        tui_put(&swatch, TUI_PLAIN, " ");
        tui_swatch(&swatch, tui_timeline_ink(&live.timeline, session, line));
        pen.x = swatch.x;
        tui_cell(&pen, TUI_BOLD, -TUI_SIZE_WIDTH - 1, size);
        if (trend)
            put_change(&pen, session, line, &before);
        pen.x++;
        fm_shorten_place(&place, session, &line->frame);
        if (line->inferred)
            tui_put_last(&pen, TUI_DIM, " (inferred)");
        tui_cell(&pen, fm_known(line->frame.line) ? TUI_BOLD : TUI_PLAIN, width,
                 fm_buf_string(&place));
        put_source(&pen, &line->frame);
    }
    fm_buf_free(&place);
    FM_RELEASE(&before);
}

static void draw_stack(tui_app *app, tui_page *page)
{
    const fm_session *session = settle(app).session;
    if (!session || live.site >= session->sites.count)
        return;
    tui_page_wrap(page, TUI_BOLD, 1, "The line's largest stack, innermost call first");
    tui_page_row(page);
    fm_buf place = {0};
    const fm_stacks *stacks = &session->stacks;
    for (uint32_t at = session->sites.items[live.site].stack; at != FM_NONE;
         at = stacks->nodes.items[at].caller) {
        uint32_t index = stacks->nodes.items[at].frame;
        const fm_frame *frame = index == FM_NONE ? NULL : &stacks->frames.items[index];
        tui_pen pen = tui_page_row(page);
        if (!frame || !frame->file) {
            tui_put(&pen, TUI_DIM, "   (lost)");
            continue;
        }
        fm_shorten_place(&place, session, frame);
        tui_put(&pen, frame->kind == FM_FRAME_USER ? TUI_ACCENT : TUI_PLAIN, "   %s",
                fm_buf_string(&place));
        if (frame->function)
            tui_put(&pen, TUI_DIM, "  in %s", frame->function);
        if (frame->source)
            tui_page_wrap(page, TUI_PLAIN, 7, frame->source);
    }
    if (session->sites.items[live.site].stack == FM_NONE)
        tui_page_wrap(page, TUI_DIM, 3, "No stack was recorded for it.");
    fm_buf_free(&place);
}

/* The worst findings and then the newest alerts, as many as fit. Returns how many that is. */
static int draw_verdicts(tui_box box, const tui_app *app, int most)
{
    int rows = 0;
    FM_EACH (finding, &app->source.report.findings.list) {
        if (rows == most || finding->severity == FM_INFO ||
            !tui_filter_passes(&app->filter, finding->rank))
            continue;
        tui_pen pen = tui_row(box, rows++);
        tui_put(&pen, tui_severity_ink(finding->severity), " %s %s  ", tui_symbol("▲", "!"),
                finding->title);
        tui_put(&pen, TUI_PLAIN, "%s", finding->message);
    }
    FM_EACH (alert, &app->alerts) {
        if (rows == most || !tui_shows_alert(app, alert))
            continue;
        tui_pen pen = tui_row(box, rows++);
        tui_put_alert(&pen, app, alert);
        break;
    }
    return rows;
}

static const char *why_no_lines(const tui_app *app, tui_space shown)
{
    FM_EACH (site, &shown.session->sites)
        if (site->space == shown.index)
            return !fm_known(live.at.time) && live.at.moment == FM_AT_OOM
                       ? "This space never ran out of memory."
                   : app->filter.count ? "No line of these ranks holds anything here."
                                       : "No line holds anything at this moment.";
    if (shown.session->origin)
        return "This file has levels, but no lines.";
    return shown.session->sites.count
               ? "No lines are known for this space."
               : "Levels only. For lines, start the job with floodmark run or top.";
}

static void draw_makeup(tui_box box, const fm_makeup *makeup)
{
    for (int i = 0; i < FM_MIN(makeup->count, box.height); i++) {
        const fm_part *part = &makeup->parts[i];
        tui_pen pen = tui_row(box, i);
        char size[48];
        snprintf(size, sizeof size, "%s%s", part->guessed ? "~" : "",
                 fm_bytes_label(part->bytes).text);
        tui_cell(&pen, TUI_BOLD, -TUI_SIZE_WIDTH - 3, size);
        tui_put(&pen, TUI_PLAIN, " %s", part->meaning);
    }
}

static bool has_history(const fm_session *session)
{
    return session->timeline != FM_TIMELINE_NONE && session->duration > 0 &&
           session->duration >= session->interval;
}

static void draw(tui_app *app, tui_box box)
{
    tui_space shown = settle(app);
    if (!shown.session) {
        tui_notice(box, app->filter.count ? "No space belongs to these ranks."
                        : tui_source_live(&app->source)
                            ? "There are no samples yet."
                            : "This recording has no samples. Findings (4) has all that it tells.");
        return;
    }
    weighing how = {live.at, &app->filter};
    tui_report(app, fm_lines_by(&live.lines, shown.session, shown.index, weigh, &how));
    bool banded = false;
    FM_EACH (site, &shown.session->sites)
        banded |= site->space == shown.index;

    int height = box.height;
    tui_draw_gauges(app, tui_take(&box, FM_MIN((int)live.spaces.count, FM_MAX(height / 5, 1))),
                    &live.spaces, live.current, gauge_time(shown));
    int most = height < 14 ? 1 : height < 30 ? 2 : 4;
    draw_verdicts(tui_take_bottom(&box, draw_verdicts((tui_box){0}, app, most)), app, most);
    draw_legend(tui_row(tui_take(&box, 1), 0), app, shown, banded);

    fm_makeup makeup = fm_makeup_of(shown.session, shown.index);
    if (makeup.count) {
        draw_makeup(box, &makeup);
        return;
    }
    bool history = has_history(shown.session);
    int rows = !history ? box.height - 3 : banded ? FM_MAX(height / 4, 2) : 1;
    tui_box lines = tui_take_bottom(&box, rows + 1);
    if (history)
        tui_report(app, tui_timeline_draw(&live.timeline, app, box, shown, windows[live.window],
                                          live.chosen ? live.at.time : FM_UNKNOWN));
    else
        tui_notice(box, "There is only one sample, so there is no timeline.");
    draw_lines_title(tui_row(tui_take(&lines, 1), 0), app, shown.session);
    if (live.lines.count)
        draw_lines(lines, app, shown);
    else
        tui_notice(tui_take(&lines, 3), why_no_lines(app, shown));
}

/* To the moment that the column shows, so that the lines agree with the picture. */
static void move_cursor(tui_space shown, int step)
{
    const tui_plot *plot = &live.timeline.plot;
    if (!plot->columns || !has_history(shown.session))
        return;
    int64_t width = FM_MAX((plot->to - plot->from) / plot->columns, 1);
    int from = tui_plot_column(plot, live.at.time);
    int column = (from < 0 ? plot->columns - 1 : from) + step;
    int64_t time = column < 0                ? plot->from - 1
                   : column >= plot->columns ? plot->to + width
                                             : tui_plot_time(plot, column);
    live.chosen = time <= shown.session->duration || !tui_session_live(shown.session);
    live.at = (instant){FM_MOMENTS, FM_MAX(FM_MIN(time, shown.session->duration), 0)};
    int64_t times[TUI_PLOT_COLUMNS];
    if (column < 0 || column >= plot->columns)
        return;
    if (fm_chart_times(times, shown.session, shown.index, plot->from, plot->to,
                       (size_t)plot->columns) == 0 &&
        tui_plot_column(plot, times[column]) == column)
        live.at.time = times[column];
    for (int moment = FM_AT_OOM; moment >= FM_AT_PEAK; moment--)
        if (tui_plot_column(plot, moment_of(shown, moment).time) == column)
            live.at = moment_of(shown, moment);
}

static void next_moment(tui_space shown)
{
    fm_moment moment = live.at.moment == FM_MOMENTS ? FM_AT_PEAK : live.at.moment + 1;
    if (moment == FM_AT_OOM && !fm_known(moment_of(shown, moment).time))
        moment = FM_AT_END;
    live.chosen = moment != FM_AT_END || !tui_session_live(shown.session);
    live.at.moment = moment == FM_MOMENTS ? FM_AT_PEAK : moment;
}

static bool take_key(tui_app *app, int key)
{
    tui_space shown = settle(app);
    size_t count = live.spaces.count;
    if (!shown.session)
        return false;
    if (key == 'n' || key == 'N') {
        tui_pick_space(app,
                       live.spaces.items[(live.current + (key == 'n' ? 1 : count - 1)) % count]);
        memset(live.timeline.bands, 0, sizeof live.timeline.bands);
    } else if (key == TUI_LEFT || key == TUI_RIGHT || key == '<' || key == '>') {
        tui_pick_space(app, shown);
        move_cursor(shown, key == TUI_LEFT ? -1 : key == TUI_RIGHT ? 1 : key == '<' ? -10 : 10);
    } else if (key == 'm') {
        next_moment(shown);
    } else if (key == 'z') {
        do
            live.window = (live.window + 1) % FM_COUNT(windows);
        while (windows[live.window] >= shown.session->duration && live.window);
        tui_say(app, TUI_PLAIN, "Showing %s.",
                live.window ? fm_duration_label(windows[live.window]).text : "the whole recording");
    } else if (key == TUI_ESCAPE) {
        live.chosen = live.picking = false;
    } else if (key == TUI_ENTER && (size_t)live.list.picked < live.lines.count) {
        live.site = live.lines.items[live.list.picked].site;
        tui_pick_space(app, shown);
        tui_show_overlay(app, draw_stack);
    } else if (tui_list_key(&live.list, key)) {
        live.list.picked = live.picking ? live.list.picked : 0;
        live.picking = true;
    } else {
        return false;
    }
    return true;
}

static void release(void)
{
    FM_RELEASE(&live.spaces);
    FM_RELEASE(&live.lines);
}

const tui_screen tui_live_screen = {
    .name = "Live",
    .keys =
        "n space|</> time|m moment|Enter stack|e export|w thresholds|s start/stop|z zoom|p pause",
    .needs_job = true,
    .draw = draw,
    .key = take_key,
    .free = release,
};
