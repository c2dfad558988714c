/* A row for each rank, with its timeline on a scale that all share. */
#include <string.h>

#include "model/ranks.h"
#include "tui/app.h"
#include "tui/plot.h"

static tui_list list;

typedef struct column {
    const char *head;
    int width;
    int least; /* screen width at which it shows */
} column;

enum {
    RANK,
    HOST,
    SPACE,
    STATUS,
    NOW,
    PEAK,
    HEADROOM,
    ALLOCATED,
    RESERVED,
    GAP,
    FINDING,
    COLUMNS
};

static const column columns[] = {
    {"RANK", -5, 0},         {"HOST", 12, 120}, {"SPACE", 6, 0},      {"STATUS", 11, 100},
    {"LATEST", -10, 70},     {"PEAK", -10, 0},  {"HEADROOM", -10, 0}, {"+ALLOCATED", -11, 132},
    {"+RESERVED", -11, 160}, {"GAP", -10, 146}, {"FINDING", 14, 60},
};

static void put_row(tui_pen *pen, const fm_label cells[COLUMNS], const tui_ink inks[COLUMNS])
{
    for (int i = 0; i < COLUMNS; i++)
        if (pen->end >= columns[i].least)
            tui_cell(pen, inks ? inks[i] : TUI_DIM, columns[i].width,
                     cells ? cells[i].text : columns[i].head);
}

static const fm_gauge *gauge_of(const fm_rank *rank)
{
    for (int level = FM_USED; level >= FM_ALLOCATED; level--) {
        const fm_gauge *gauge = fm_rank_gauge(rank, rank->space, level);
        if (gauge && gauge->peak > 0)
            return gauge;
    }
    return NULL;
}

/* The last reading before its program ended, since teardown says nothing of the job. */
static int64_t latest(const fm_rank *rank, const fm_gauge *gauge)
{
    const fm_process *process = &rank->session->processes.items[rank->process];
    int64_t end = fm_known(process->done) ? process->done : process->end;
    return gauge ? fm_series_at(&gauge->series, fm_known(end) ? end - 1 : rank->session->duration)
                 : FM_UNKNOWN;
}

static fm_label size_label(int64_t bytes)
{
    return fm_known(bytes) ? fm_bytes_label(bytes) : (fm_label){"-"};
}

static fm_label difference_label(int64_t to, int64_t from)
{
    fm_label label = {"-"};
    if (fm_known(to) && fm_known(from))
        snprintf(label.text, sizeof label.text, "%s%.30s", to < from ? "-" : "",
                 fm_bytes_label(llabs(to - from)).text);
    return label;
}

static fm_label growth_label(const fm_rank *rank, fm_level level)
{
    const fm_gauge *gauge = fm_rank_gauge(rank, rank->space, level);
    bool any = gauge && gauge->series.points.count;
    return difference_label(latest(rank, gauge),
                            any ? gauge->series.points.items[0].low : FM_UNKNOWN);
}

static const fm_finding *worst_finding(const tui_app *app, const fm_rank *rank)
{
    FM_EACH (finding, &app->source.report.findings.list)
        if (finding->rank == rank->rank)
            return finding;
    return NULL;
}

static void describe(fm_label cells[COLUMNS], const tui_app *app, const fm_rank *rank)
{
    const fm_session *session = rank->session;
    const fm_finding *finding = worst_finding(app, rank);
    bool ended =
        session->status == FM_RUNNING && fm_known(session->processes.items[rank->process].end);
    size_t size = sizeof cells->text;
    snprintf(cells[RANK].text, size, "%d", rank->rank);
    snprintf(cells[HOST].text, size, "%s", session->host ? session->host : "-");
    snprintf(cells[SPACE].text, size, "%s",
             rank->space == FM_NONE ? "-" : session->spaces.items[rank->space].name);
    snprintf(cells[STATUS].text, size, "%s", ended ? "ended" : fm_status_name(session->status));
    snprintf(cells[FINDING].text, size, "%s", finding ? finding->title : "");
    cells[NOW] = size_label(latest(rank, gauge_of(rank)));
    cells[PEAK] = size_label(rank->peak);
    cells[HEADROOM] = size_label(rank->headroom);
    cells[ALLOCATED] = growth_label(rank, FM_ALLOCATED);
    cells[RESERVED] = growth_label(rank, FM_RESERVED);
    bool gpu = rank->space != FM_NONE && session->spaces.items[rank->space].kind == FM_SPACE_GPU;
    cells[GAP] = difference_label(latest(rank, fm_rank_gauge(rank, rank->space, FM_USED)),
                                  gpu ? latest(rank, fm_rank_gauge(rank, rank->space, FM_RESERVED))
                                      : FM_UNKNOWN);
}

static void put_timeline(tui_pen *pen, const fm_rank *rank, int64_t scale, tui_ink ink)
{
    const fm_gauge *gauge = gauge_of(rank);
    fm_point points[TUI_PLOT_COLUMNS];
    int count = FM_MIN(pen->end - pen->x - 1, TUI_PLOT_COLUMNS);
    if (!gauge || count < 4)
        return;
    fm_series_resample(points, (size_t)count, &gauge->series, 0, rank->session->duration);
    for (int i = 0; i < count; i++)
        tui_spark(pen, ink, points[i].high, scale);
}

/* What the table has no room for, about the picked rank. */
static void draw_details(tui_box box, const tui_app *app, const fm_rank *rank)
{
    fm_label cells[COLUMNS];
    describe(cells, app, rank);
    tui_pen pen = tui_row(box, 0);
    tui_put(&pen, TUI_BOLD, " Rank %d ", rank->rank);
    tui_put(&pen, TUI_DIM, "on %s, %s, restarts: %d ", cells[HOST].text, cells[STATUS].text,
            rank->restarts);
    tui_rule(&pen);
    pen = tui_row(box, 1);
    tui_put(&pen, TUI_PLAIN, "   growth: %s allocated, %s reserved; outside the allocator: %s",
            cells[ALLOCATED].text, cells[RESERVED].text, cells[GAP].text);
    const fm_finding *finding = worst_finding(app, rank);
    tui_page page = {0};
    tui_take(&box, 2);
    tui_page_begin(&page, box);
    if (finding)
        tui_page_wrap(&page, tui_severity_ink(finding->severity), 3, finding->message);
}

static void draw_table(tui_box box, const tui_app *app, const fm_ranks *ranks, int tightest)
{
    int64_t scale = 0;
    FM_EACH (rank, &ranks->list)
        scale = FM_MAX(scale, rank->peak);
    tui_pen pen = tui_row(tui_take(&box, 1), 0);
    tui_put(&pen, TUI_DIM, "   %zu of %d ranks", ranks->list.count, ranks->world_size);
    if (fm_known(tightest))
        tui_put(&pen, TUI_DIM, "; rank %d has the least headroom", tightest);
    tui_box details = tui_take_bottom(&box, box.height > 12 ? 4 : 0);
    pen = tui_row(tui_take(&box, 1), 0);
    put_row(&pen, NULL, NULL);
    if (pen.end - pen.x > 8)
        tui_put(&pen, TUI_DIM, "TIMELINE");
    int end = tui_list_fit(&list, ranks->list.count, box.height);
    for (int i = list.first; i < end; i++) {
        const fm_rank *rank = &ranks->list.items[i];
        const fm_finding *finding = worst_finding(app, rank);
        fm_label cells[COLUMNS];
        tui_ink inks[COLUMNS] = {[RANK] = TUI_BOLD};
        describe(cells, app, rank);
        inks[FINDING] = finding ? tui_severity_ink(finding->severity) : TUI_PLAIN;
        int64_t limit =
            fm_known(rank->headroom) ? rank->session->spaces.items[rank->space].limit : 0;
        inks[HEADROOM] =
            tui_severity_ink(tui_severity_of(app->thresholds, limit - rank->headroom, limit));
        pen = tui_row(box, i - list.first);
        pen.selected = i == list.picked;
        put_row(&pen, cells, inks);
        put_timeline(&pen, rank, scale, inks[FINDING] == TUI_PLAIN ? TUI_LEVEL : inks[FINDING]);
    }
    draw_details(details, app, &ranks->list.items[list.picked]);
}

static int gather(fm_ranks *out, int *tightest, const tui_app *app)
{
    int rc = fm_ranks_gather(out, &app->source.report.job);
    *tightest = out->tightest && out->list.count > 1 ? out->tightest->rank : FM_UNKNOWN;
    out->tightest = NULL;
    FM_KEEP(rank, &out->list, rc == 0 && tui_filter_passes(&app->filter, rank->rank));
    return rc;
}

static void draw(tui_app *app, tui_box box)
{
    fm_ranks ranks = {0};
    int tightest;
    tui_report(app, gather(&ranks, &tightest, app));
    if (ranks.list.count)
        draw_table(box, app, &ranks, tightest);
    else
        tui_notice(box, app->filter.count
                            ? "None of these ranks was recorded."
                            : "This job has no ranks. They come from torchrun, MPI or Slurm.");
    fm_ranks_free(&ranks);
}

static bool take_key(tui_app *app, int key)
{
    if (key != TUI_ENTER)
        return tui_list_key(&list, key);
    fm_ranks ranks = {0};
    int tightest;
    tui_report(app, gather(&ranks, &tightest, app));
    const fm_rank *rank =
        (size_t)list.picked < ranks.list.count ? &ranks.list.items[list.picked] : NULL;
    if (rank && rank->space != FM_NONE) {
        tui_pick_space(app, (tui_space){rank->session, rank->space});
        tui_show(app, &tui_live_screen);
    }
    fm_ranks_free(&ranks);
    return true;
}

const tui_screen tui_ranks_screen = {
    .name = "Ranks",
    .keys = "Enter chart|/ filter|o open|e export",
    .needs_job = true,
    .draw = draw,
    .key = take_key,
};
