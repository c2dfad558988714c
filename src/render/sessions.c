/* The table of sessions. */
#include "render/render.h"

int64_t fm_session_highest(const fm_session *session, fm_space_kind kind)
{
    int64_t peak = FM_UNKNOWN;
    FM_EACH (space, &session->spaces)
        if (space->kind == kind)
            peak = FM_MAX(peak, space->levels[fm_space_main_level(space)].peak);
    return peak;
}

static fm_label peak_label(const fm_session *session, fm_space_kind kind)
{
    int64_t peak = fm_session_highest(session, kind);
    return fm_known(peak) ? fm_bytes_label(peak) : (fm_label){"-"};
}

void fm_render_sessions_text(fm_screen *screen, const fm_job *job)
{
#define COLUMNS "%-8.8s  %-16.16s  %11s  %-11s  %-8s  %10s  %10s  "
    fm_screen_put(screen, FM_BOLD, COLUMNS "COMMAND", "SESSION", "STARTED", "LENGTH", "STATUS",
                  "END", "HOST PEAK", "GPU PEAK");
    fm_screen_newline(screen);
    FM_EACH (each, &job->sessions) {
        const fm_session *session = *each;
        bool ended = fm_known(session->exit_code) || fm_known(session->signal);
        fm_screen_put(
            screen, FM_PLAIN, COLUMNS, session->id, fm_date_label(session->start_unix_ns).text,
            fm_duration_label(fm_session_clock(session, session->duration)).text,
            fm_status_name(session->status), ended ? fm_outcome_label(session).text : "-",
            peak_label(session, FM_SPACE_HOST).text, peak_label(session, FM_SPACE_GPU).text);
        fm_screen_clip(screen, FM_PLAIN, FM_MAX(screen->width - screen->column, 60),
                       session->command || session->origin ? fm_session_title(session) : "-");
        fm_screen_newline(screen);
    }
    FM_EACH (warning, &job->warnings) {
        fm_screen_put(screen, FM_YELLOW, "note: ");
        fm_screen_put(screen, FM_PLAIN, "%s", *warning);
        fm_screen_newline(screen);
    }
}
