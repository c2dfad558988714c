/* The job's spaces: which there are, which is charted, and a gauge for each. */
#include <string.h>

#include "model/readings.h"
#include "render/names.h"
#include "render/render.h"
#include "tui/app.h"

enum {
    NAME_SIZE = 28
};

static const fm_space *space_of(tui_space space)
{
    return &space.session->spaces.items[space.index];
}

/* It survives reading the job anew. */
static uint64_t key_of(tui_space space)
{
    const char *id = space.session->id, *name = space_of(space)->name;
    return fm_map_hash(name, strlen(name), fm_map_hash(id, strlen(id), space.session->pid)) | 1;
}

void tui_pick_space(tui_app *app, tui_space space)
{
    app->picked_space = key_of(space);
}

static int interest_of(const tui_app *app, tui_space space)
{
    int interest = space_of(space)->kind == FM_SPACE_GPU;
    FM_EACH (finding, &app->source.report.findings.list)
        if (finding->session == space.session && finding->space == space.index)
            interest = FM_MAX(interest, 2 * (int)finding->severity);
    return key_of(space) == app->picked_space ? INT_MAX : interest;
}

size_t tui_settle_space(tui_spaces *out, tui_app *app)
{
    static const fm_space_kind order[] = {FM_SPACE_GPU, FM_SPACE_HOST, FM_SPACE_SHM};
    size_t best = 0;
    int most = -1;
    out->count = 0;
    for (size_t turn = 0; turn < FM_COUNT(order); turn++) {
        FM_EACH (session, &app->source.report.job.sessions) {
            for (uint32_t i = 0; i < (*session)->spaces.count; i++) {
                tui_space each = {*session, i};
                const fm_space *space = space_of(each);
                if (space->kind != order[turn] ||
                    !fm_known(space->levels[fm_space_main_level(space)].peak) ||
                    !tui_filter_passes_space(&app->filter, *session, i) ||
                    tui_report(app, FM_PUSH(out, each)) < 0)
                    continue;
                int interest = interest_of(app, each);
                best = interest > most ? out->count - 1 : best;
                most = FM_MAX(most, interest);
            }
        }
    }
    return best;
}

fm_label tui_space_name(const tui_app *app, tui_space space)
{
    fm_long_label whole = fm_space_label(space.session, space.index, &app->source.report.job);
    /* Hosts' long names differ at their ends. */
    size_t size = strlen(whole.text), cut = size > NAME_SIZE ? size - NAME_SIZE : 0;
    while ((whole.text[cut] & 0xc0) == 0x80)
        cut++;
    fm_label label;
    snprintf(label.text, sizeof label.text, "%s%.*s", cut ? "..." : "", NAME_SIZE,
             whole.text + cut);
    return label;
}

int64_t tui_level_at(const fm_space *space, fm_level level, int64_t time)
{
    const fm_gauge *gauge = &space->levels[level];
    return fm_known(time) ? fm_series_at(&gauge->series, time) : fm_level_peak(space, level);
}

static void draw_gauge(const tui_app *app, tui_pen pen, const fm_session *session,
                       const fm_space *space, int64_t time)
{
    bool timed = session->timeline != FM_TIMELINE_NONE, bound = fm_peak_is_bound(session, space);
    fm_level main = fm_space_main_level(space);
    int64_t bytes = tui_level_at(space, main, time), limit = space->limit;
    int64_t everyone = tui_level_at(space, FM_EVERYONE, time);
    fm_severity severity = tui_severity_of(app->thresholds, FM_MAX(bytes, everyone), limit);
    tui_ink ink = tui_severity_ink(severity);
    bool with_peak = fm_known(time) && pen.end - pen.x > 60;

    int width = pen.end - pen.x - (with_peak ? 48 : fm_known(time) ? 31 : 36);
    tui_part parts[] = {{severity == FM_INFO ? TUI_LEVEL : ink, bytes}, {TUI_OTHERS, everyone}};
    /* With no limit, a bar would read as empty. */
    if (width > 4 && limit > 0)
        tui_bar(&pen, width, parts, FM_COUNT(parts), limit);
    char text[48] = "";
    if (limit > 0 && fm_known(bytes))
        snprintf(text, sizeof text, "%.0f%%", 100 * (double)bytes / (double)limit);
    tui_cell(&pen, ink, -5, text);
    snprintf(text, sizeof text, "%s%s%s", bound && !fm_known(time) ? ">" : "",
             space->flags & FM_SPACE_USED_INFERRED ? "~" : "",
             fm_known(bytes) ? fm_bytes_label(bytes).text : "-");
    tui_cell(&pen, TUI_BOLD, -FM_MAX(TUI_SIZE_WIDTH, (int)strlen(text)), text);
    snprintf(text, sizeof text, "of %s", fm_bytes_label(limit).text);
    tui_cell(&pen, TUI_DIM, 13, limit > 0 ? text : "limit unknown");
    if (!fm_known(time))
        tui_put(&pen, TUI_DIM, "peak");
    if (with_peak && timed) {
        tui_put(&pen, TUI_DIM, "peak ");
        fm_label least = fm_bound_label(fm_space_peak(space), true);
        if (bound)
            tui_cell(&pen, TUI_PLAIN, -FM_MAX(TUI_SIZE_WIDTH, (int)strlen(least.text)), least.text);
        else
            tui_size_cell(&pen, TUI_PLAIN, fm_space_peak(space));
    }
}

void tui_draw_gauges(const tui_app *app, tui_box box, const tui_spaces *spaces, size_t current,
                     int64_t time)
{
    tui_list list = {.picked = (int)current, .first = (int)current - box.height / 2};
    int end = tui_list_fit(&list, spaces->count, box.height), width = 4;
    for (int i = list.first; i < end; i++)
        width = FM_MAX(width, tui_width(tui_space_name(app, spaces->items[i]).text));
    const fm_session *charted = spaces->items[current].session;
    for (int i = list.first; i < end; i++) {
        tui_space each = spaces->items[i];
        tui_pen pen = tui_row(box, i - list.first);
        bool picked = i == list.picked;
        const char *mark = picked                                     ? tui_symbol("▸", ">")
                           : i == list.first && i > 0                 ? tui_symbol("↑", "^")
                           : i == end - 1 && end < (int)spaces->count ? tui_symbol("↓", "v")
                                                                      : " ";
        tui_put(&pen, picked ? TUI_ACCENT : TUI_DIM, " %s ", mark);
        tui_cell(&pen, picked ? TUI_ACCENT : TUI_PLAIN, width, tui_space_name(app, each).text);
        /* Each session counts time from its own start. */
        int64_t own = time;
        if (fm_known(time) && each.session != charted)
            own = time >= charted->duration
                      ? each.session->duration
                      : FM_MAX(time + (charted->start_unix_ns - each.session->start_unix_ns), 0);
        draw_gauge(app, pen, each.session, space_of(each), own);
    }
}
