#include "render/picture.h"

#include <string.h>

#include "model/chart.h"
#include "render/axis.h"
#include "render/canvas.h"
#include "render/render.h"
#include "render/text_space.h"

enum {
    EDGE = 24,
    LEFT = 130,
    COLUMNS = 800,
    LEGEND = LEFT + COLUMNS + 24,
    WIDTH = LEGEND + 420,
    HEADER = 60,
    PLOT_TOP = 34,
    PLOT_HEIGHT = 240,
    PANEL = PLOT_TOP + PLOT_HEIGHT + 64,
    LINE = 22,
    INK = 0x1c2128,
    FAINT = 0x6a737d,
    GRID = 0xe4e7eb,
    ALARM = 0xc62828,
    REST = 0x9aa3ad,
};

static const fm_rgb band_colours[] = {0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00};
static const fm_rgb level_colours[FM_LEVELS] = {0x4f8fc0, 0xb7c9dc, 0xd9dde2, 0xeee3d3};
static const char *const level_names[] = {"allocated", "reserved", "used", "all jobs"};

typedef struct panel {
    fm_canvas *canvas;
    const fm_session *session;
    const fm_space *space;
    fm_chart chart;
    int floor; /* the row of zero bytes */
    int64_t scale;
} panel;

static int height_of(const panel *on, int64_t bytes)
{
    return bytes > 0 ? (int)((double)bytes / (double)on->scale * PLOT_HEIGHT + 0.5) : 0;
}

static int column_of(const panel *on, int64_t time)
{
    return LEFT + (int)((double)time / (double)FM_MAX(on->session->duration, 1) * (COLUMNS - 1));
}

static int64_t stacked(const fm_chart *chart, size_t bands, size_t column)
{
    int64_t sum = 0;
    for (size_t i = 0; i < bands; i++)
        sum = fm_add_known(sum, chart->bands.items[i].bytes[column]);
    return sum;
}

static int64_t level_in(const panel *on, fm_level level, size_t column)
{
    const fm_chart *chart = &on->chart;
    int64_t bytes = fm_chart_shows(on->space, level) ? chart->levels[level][column].high : 0;
    if (level != FM_ALLOCATED)
        return bytes;
    int64_t lines = fm_add_known(stacked(chart, chart->bands.count, column), chart->rest[column]);
    return FM_MAX(bytes, lines);
}

static fm_rgb colour_of(const panel *on, fm_level level)
{
    for (fm_level below = 0; below < level; below++)
        if (fm_chart_shows(on->space, below))
            return level_colours[level];
    return on->chart.bands.count ? REST : level_colours[FM_ALLOCATED];
}

static void draw_axes(const panel *on)
{
    for (int quarter = 0; quarter <= 4; quarter++) {
        int y = on->floor - PLOT_HEIGHT * quarter / 4;
        fm_label size = fm_bytes_label(on->scale / 4 * quarter);
        fm_canvas_fill(on->canvas, LEFT - 5, y, COLUMNS + 5, 1, quarter ? GRID : FAINT);
        fm_canvas_text(on->canvas, LEFT - 10 - FM_LETTER_WIDTH * (int)strlen(size.text),
                       y - FM_LETTER_HEIGHT / 2, 12, size.text, FAINT);
    }
    int64_t span = fm_session_clock(on->session, on->session->duration);
    int64_t step = fm_axis_time_step(span, 9);
    for (int64_t time = 0; span > 0 && time <= span; time += step) {
        fm_label label = fm_axis_time_label(time, step);
        int x = column_of(on, time);
        fm_canvas_fill(on->canvas, x, on->floor, 1, 6, FAINT);
        fm_canvas_text(on->canvas, x - FM_LETTER_WIDTH * (int)strlen(label.text) / 2,
                       on->floor + 12, 12, label.text, FAINT);
    }
    if (span <= 0)
        fm_canvas_text(on->canvas, LEFT, on->floor + 12, 80,
                       on->session->timeline == FM_TIMELINE_ORDER
                           ? "readings in order: the file has no clock"
                           : "only one sample",
                       FAINT);
}

static void fill_up(const panel *on, size_t column, int64_t bytes, fm_rgb colour)
{
    int height = height_of(on, bytes);
    fm_canvas_fill(on->canvas, LEFT + (int)column, on->floor - height, 1, height, colour);
}

static void draw_column(const panel *on, size_t column)
{
    for (int level = FM_LEVELS - 1; level >= 0; level--)
        fill_up(on, column, level_in(on, level, column), colour_of(on, level));
    for (size_t band = on->chart.bands.count; band > 0; band--)
        fill_up(on, column, stacked(&on->chart, band, column), band_colours[band - 1]);
    /* Untouched pages let allocated memory hide used memory, so that is also a line. */
    int64_t used = level_in(on, FM_USED, column);
    int now = height_of(on, used),
        before = column ? height_of(on, level_in(on, FM_USED, column - 1)) : now;
    if (used > 0)
        fm_canvas_fill(on->canvas, LEFT + (int)column, on->floor - FM_MAX(now, before), 1,
                       abs(now - before) + 1, INK);
}

static void draw_marks(const panel *on, uint32_t index)
{
    int64_t limit = on->space->limit;
    int y = on->floor - height_of(on, FM_MIN(limit, on->scale));
    for (int x = 0; limit > 0 && limit <= on->scale && x < COLUMNS; x += 10)
        fm_canvas_fill(on->canvas, LEFT + x, y, 6, 1, ALARM);
    int64_t oom = fm_moment_time(on->session, index, FM_AT_OOM);
    if (!fm_known(oom))
        return;
    int x = column_of(on, oom);
    fm_canvas_fill(on->canvas, x, on->floor - PLOT_HEIGHT, 2, PLOT_HEIGHT, ALARM);
    fm_canvas_text(on->canvas, x - 6 * FM_LETTER_WIDTH, on->floor + 32, 13, "out of memory", ALARM);
}

static void draw_key(const panel *on, int row, fm_rgb colour, const char *mark, int64_t bytes,
                     const char *name)
{
    char size[48];
    int y = on->floor - PLOT_HEIGHT + row * LINE;
    snprintf(size, sizeof size, "%s%s", mark, fm_bytes_label(bytes).text);
    fm_canvas_fill(on->canvas, LEGEND, y, 13, 13, colour);
    fm_canvas_text(on->canvas, LEGEND + 18 + FM_LETTER_WIDTH * (11 - (int)strlen(size)), y, 11,
                   size, INK);
    fm_canvas_text(on->canvas, LEGEND + 18 + FM_LETTER_WIDTH * 12, y, 32, name, INK);
}

static void draw_legend(const panel *on, fm_buf *text)
{
    int row = 0;
    fm_canvas_text(on->canvas, LEGEND, on->floor - PLOT_HEIGHT + LINE * row++, 40,
                   "the most of each", FAINT);
    for (int level = FM_LEVELS - 1; level >= 0; level--)
        if (fm_chart_shows(on->space, level))
            draw_key(on, row++, colour_of(on, level), "", on->space->levels[level].peak,
                     level_names[level]);
    for (size_t band = on->chart.bands.count; band-- > 0;) {
        const fm_line *line = &on->chart.bands.items[band].line;
        fm_shorten_place(text, on->session, &line->frame);
        fm_buf_text(text, line->inferred ? " (inferred)" : "");
        draw_key(on, row++, band_colours[band], fm_line_is_estimate(line) ? "~" : "", line->bytes,
                 fm_buf_string(text));
    }
}

void fm_picture_title(fm_buf *out, fm_pictured shown, bool with_session)
{
    const fm_session *session = shown.session;
    const fm_space *space = &session->spaces.items[shown.space];
    if (with_session)
        fm_buf_printf(out, "%s %.8s ", session->host ? session->host : "session", session->id);
    fm_buf_printf(out, "%s  ", space->name);
    fm_describe_peak(out, session, space);
}

static int draw_panel(fm_canvas *canvas, int top, fm_pictured shown, bool with_session)
{
    const fm_session *session = shown.session;
    panel on = {canvas, session, &session->spaces.items[shown.space],
                .floor = top + PLOT_TOP + PLOT_HEIGHT};
    FM_TRY(fm_chart_make(&on.chart, session, shown.space, 0, FM_MAX(session->duration, 0), COLUMNS,
                         FM_COUNT(band_colours)));
    fm_chart_steady_first(&on.chart);
    for (size_t column = 0; column < COLUMNS; column++)
        for (fm_level level = 0; level < FM_LEVELS; level++)
            on.scale = FM_MAX(on.scale, level_in(&on, level, column));
    on.scale = fm_axis_size_top(on.scale, on.space->limit);

    fm_buf text = {0};
    fm_picture_title(&text, shown, with_session);
    fm_canvas_text(canvas, LEFT, top, (WIDTH - LEFT) / FM_LETTER_WIDTH, fm_buf_string(&text), INK);
    draw_axes(&on);
    for (size_t column = 0; column < COLUMNS; column++)
        draw_column(&on, column);
    draw_marks(&on, shown.space);
    draw_legend(&on, &text);
    int rc = fm_buf_status(&text);
    fm_buf_free(&text);
    fm_chart_free(&on.chart);
    return rc;
}

size_t fm_picture_choose(fm_pictured out[FM_PICTURE_SPACES + 1], const fm_job *job,
                         const fm_findings *findings)
{
    size_t count = 0;
    FM_EACH (session, &job->sessions) {
        for (uint32_t i = 0; i < (*session)->spaces.count; i++) {
            const fm_space *space = &(*session)->spaces.items[i];
            if (!fm_known(space->levels[fm_space_main_level(space)].peak))
                continue;
            /* Shared memory with room to spare says nothing about the job. */
            if (space->kind == FM_SPACE_SHM && fm_space_urgency(*session, i, findings) < 0.5)
                continue;
            fm_pictured added = {*session, i, fm_space_urgency(*session, i, findings)};
            size_t at = FM_MIN(count, FM_PICTURE_SPACES);
            for (; at > 0 && out[at - 1].urgency < added.urgency; at--)
                out[at] = out[at - 1];
            out[at] = added;
            count++;
        }
    }
    return count;
}

int fm_render_png(fm_buf *out, const fm_job *job, const fm_findings *findings)
{
    fm_pictured entries[FM_PICTURE_SPACES + 1];
    size_t all = fm_picture_choose(entries, job, findings), count = FM_MIN(all, FM_PICTURE_SPACES);
    fm_canvas canvas;
    FM_TRY(fm_canvas_make(&canvas, WIDTH, HEADER + (int)count * PANEL));
    fm_buf outcome = {0};
    const fm_session *session = fm_job_outcome(&outcome, job, findings);
    if (all > count)
        fm_buf_printf(&outcome, "; %zu of %zu spaces", count, all);
    fm_buf_text(&outcome, all ? "" : "; there are no samples");
    int x = fm_canvas_text(&canvas, EDGE, 20, 70, fm_session_title(session), INK);
    fm_canvas_text(&canvas, x, 20, (WIDTH - x) / FM_LETTER_WIDTH, fm_buf_string(&outcome), FAINT);
    int rc = fm_buf_status(&outcome);
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = draw_panel(&canvas, HEADER + (int)i * PANEL, entries[i], job->sessions.count > 1);
    if (rc == 0)
        fm_canvas_png(out, &canvas);
    fm_buf_free(&outcome);
    fm_canvas_free(&canvas);
    return rc < 0 ? rc : fm_buf_status(out);
}
