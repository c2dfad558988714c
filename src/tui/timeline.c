#include "tui/timeline.h"

#include <string.h>

#include "model/chart.h"

static uint64_t key_of(const fm_session *session, const fm_line *line)
{
    return fm_site_line_key(session, &session->sites.items[line->site]) | 1;
}

tui_ink tui_timeline_ink(const tui_timeline *timeline, const fm_session *session,
                         const fm_line *line)
{
    for (int i = 0; i < TUI_BANDS; i++)
        if (timeline->bands[i] == key_of(session, line))
            return TUI_BAND + i;
    return TUI_REST;
}

tui_ink tui_level_ink(const fm_space *space, fm_level level)
{
    static const tui_ink inks[] = {TUI_LEVEL, TUI_CACHE, TUI_OVERHEAD, TUI_OTHERS};
    if (!fm_chart_shows(space, level))
        return TUI_PLAIN;
    for (fm_level below = 0; below < level; below++)
        if (fm_chart_shows(space, below))
            return inks[level];
    return TUI_LEVEL;
}

static void keep_colours(tui_timeline *timeline, const fm_session *session, const fm_chart *chart)
{
    uint64_t kept[TUI_BANDS] = {0};
    FM_EACH (band, &chart->bands) {
        tui_ink ink = tui_timeline_ink(timeline, session, &band->line);
        if (ink != TUI_REST)
            kept[ink - TUI_BAND] = key_of(session, &band->line);
    }
    memcpy(timeline->bands, kept, sizeof kept);
    FM_EACH (band, &chart->bands)
        for (int i = 0;
             i < TUI_BANDS && tui_timeline_ink(timeline, session, &band->line) == TUI_REST; i++)
            if (!timeline->bands[i])
                timeline->bands[i] = key_of(session, &band->line);
}

static void stack_bands(tui_timeline *timeline, const fm_session *session, fm_chart *chart)
{
    tui_plot *plot = &timeline->plot;
    fm_band *bands = chart->bands.items;
    keep_colours(timeline, session, chart);
    fm_chart_steady_first(chart);
    for (size_t i = 0; i < chart->bands.count; i++) {
        plot->inks[plot->layer_count++] = tui_timeline_ink(timeline, session, &bands[i].line);
        for (size_t x = 0; x < chart->columns; x++)
            plot->tops[i][x] = fm_add_known(bands[i].bytes[x], i ? plot->tops[i - 1][x] : 0);
    }
}

static void stack_levels(tui_plot *plot, const fm_space *space, const fm_chart *chart)
{
    size_t bands = plot->layer_count;
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        bool rest = level == FM_ALLOCATED && bands;
        tui_ink ink = rest ? TUI_REST : tui_level_ink(space, level);
        if (ink == TUI_PLAIN)
            continue;
        for (size_t x = 0; x < chart->columns; x++)
            plot->tops[plot->layer_count][x] =
                FM_MAX(chart->levels[level][x].high,
                       rest ? fm_add_known(plot->tops[bands - 1][x], chart->rest[x]) : 0);
        plot->inks[plot->layer_count++] = ink;
    }
    plot->outlined = space->kind == FM_SPACE_HOST;
    for (size_t x = 0; x < chart->columns; x++)
        plot->outline[x] = chart->levels[FM_USED][x].high;
}

static void mark(const tui_plot *plot, tui_box box, int64_t time, tui_ink ink, const char *symbol)
{
    tui_pen pen = tui_plot_axis(box, tui_plot_column(plot, time));
    tui_repeat(&pen, ink, symbol, 1);
}

int tui_timeline_draw(tui_timeline *timeline, const tui_app *app, tui_box box, tui_space shown,
                      int64_t window, int64_t cursor)
{
    const fm_session *session = shown.session;
    const fm_space *space = &session->spaces.items[shown.index];
    tui_plot *plot = &timeline->plot;
    int64_t to = session->duration, from = window ? FM_MAX(to - window, 0) : 0;
    if (window && fm_known(cursor) && cursor < from) {
        from = cursor / window * window;
        to = FM_MIN(from + window, to);
    }
    plot->columns = tui_plot_columns(box);
    plot->layer_count = 0;
    plot->limit = space->limit;
    plot->warning = app->thresholds.warning;
    plot->critical = app->thresholds.critical;
    plot->from = from;
    plot->to = to;
    plot->cursor = cursor;
    plot->timeless = session->timeline != FM_TIMELINE_CLOCK;

    fm_chart chart = {0};
    FM_TRY(fm_chart_make(&chart, session, shown.index, from, to, (size_t)plot->columns, TUI_BANDS));
    stack_bands(timeline, session, &chart);
    stack_levels(plot, space, &chart);
    fm_chart_free(&chart);
    tui_plot_draw(plot, box);

    FM_EACH (event, &session->events)
        if (event->space == shown.index && event->kind == FM_EVENT_ALERT)
            mark(plot, box, event->time,
                 tui_severity_ink(event->flags & FM_EVENT_CRITICAL ? FM_CRITICAL : FM_WARNING),
                 "!");
    int64_t peak = fm_moment_time(session, shown.index, FM_AT_PEAK);
    mark(plot, box, fm_known(peak) ? peak : space->levels[fm_space_main_level(space)].peak_time,
         TUI_BOLD, "^");
    FM_EACH (event, &session->events)
        if (event->space == shown.index &&
            (event->kind == FM_EVENT_REFUSAL || event->kind == FM_EVENT_OOM_KILL))
            mark(plot, box, event->time, TUI_BAD, "X");
    mark(plot, box, cursor, TUI_ACCENT, tui_symbol("▲", "|"));
    return 0;
}
