/* The job's processes, and each one's part of the host and the GPUs. */
#include "tui/app.h"

typedef struct row {
    const fm_session *session;
    const fm_process *process;
    bool alive;
    const fm_gauge *host, *gpu; /* on the card where it held most; each may be NULL */
    const char *card;
} row;

typedef FM_VEC(row) rows;

static tui_list list;

static const fm_gauge *main_gauge(const fm_gauge *levels)
{
    for (int level = FM_USED; level >= FM_ALLOCATED; level--)
        if (fm_known(levels[level].peak))
            return &levels[level];
    return NULL;
}

static int64_t peak_of(const fm_gauge *gauge)
{
    return gauge ? gauge->peak : FM_UNKNOWN;
}

static void charge(row *to, const fm_space *space, const fm_gauge *gauge)
{
    if (space->kind == FM_SPACE_HOST) {
        to->host = gauge;
    } else if (space->kind == FM_SPACE_GPU && peak_of(gauge) > peak_of(to->gpu)) {
        to->gpu = gauge;
        to->card = space->name;
    }
}

static int add_session(rows *out, const fm_session *session)
{
    size_t first = out->count;
    FM_EACH (process, &session->processes)
        FM_TRY(FM_PUSH(out,
                       (row){session, process, tui_session_live(session) && !fm_known(process->end),
                             NULL, NULL, ""}));
    if (out->count == first)
        return 0;
    FM_EACH (share, &session->shares)
        if (share->process != FM_NONE && share->space != FM_NONE)
            charge(&out->items[first + share->process], &session->spaces.items[share->space],
                   main_gauge(share->levels));
    /* Other tools' files have one process, and give only the space's levels. */
    if (!session->shares.count && session->processes.count == 1)
        FM_EACH (space, &session->spaces)
            charge(&out->items[first], space, main_gauge(space->levels));
    return 0;
}

static int by_weight(const void *left, const void *right)
{
    const row *a = left, *b = right;
    int64_t first[] = {a->alive, peak_of(a->gpu), peak_of(a->host), b->process->pid};
    int64_t second[] = {b->alive, peak_of(b->gpu), peak_of(b->host), a->process->pid};
    for (size_t i = 0; i < FM_COUNT(first); i++)
        if (first[i] != second[i])
            return first[i] > second[i] ? -1 : 1;
    return 0;
}

static void put_gauge(tui_pen *pen, const row *entry, const fm_gauge *gauge, bool live)
{
    if (live)
        tui_size_cell(pen, TUI_BOLD,
                      gauge && entry->alive ? fm_series_at(&gauge->series, entry->session->duration)
                                            : FM_UNKNOWN);
    tui_size_cell(pen, TUI_PLAIN, peak_of(gauge));
}

static void draw_table(tui_box box, const rows *all, bool live)
{
    bool ranks = false, gpus = false;
    FM_EACH (entry, all) {
        ranks |= fm_known(entry->process->rank);
        gpus |= entry->gpu != NULL;
    }
    tui_take(&box, 1);
    tui_pen pen = tui_row(tui_take(&box, 1), 0);
    tui_cell(&pen, TUI_DIM, -8, "PID");
    if (ranks)
        tui_cell(&pen, TUI_DIM, -4, "RANK");
    for (int gpu = 0; gpu <= gpus; gpu++) {
        if (live)
            tui_cell(&pen, TUI_DIM, -TUI_SIZE_WIDTH, gpu ? "GPU" : "HOST");
        tui_cell(&pen, TUI_DIM, -TUI_SIZE_WIDTH, gpu ? "GPU PEAK" : "HOST PEAK");
    }
    if (gpus)
        tui_cell(&pen, TUI_DIM, -6, "CARD");
    tui_put(&pen, TUI_DIM, " COMMAND");

    int end = tui_list_fit(&list, all->count, box.height);
    for (int i = list.first; i < end; i++) {
        const row *entry = &all->items[i];
        const fm_process *process = entry->process;
        pen = tui_list_row(&list, box, i);
        tui_number_cell(&pen, TUI_PLAIN, 8, process->pid);
        if (ranks)
            tui_number_cell(&pen, TUI_PLAIN, 4, process->rank);
        put_gauge(&pen, entry, entry->host, live);
        if (gpus) {
            put_gauge(&pen, entry, entry->gpu, live);
            tui_cell(&pen, TUI_PLAIN, -6, entry->card);
        }
        tui_put(&pen, TUI_DIM, " %s%s", live && !entry->alive ? "ended: " : "",
                process->forked ? "fork of " : "");
        tui_put(&pen, TUI_PLAIN, "%s",
                process->command ? tui_short_command(process->command) : "-");
    }
}

static void draw(tui_app *app, tui_box box)
{
    rows all = {0};
    FM_EACH (session, &app->source.report.job.sessions)
        tui_report(app, add_session(&all, *session));
    FM_KEEP(entry, &all, tui_filter_passes(&app->filter, entry->process->rank));
    FM_SORT(&all, by_weight);
    if (all.count)
        draw_table(box, &all, tui_source_live(&app->source));
    else
        tui_notice(box, app->filter.count ? "No process has one of these ranks."
                                          : "This recording names no process.");
    FM_RELEASE(&all);
}

static bool take_key(tui_app *app, int key)
{
    (void)app;
    return tui_list_key(&list, key);
}

const tui_screen tui_processes_screen = {
    .name = "Processes",
    .keys = "Up/Down scroll|/ ranks|e export|p pause",
    .needs_job = true,
    .draw = draw,
    .key = take_key,
};
