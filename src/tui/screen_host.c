/* The machine: its memory and GPUs, the latest recordings, and its largest processes. */
#include <string.h>

#include "base/clock.h"
#include "os/presence.h"
#include "record/outlook.h"
#include "tui/catalog.h"

enum {
    RECENT = 3,
    HISTORY = 120, /* readings, a second apart */
    FIRST_GPU = 2  /* after the host and /dev/shm */
};

typedef struct history {
    int64_t bytes[HISTORY];
    size_t count;
} history;

static struct {
    fm_outlook *outlook;
    const fm_outlook_view *view;
    FM_VEC(history) histories;
    int64_t reading_due, listing_due;
    tui_catalog recent;
    tui_list list;  /* the recordings, then the processes */
    int picked_pid; /* so that the pick stays on its process while they change places; or 0 */
} host;

static int remember(const fm_survey_view *view)
{
    FM_TRY(FM_EXTEND(&host.histories, FIRST_GPU + view->gpu_count));
    for (size_t i = 0; i < host.histories.count; i++) {
        history *past = &host.histories.items[i];
        past->bytes[past->count++ % HISTORY] = i == 0   ? view->host.everyone
                                               : i == 1 ? view->host.shm_used
                                                        : view->gpus[i - FIRST_GPU].everyone;
    }
    return 0;
}

static int read_machine(bool processes)
{
    int64_t now = fm_clock_steady();
    bool due = now >= host.reading_due;
    if (due) /* a little early, so that every second tick has one */
        host.reading_due = now + FM_SECOND - 100 * FM_MILLISECOND;
    FM_TRY(fm_outlook_tick(&host.view, host.outlook, processes));
    return due ? remember(&host.view->survey) : 0;
}

void tui_host_keep_up(void)
{
    if (host.outlook && fm_clock_steady() >= host.reading_due)
        read_machine(false);
}

/* Names sort by time, so a directory of thousands costs no more than one of three. */
static bool list_recent(tui_app *app, bool thorough)
{
    fm_names names = {0}, paths = {0};
    if (!thorough && fm_clock_steady() < host.recent.due)
        return false;
    fm_directory_list(&names, app->options.directory);
    for (size_t i = names.count; i-- > 0 && paths.count < RECENT;) {
        char path[PATH_MAX];
        fm_names segments = {0};
        if (fm_path_format(path, "%s/%s", app->options.directory, names.items[i]) == 0 &&
            fm_capture_segments(&segments, path) == 0 && segments.count)
            tui_report(app, tui_names_add(&paths, path));
        fm_names_free(&segments);
    }
    bool changed = tui_catalog_update(&host.recent, &paths, thorough);
    fm_names_free(&names);
    fm_names_free(&paths);
    return changed;
}

static bool tick(tui_app *app, bool thorough)
{
    int64_t began = tui_cpu_time(), now = fm_clock_steady();
    bool first = !host.outlook;
    if (first && tui_report(app, fm_outlook_open(&host.outlook)) < 0)
        return true;
    bool due = first || thorough || now >= host.reading_due || !host.view->survey.gpus_settled;
    bool listing = due && !first && (thorough || now >= host.listing_due);
    if (due)
        tui_report(app, read_machine(listing));
    if (listing)
        host.listing_due = tui_next_due(began, 2 * FM_SECOND, 60 * FM_SECOND);
    /* Recordings may be large, so the first frame does not wait for them. */
    app->refresh |= first;
    app->eager |= !host.view->survey.gpus_settled;
    return (!first && list_recent(app, thorough)) || due;
}

static void draw_gauge(const tui_app *app, tui_pen pen, const char *name, size_t index,
                       int64_t used, int64_t limit, const char *remark)
{
    fm_severity severity = tui_severity_of(app->thresholds, used, limit);
    tui_ink ink = severity == FM_INFO ? TUI_LEVEL : tui_severity_ink(severity);
    int room = pen.end - 42, bar = FM_MIN(room / 3, 40), sparks = FM_MIN(room / 4, HISTORY);
    char text[48] = "";
    pen.x++;
    tui_cell(&pen, TUI_BOLD, 7, name);
    tui_bar(&pen, bar, &(tui_part){ink, used}, 1, limit);
    if (fm_known(used) && limit > 0)
        snprintf(text, sizeof text, "%.0f%%", 100 * (double)used / (double)limit);
    tui_cell(&pen, tui_severity_ink(severity), -5, text);
    tui_size_cell(&pen, TUI_BOLD, used);
    snprintf(text, sizeof text, "of %s", fm_bytes_label(limit).text);
    tui_cell(&pen, TUI_DIM, 13, text);
    const history *past = index < host.histories.count ? &host.histories.items[index] : NULL;
    size_t count = past ? past->count : 0, first = count - FM_MIN(count, (size_t)FM_MAX(sparks, 0));
    for (size_t i = first; (int)(i - first) < sparks; i++)
        tui_spark(&pen, ink, i < count ? past->bytes[i % HISTORY] : FM_UNKNOWN, limit);
    tui_put(&pen, TUI_DIM, " %s", remark);
}

static void draw_gauges(const tui_app *app, tui_box box, const fm_survey_view *view)
{
    const fm_survey_host *machine = &view->host;
    draw_gauge(app, tui_row(box, 0), "host", 0, machine->everyone, machine->limit,
               machine->limit_is_cgroup ? "cgroup's limit" : "");
    draw_gauge(app, tui_row(box, 1), "shm", 1, machine->shm_used, machine->shm_limit, "/dev/shm");
    for (size_t i = 0; i < view->gpu_count; i++) {
        const fm_survey_gpu *gpu = &view->gpus[i];
        tui_pen pen = tui_row(box, FIRST_GPU + (int)i);
        if (FIRST_GPU + (int)i == box.height - 1 && i + 1 < view->gpu_count)
            tui_put(&pen, TUI_DIM, " and %zu more GPUs", view->gpu_count - i);
        else
            draw_gauge(app, pen, gpu->name, FIRST_GPU + i, gpu->everyone, gpu->limit,
                       gpu->lost      ? "lost"
                       : gpu->unified ? "shared with the host"
                                      : gpu->product);
    }
    tui_pen pen = tui_row(box, FIRST_GPU);
    if (!view->gpu_count)
        tui_put(&pen, TUI_DIM, " gpu     %s%s", view->gpus_settled ? "none: " : "",
                view->gpus_settled ? view->no_gpu_reason : "asking the drivers");
}

static void put_process(tui_pen *pen, const fm_outlook_process *process)
{
    const fm_survey_view *view = &host.view->survey;
    pen->x += 2;
    tui_number_cell(pen, TUI_PLAIN, 9, process->pid);
    tui_size_cell(pen, TUI_PLAIN, process->resident);
    if (view->gpu_count) {
        char cards[48] = "";
        if (process->gpu_count)
            snprintf(cards, sizeof cards, process->gpu_count > 1 ? " %s+%zu" : " %s",
                     view->gpus[process->gpu].name, process->gpu_count - 1);
        tui_size_cell(pen, TUI_BOLD, process->gpu_used);
        tui_cell(pen, TUI_PLAIN, 8, cards);
    }
    tui_put(pen, TUI_PLAIN, " %s", tui_short_command(process->command));
}

static void draw_title(tui_box *box, const char *title)
{
    tui_pen pen = tui_row(tui_take(box, 1), 0);
    tui_put(&pen, TUI_BOLD, " %s ", title);
    tui_rule(&pen);
}

static void draw_processes(tui_box box, int recent)
{
    draw_title(&box, "Largest processes");
    tui_pen heads = tui_row(tui_take(&box, 1), 0);
    tui_cell(&heads, TUI_DIM, -11, "PID");
    tui_cell(&heads, TUI_DIM, -TUI_SIZE_WIDTH, "RESIDENT");
    if (host.view->survey.gpu_count) {
        tui_cell(&heads, TUI_DIM, -TUI_SIZE_WIDTH, "GPU");
        tui_cell(&heads, TUI_DIM, 8, " CARD");
    }
    tui_put(&heads, TUI_DIM, " COMMAND");
    tui_list list = {.picked = host.list.picked - recent, .first = host.list.first};
    int end = tui_list_fit(&list, host.view->processes.count, box.height);
    host.list.first = list.first;
    host.list.rows = box.height;
    list.picked = host.list.picked - recent;
    for (int i = list.first; i < end; i++) {
        tui_pen pen = tui_list_row(&list, box, i);
        put_process(&pen, &host.view->processes.items[i]);
    }
}

static int recent_count(void)
{
    return (int)host.recent.job.sessions.count;
}

static void draw(tui_app *app, tui_box box)
{
    if (!host.view)
        return;
    const fm_survey_view *view = &host.view->survey;
    int recent = recent_count();
    host.list.count = recent + (int)host.view->processes.count;
    for (size_t i = 0; i < host.view->processes.count; i++)
        if (host.view->processes.items[i].pid == host.picked_pid)
            host.list.picked = recent + (int)i;
    host.list.picked = FM_MAX(FM_MIN(host.list.picked, host.list.count - 1), 0);

    draw_title(&box, fm_host_name().text);
    int gauges = FIRST_GPU + FM_MAX((int)view->gpu_count, 1);
    draw_gauges(app, tui_take(&box, FM_MIN(gauges, FM_MAX(box.height / 2, 3))), view);
    bool airy = box.height > 14;
    tui_take(&box, airy);
    if (recent) {
        draw_title(&box, "Latest recordings");
        tui_pen heads = tui_row(tui_take(&box, 1), 0);
        tui_put_session_heads(&heads);
        tui_box rows = tui_take(&box, recent + airy);
        for (int i = 0; i < recent; i++) {
            tui_pen pen = tui_list_row(&(tui_list){.picked = host.list.picked}, rows, i);
            tui_put_session(&pen, app, host.recent.job.sessions.items[i]);
        }
    }
    draw_processes(box, recent);
}

static bool take_key(tui_app *app, int key)
{
    bool moved = tui_list_key(&host.list, key);
    if (!host.view || (!moved && key != TUI_ENTER && (key != 's' || app->watcher.pid)))
        return false;
    int index = host.list.picked - recent_count();
    bool on_process = index >= 0 && (size_t)index < host.view->processes.count;
    host.picked_pid = on_process ? host.view->processes.items[index].pid : 0;
    if (!moved && on_process)
        tui_report(app, tui_watch(app, host.picked_pid));
    else if (!moved && index < 0)
        tui_report(app,
                   tui_open(app, &host.recent.job.sessions.items[host.list.picked]->path, 1, NULL));
    return true;
}

static void release(void)
{
    fm_outlook_free(host.outlook);
    fm_job_free(&host.recent.job);
    FM_RELEASE(&host.histories);
}

const tui_screen tui_host_screen = {
    .name = "Host",
    .keys = "Enter watch|! run a command|o open a file|w thresholds",
    .draw = draw,
    .key = take_key,
    .tick = tick,
    .free = release,
};
