/* `killed`: SIGKILL ended the job or one of its processes. */
#include <signal.h>

#include "analyze/findings.h"

/* How long before the job's end a death can be its cause. */
#define RECENT (60 * FM_SECOND)

static const fm_event *latest(const fm_session *session, fm_event_kind kind, bool needs_process)
{
    const fm_event *found = NULL;
    FM_EACH (event, &session->events)
        if (event->kind == kind && (!needs_process || event->process != FM_NONE))
            found = event;
    return found;
}

static bool recent(const fm_session *session, const fm_event *event)
{
    return event && session->duration - event->time <= RECENT;
}

static int add(fm_findings *findings, fm_finding finding, fm_buf *message, fm_moment moment)
{
    fm_lines lines = {0};
    message->failed |= fm_lines_at(&lines, finding.session, finding.space, moment) < 0;
    const fm_line *culprit = fm_lines_culprit(&lines);
    if (culprit) {
        finding.place = culprit->frame;
        finding.bytes = culprit->bytes;
        fm_buf_text(message, " ");
        fm_place_describe(message, &culprit->frame);
        fm_buf_printf(message, " held %s%s of host memory.",
                      fm_line_is_estimate(culprit) ? "about " : "",
                      fm_bytes_label(culprit->bytes).text);
    }
    FM_RELEASE(&lines);
    return fm_findings_add(findings, finding, message);
}

static int oom_killed(fm_findings *findings, fm_finding finding, const fm_event *kill, bool job)
{
    const fm_session *session = finding.session;
    const fm_space *host = &session->spaces.items[finding.space];
    fm_buf message = {0};
    if (job) {
        fm_buf_text(&message, "The kernel's OOM killer ended the job");
    } else {
        fm_buf_printf(&message, "The kernel's OOM killer struck as process %d of the job vanished",
                      session->processes.items[kill->process].pid);
        finding.severity = fm_session_succeeded(session) ? FM_WARNING : FM_CRITICAL;
    }
    if (fm_known(host->limit))
        fm_buf_printf(&message, "; %s %s",
                      host->flags & FM_SPACE_CGROUP_LIMIT ? "the cgroup's limit is"
                                                          : "the machine has",
                      fm_bytes_label(host->limit).text);
    fm_buf_text(&message, ".");
    finding.title = "OOM-killed";
    finding.time = kill->time;
    finding.rank = fm_event_rank(session, kill);
    finding.advice = "Hold less host memory, run fewer workers, or ask for a higher limit.";
    return add(findings, finding, &message, FM_AT_OOM);
}

int fm_find_killed(fm_findings *findings, const fm_session *session)
{
    uint32_t host = 0;
    while (host < session->spaces.count && session->spaces.items[host].kind != FM_SPACE_HOST)
        host++;
    if (host == session->spaces.count)
        return 0;
    fm_finding finding = fm_finding_blank("killed", "killed", session, host);
    finding.severity = FM_CRITICAL;
    finding.time = session->duration;

    bool signalled = session->signal == SIGKILL;
    const fm_event *kill = latest(session, FM_EVENT_OOM_KILL, !signalled);
    /* A counter that rose for another of the job's processes does not explain this one's death. */
    bool ours = kill && (kill->process == FM_NONE ||
                         session->processes.items[kill->process].pid == session->pid ||
                         session->duration - kill->time <= FM_SECOND);
    if (signalled && ours && recent(session, kill))
        return oom_killed(findings, finding, kill, true);
    if (kill && kill->process != FM_NONE)
        FM_TRY(oom_killed(findings, finding, kill, false));

    fm_buf message = {0};
    const fm_event *vanished = latest(session, FM_EVENT_VANISHED, true);
    if (signalled) {
        fm_buf_text(&message, "SIGKILL ended the job.");
    } else if (!kill && session->exit_code == 128 + SIGKILL && recent(session, vanished) &&
               session->processes.items[vanished->process].pid != session->pid) {
        fm_buf_printf(&message,
                      "Process %d vanished and the job exited with 137, which is how a shell "
                      "reports SIGKILL.",
                      session->processes.items[vanished->process].pid);
        finding.rank = fm_event_rank(session, vanished);
    } else {
        return 0;
    }
    fm_buf_text(&message, " No OOM kill was counted, so who sent it is unknown.");
    finding.advice = "Look for a time limit, a scheduler or a memory watchdog in their logs.";
    return add(findings, finding, &message, FM_AT_END);
}
