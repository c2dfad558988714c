/* `killed`: SIGKILL ended the job or one of its processes. */
#include <signal.h>

#include "analyze/context.h"
#include "analyze/shortage.h"

/* How long before the job's end a death can be its cause. */
#define RECENT (60 * FM_SECOND)

static const char unknown_sender[] = " No OOM kill was counted, so who sent it is unknown.";
static const char find_sender[] =
    "Look for a time limit, a scheduler or a memory watchdog in their logs.";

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

/* `moment` is FM_MOMENTS if no moment's lines apply. */
static int add(fm_findings *findings, fm_finding finding, fm_buf *message, fm_moment moment)
{
    const fm_space *host = &finding.session->spaces.items[finding.space];
    if (moment != FM_MOMENTS)
        finding.bytes = fm_blame_largest(message, &finding, moment);
    fm_finding_cite(&finding, "oom_killed", moment == FM_AT_OOM);
    fm_finding_cite(&finding, "limit_bytes", host->limit);
    fm_finding_cite(&finding, "used_peak_bytes", host->levels[FM_USED].peak);
    return fm_findings_add(findings, finding, message);
}

static int oom_killed(fm_findings *findings, fm_finding finding, const fm_event *kill, bool job)
{
    const fm_session *session = finding.session;
    const fm_space *host = &session->spaces.items[finding.space];
    fm_buf message = {0};
    if (job) {
        fm_buf_printf(&message, "%s ended the job",
                      kill->text ? kill->text : "The kernel's OOM killer");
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
    /* The last reading before the kill may have been taken as the victim was dying. */
    int64_t before = FM_MAX(kill->time - FM_SECOND, 0);
    int64_t others = fm_others_at(host, before);
    int64_t kin = fm_kin_at(&findings->kin, session, finding.space, before);
    fm_finding_cite(&finding, "other_processes_bytes", others);
    if (host->limit > 0 && others > host->limit / 4)
        fm_others_describe(&message, others, kin);
    finding.advice = fm_advice_to_share(host, others, kin, host->limit);
    if (!finding.advice)
        finding.advice = fm_advice_to_shrink(findings, &finding, FM_AT_OOM);
    return add(findings, finding, &message, FM_AT_OOM);
}

static int worker_killed(fm_findings *findings, fm_finding finding)
{
    const fm_session *session = finding.session;
    const fm_event *death = NULL;
    FM_EACH (event, &session->events)
        if (event->flags & FM_EVENT_SIGKILL && event->process != FM_NONE)
            death = event;
    if (!death)
        return 0;
    const fm_process *worker = &session->processes.items[death->process];
    finding.time = fm_known(worker->end) ? worker->end : death->time;
    finding.rank = fm_event_rank(session, death);
    finding.advice = find_sender;
    if (fm_session_succeeded(session))
        finding.severity = FM_INFO;
    else if (!fm_session_failed(session) || !recent(session, death))
        finding.severity = FM_WARNING;

    fm_buf message = {0};
    fm_buf_printf(&message, "SIGKILL ended process %d of the job after %s.%s", worker->pid,
                  fm_duration_label(finding.time).text, unknown_sender);
    const fm_frame *place = fm_stacks_user_frame(&session->stacks, death->stack);
    if (place && fm_known(death->bytes)) {
        finding.bytes = death->bytes;
        fm_blame(&message, &finding, place, death->bytes, death->flags & FM_EVENT_ESTIMATED);
    }
    return add(findings, finding, &message, FM_MOMENTS);
}

int fm_find_killed(fm_findings *findings, const fm_session *session)
{
    uint32_t host = fm_space_of_kind(session, FM_SPACE_HOST);
    if (host == FM_NONE)
        return 0;
    fm_finding finding = fm_finding_blank("killed", "killed", session, host);
    finding.severity = FM_CRITICAL;
    finding.time = session->duration;

    bool signalled = session->signal == SIGKILL;
    const fm_event *kill = latest(session, FM_EVENT_OOM_KILL, !signalled);
    /* A counter that rose for another of the job's processes does not explain this one's death. */
    bool ours =
        kill && fm_kill_struck_job(session, kill) &&
        (kill->process == FM_NONE || session->processes.items[kill->process].pid == session->pid ||
         session->duration - kill->time <= FM_SECOND);
    if (signalled && ours && recent(session, kill))
        return oom_killed(findings, finding, kill, true);
    if (kill && kill->process != FM_NONE)
        FM_TRY(oom_killed(findings, finding, kill, false));

    fm_buf message = {0};
    const fm_event *vanished = latest(session, FM_EVENT_VANISHED, true);
    if (signalled && session->timeline == FM_TIMELINE_NONE) {
        fm_buf_text(&message, "SIGKILL ended the job or one of its workers. The log does not say "
                              "who sent it; most often it is the kernel, for want of host memory.");
        finding.advice = "Confirm with dmesg or the scheduler's accounting, such as seff JOB.";
        return add(findings, finding, &message, FM_AT_END);
    }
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
        return kill ? 0 : worker_killed(findings, finding);
    }
    fm_buf_text(&message, unknown_sender);
    finding.advice = find_sender;
    return add(findings, finding, &message, FM_AT_END);
}
