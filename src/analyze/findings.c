#include "analyze/findings.h"

#include "base/text.h"

static int (*const analyses[])(fm_findings *, const fm_session *) = {
    fm_find_oom,
    fm_find_killed,
};

int fm_analyze(fm_findings *out, const fm_job *job)
{
    for (size_t i = 0; i < FM_COUNT(analyses); i++)
        FM_EACH (session, &job->sessions)
            FM_TRY(analyses[i](out, *session));
    return 0;
}

void fm_findings_free(fm_findings *findings)
{
    FM_RELEASE(&findings->list);
    fm_pool_free(&findings->pool);
}

const char *fm_severity_name(fm_severity severity)
{
    static const char *const names[] = {"info", "warning", "critical"};
    return names[severity];
}

fm_finding fm_finding_blank(const char *kind, const char *title, const fm_session *session,
                            uint32_t space)
{
    return (fm_finding){.kind = kind,
                        .title = title,
                        .session = session,
                        .space = space,
                        .rank = FM_UNKNOWN,
                        .time = FM_UNKNOWN,
                        .place = {.line = FM_UNKNOWN},
                        .bytes = FM_UNKNOWN};
}

int fm_findings_add(fm_findings *findings, fm_finding finding, fm_buf *message)
{
    int rc = fm_buf_status(message);
    if (rc == 0)
        rc = fm_pool_keep(&finding.message, &findings->pool, fm_buf_string(message));
    fm_buf_free(message);
    FM_TRY(rc);
    FM_TRY(fm_pool_keep(&finding.advice, &findings->pool, finding.advice));
    FM_TRY(FM_PUSH(&findings->list, finding));
    fm_finding *all = findings->list.items;
    size_t i = findings->list.count - 1;
    for (; i > 0 && all[i - 1].severity < finding.severity; i--)
        all[i] = all[i - 1];
    all[i] = finding;
    return 0;
}

void fm_place_describe(fm_buf *out, const fm_frame *place)
{
    fm_buf_text(out, fm_text_basename(place->file));
    if (fm_known(place->line))
        fm_buf_printf(out, ":%d", place->line);
}

bool fm_session_succeeded(const fm_session *session)
{
    return session->exit_code == 0;
}

bool fm_session_failed(const fm_session *session)
{
    return session->exit_code > 0 || fm_known(session->signal);
}

int fm_event_rank(const fm_session *session, const fm_event *event)
{
    return event->process == FM_NONE ? FM_UNKNOWN : session->processes.items[event->process].rank;
}
