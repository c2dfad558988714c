/* The table of sessions. */
#include "model/readings.h"
#include "render/render.h"

fm_label fm_bound_label(int64_t bytes, bool bound)
{
    fm_label label;
    snprintf(label.text, sizeof label.text, "%s%.20s", bound ? ">" : "",
             fm_bytes_label(bytes).text);
    return label;
}

fm_label fm_highest_label(const fm_session *session, fm_space_kind kind)
{
    int64_t peak = FM_UNKNOWN;
    bool bound = false;
    FM_EACH (space, &session->spaces) {
        if (space->kind != kind)
            continue;
        peak = FM_MAX(peak, fm_space_peak(space));
        bound |= fm_peak_is_bound(session, space);
    }
    return fm_known(peak) ? fm_bound_label(peak, bound) : (fm_label){"-"};
}

void fm_render_sessions_text(fm_screen *screen, const fm_job *job)
{
#define COLUMNS "%-8.8s  %-16.16s  %11s  %-11s  %-8s  %10s %11s  "
    fm_screen_put(screen, FM_BOLD, COLUMNS "COMMAND", "SESSION", "STARTED", "LENGTH", "STATUS",
                  "END", "HOST PEAK", "GPU PEAK");
    fm_screen_newline(screen);
    FM_EACH (each, &job->sessions) {
        const fm_session *session = *each;
        bool ended = fm_known(session->exit_code) || fm_known(session->signal);
        fm_screen_put(screen, FM_PLAIN, COLUMNS, session->id,
                      fm_date_label(session->start_unix_ns).text,
                      fm_duration_label(fm_session_clock(session, session->duration)).text,
                      fm_status_name(session->status), ended ? fm_outcome_label(session).text : "-",
                      fm_highest_label(session, FM_SPACE_HOST).text,
                      fm_highest_label(session, FM_SPACE_GPU).text);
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
