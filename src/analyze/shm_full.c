/* `shm_full`: /dev/shm, through which workers pass their batches, ran out or nearly did. */
#include <signal.h>

#include "analyze/context.h"

/* How long before the job's end a full /dev/shm can be its cause. */
#define RECENT (60 * FM_SECOND)

#define ADVICE "Enlarge it (docker run --shm-size), or lower num_workers or prefetch_factor."

/* A log has such a space only if it has a DataLoader's complaint. */
static int from_log(fm_findings *findings, const fm_session *session, uint32_t space)
{
    fm_finding finding = fm_finding_blank("shm_full", "/dev/shm full", session, space);
    finding.severity = FM_CRITICAL;
    finding.advice = ADVICE;
    fm_buf message = {0};
    fm_buf_text(&message, "A DataLoader worker failed as one does when /dev/shm is full.");
    return fm_findings_add(findings, finding, &message);
}

int fm_find_shm_full(fm_findings *findings, const fm_session *session)
{
    uint32_t index = fm_space_of_kind(session, FM_SPACE_SHM);
    const fm_space *shm = index == FM_NONE ? NULL : &session->spaces.items[index];
    if (shm && session->timeline == FM_TIMELINE_NONE)
        return from_log(findings, session, index);
    if (!shm || shm->limit <= 0 || !shm->levels[FM_USED].series.points.count)
        return 0;
    const fm_gauge *used = &shm->levels[FM_USED];
    double full = FM_NEARLY_FULL * (double)shm->limit;
    fm_point whole;
    fm_series_resample(&whole, 1, &used->series, 0, session->duration);
    /* It is the whole machine's, so it concerns only a job that it changed under, or that failed.
     * Its series starts when it first grows. */
    bool grew = used->peak - whole.low >= shm->limit / 20 ||
                used->series.points.items[0].time > FM_MAX(2 * session->interval, FM_SECOND / 4);
    bool bus_error = session->signal == SIGBUS || session->exit_code == 128 + SIGBUS;
    bool failed = fm_session_failed(session) &&
                  (grew || bus_error || session->most_processes > 1) &&
                  (double)fm_space_fill(shm, FM_MAX(session->duration - RECENT, 0),
                                        session->duration) >= full;
    if ((double)used->peak < full || !(grew || failed))
        return 0;

    fm_finding finding = fm_finding_blank("shm_full", "/dev/shm full", session, index);
    finding.severity = failed ? FM_CRITICAL : FM_WARNING;
    finding.time = used->peak_time;
    finding.bytes = used->peak;
    finding.advice = ADVICE;
    fm_finding_cite(&finding, "limit_bytes", shm->limit);
    fm_finding_cite(&finding, "least_bytes", whole.low);
    fm_buf message = {0};
    fm_buf_printf(&message, "/dev/shm %s %s of %s.", grew ? "reached" : "already held",
                  fm_bytes_label(used->peak).text, fm_bytes_label(shm->limit).text);
    if (failed)
        fm_buf_text(&message, bus_error ? " That explains the bus error."
                                        : " That may be why the job failed.");
    return fm_findings_add(findings, finding, &message);
}
