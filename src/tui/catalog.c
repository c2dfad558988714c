#include "tui/catalog.h"

#include <string.h>

#include "base/clock.h"
#include "render/render.h"

static int newest_first(const void *left, const void *right)
{
    const fm_session *a = *(fm_session *const *)left, *b = *(fm_session *const *)right;
    if (a->start_unix_ns != b->start_unix_ns)
        return a->start_unix_ns > b->start_unix_ns ? -1 : 1;
    return strcmp(a->id, b->id);
}

bool tui_catalog_update(tui_catalog *catalog, const fm_names *paths, bool thorough)
{
    if (!thorough && fm_clock_steady() < catalog->due)
        return false;
    int64_t began = tui_cpu_time();
    fm_load_options options = {
        .paths = (const char *const *)paths->items, .path_count = paths->count, .list = true};
    uint64_t signature = tui_paths_signature(options.paths, paths->count);
    bool changed = thorough || signature != catalog->signature;
    FM_EACH (session, &catalog->job.sessions)
        changed |= tui_session_live(*session);
    if (changed) {
        fm_job_free(&catalog->job);
        catalog->job = (fm_job){0};
        if (paths->count && fm_load(&catalog->job, &options) < 0)
            fm_job_warn(&catalog->job, fm_error_message());
        FM_SORT(&catalog->job.sessions, newest_first);
        catalog->signature = signature;
    }
    catalog->due = tui_next_due(began, FM_SECOND, 120 * FM_SECOND);
    return changed;
}

static bool roomy(const tui_pen *pen)
{
    return pen->end >= 110;
}

void tui_put_session_heads(tui_pen *pen)
{
    tui_cell(pen, TUI_DIM, 2, "");
    tui_cell(pen, TUI_DIM, 8, "SESSION");
    tui_cell(pen, TUI_DIM, roomy(pen) ? 16 : 11, "STARTED");
    if (roomy(pen))
        tui_cell(pen, TUI_DIM, -11, "LENGTH");
    tui_cell(pen, TUI_DIM, 11, "END");
    tui_cell(pen, TUI_DIM, -TUI_SIZE_WIDTH, "HOST PEAK");
    tui_cell(pen, TUI_DIM, -TUI_SIZE_WIDTH, "GPU PEAK");
    tui_put(pen, TUI_DIM, " COMMAND");
}

void tui_put_session(tui_pen *pen, const tui_app *app, const fm_session *session)
{
    bool in_view = false;
    FM_EACH (shown, &app->source.report.job.sessions)
        in_view |= strcmp((*shown)->id, session->id) == 0;
    char text[48] = "-";
    tui_put(pen, TUI_ACCENT, " %s ", in_view ? tui_symbol("▸", ">") : " ");
    snprintf(text, sizeof text, "%.8s", session->id);
    tui_cell(pen, TUI_PLAIN, 8, text);
    snprintf(text, sizeof text, "%.16s", fm_date_label(session->start_unix_ns).text);
    tui_cell(pen, TUI_PLAIN, roomy(pen) ? 16 : 11,
             !fm_known(session->start_unix_ns) ? "-" : text + (roomy(pen) ? 0 : 5));
    if (roomy(pen))
        tui_cell(pen, TUI_PLAIN, -11,
                 fm_duration_label(fm_session_clock(session, session->duration)).text);
    tui_cell(pen,
             tui_session_live(session)    ? TUI_GOOD
             : fm_session_failed(session) ? TUI_BAD
                                          : TUI_PLAIN,
             11, fm_outcome_label(session).text);
    for (fm_space_kind kind = FM_SPACE_HOST; kind <= FM_SPACE_GPU; kind++) {
        fm_label peak = fm_highest_label(session, kind);
        tui_cell(pen, peak.text[0] == '-' ? TUI_DIM : TUI_PLAIN,
                 -FM_MAX(TUI_SIZE_WIDTH, (int)strlen(peak.text)), peak.text);
    }
    tui_put(pen, TUI_PLAIN, " %s", tui_short_command(fm_session_title(session)));
}
