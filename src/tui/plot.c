#include "tui/plot.h"

#include <inttypes.h>
#include <stdio.h>

#include "render/axis.h"

enum {
    MARGIN = TUI_SIZE_WIDTH + 1,
    AXIS_ROWS = 2
};

int tui_plot_columns(tui_box box)
{
    return FM_MAX(FM_MIN(box.width - MARGIN, TUI_PLOT_COLUMNS), 1);
}

int64_t tui_plot_time(const tui_plot *plot, int column)
{
    double part = (double)(column + 1) / plot->columns;
    return column + 1 >= plot->columns
               ? plot->to
               : plot->from + (int64_t)((double)(plot->to - plot->from) * part) - 1;
}

int tui_plot_column(const tui_plot *plot, int64_t time)
{
    if (time < plot->from || time > plot->to)
        return -1;
    int column = 0;
    while (tui_plot_time(plot, column) < time)
        column++;
    return column;
}

tui_pen tui_plot_axis(tui_box box, int column)
{
    tui_pen pen = tui_row(box, column < 0 ? -1 : box.height - AXIS_ROWS);
    pen.x += MARGIN + column;
    return pen;
}

fm_label tui_clock_label(int64_t time)
{
    return fm_axis_time_label(time, FM_SECOND);
}

/* Of a cell's eight slices, the lowest layer's and then whichever has most of the others. */
static void draw_cell(const tui_plot *plot, const int *ends, int y, int x, int floor)
{
    int slices[TUI_PLOT_LAYERS + 1] = {0}, below = floor;
    size_t count = plot->layer_count, first = 0, second = 0;
    for (size_t i = 0; i <= count; i++) {
        int end = i < count ? FM_MAX(FM_MIN(ends[i], floor + 8), below) : floor + 8;
        slices[i] = end - below;
        below = end;
        first = slices[i] > slices[first] ? i : first;
    }
    if (slices[count] == 8)
        return;
    /* The outline counts for more than the colours, so that no peak is cut off or made higher. */
    size_t sure = slices[count] ? count : first;
    second = sure == 0 ? 1 : 0;
    for (size_t i = 0; i <= count; i++)
        second = i != sure && slices[i] > slices[second] ? i : second;
    size_t lower = slices[second] ? FM_MIN(sure, second) : sure, upper = FM_MAX(sure, second);
    int eighths = 8;
    for (size_t i = upper; i <= count && slices[second]; i++)
        eighths -= slices[i];
    tui_block(y, x, plot->inks[lower], upper < count ? plot->inks[upper] : TUI_PLAIN, eighths);
}

static int slices_of(int64_t bytes, int64_t scale, int rows)
{
    return bytes > 0 ? FM_MAX((int)((double)bytes / (double)scale * 8 * rows + 0.5), 1) : 0;
}

static void draw_guide(tui_box area, int64_t scale, double bytes, tui_ink ink)
{
    if (bytes <= 0 || bytes > (double)scale)
        return;
    int slices = slices_of((int64_t)bytes, scale, area.height);
    tui_pen pen = tui_row(area, area.height - 1 - (slices - 1) / 8);
    tui_repeat(&pen, ink, tui_symbol("┄", "-"), area.width);
}

static void draw_sizes(tui_box box, int64_t scale)
{
    int parts = box.height >= 12 ? 4 : box.height >= 5 ? 2 : 1, part = 0;
    for (int row = 0; row < box.height; row++) {
        tui_pen pen = tui_row(box, row);
        bool named = part < parts && row == part * box.height / parts;
        fm_label size = named ? fm_bytes_label(scale / parts * (parts - part++)) : (fm_label){""};
        tui_cell(&pen, TUI_DIM, -TUI_SIZE_WIDTH, size.text);
        pen.x--;
        tui_repeat(&pen, TUI_OVERHEAD, named ? tui_symbol("┤", "+") : tui_symbol("│", "|"), 1);
    }
}

static void draw_times(const tui_plot *plot, tui_box box)
{
    tui_pen axis = tui_row(box, box.height - AXIS_ROWS);
    tui_cell(&axis, TUI_DIM, -TUI_SIZE_WIDTH, "0");
    axis.x--;
    tui_repeat(&axis, TUI_OVERHEAD, tui_symbol("└", "+"), 1);
    tui_rule(&axis);
    tui_pen labels = tui_row(box, box.height - 1);
    if (plot->timeless) {
        labels.x += MARGIN;
        tui_put(&labels, TUI_DIM, "readings in order: the file has no clock");
        return;
    }
    int64_t step = fm_axis_time_step(plot->to - plot->from, plot->columns / 11);
    for (int64_t time = (plot->from + step - 1) / step * step; time <= plot->to; time += step) {
        fm_label label = fm_axis_time_label(time, step);
        const char *text = label.text;
        tui_pen tick = tui_plot_axis(box, tui_plot_column(plot, time));
        labels.x = FM_MIN(tick.x - tui_width(text) / 2, labels.end - tui_width(text));
        tui_repeat(&tick, TUI_OVERHEAD, tui_symbol("┬", "+"), 1);
        tui_put(&labels, TUI_DIM, "%s", text);
    }
}

void tui_plot_draw(const tui_plot *plot, tui_box box)
{
    tui_box area = box;
    tui_take_bottom(&area, AXIS_ROWS);
    if (area.height < 1 || box.width <= MARGIN)
        return;
    int64_t most = 0;
    for (size_t i = 0; i < plot->layer_count; i++)
        for (int column = 0; column < plot->columns; column++)
            most = FM_MAX(most, plot->tops[i][column]);
    int64_t scale = fm_axis_size_top(most, plot->limit);
    draw_sizes(area, scale);
    draw_times(plot, box);

    area.left += MARGIN;
    area.width = plot->columns;
    draw_guide(area, scale, (double)plot->limit * plot->warning / 100, TUI_WARN);
    draw_guide(area, scale, (double)plot->limit * plot->critical / 100, TUI_BAD);
    int cursor = tui_plot_column(plot, plot->cursor);
    for (int row = 0; cursor >= 0 && row < area.height; row++) {
        tui_pen pen = tui_row(area, row);
        pen.x += cursor;
        tui_repeat(&pen, TUI_ACCENT, tui_symbol("│", "|"), 1);
    }
    for (int column = 0; column < plot->columns; column++) {
        int ends[TUI_PLOT_LAYERS], highest = 0;
        for (size_t i = 0; i < plot->layer_count; i++) {
            ends[i] = slices_of(plot->tops[i][column], scale, area.height);
            highest = FM_MAX(highest, ends[i]);
        }
        for (int row = 0; row < area.height && 8 * row < highest; row++)
            draw_cell(plot, ends, area.top + area.height - 1 - row, area.left + column, 8 * row);
        int outline = plot->outlined ? slices_of(plot->outline[column], scale, area.height) : 0;
        tui_pen pen = tui_row(area, area.height - 1 - (outline - 1) / 8);
        pen.x += column;
        if (outline && outline + 8 < highest)
            tui_repeat(&pen, TUI_BOLD, tui_symbol("─", "-"), 1);
    }
}
