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

static int64_t held_by_a_loader(const fm_site *site, const void *session)
{
    const fm_stacks *stacks = &((const fm_session *)session)->stacks;
    if (site->flags & (FM_SITE_IMPORT | FM_SITE_MAPPED))
        return 0;
    bool loader =
        fm_stacks_pass_through(stacks, site->stack, "torch/utils/data/_utils/fetch.py", NULL) &&
        fm_stacks_pass_through(stacks, site->stack, "torch/utils/data/_utils/worker.py", NULL);
    return loader ? site->high : 0;
}

/* A batch that does not fit is refused whole, so the level never shows it. Its samples do. */
static int judge_batches(fm_findings *findings, fm_finding finding, const fm_space *shm,
                         int64_t passed)
{
    const fm_session *session = finding.session;
    fm_lines lines = {0};
    int rc = fm_lines_by(&lines, session, fm_space_of_kind(session, FM_SPACE_HOST),
                         held_by_a_loader, session);
    const fm_line *culprit = fm_lines_culprit(&lines);
    int64_t room = shm->limit - finding.bytes;
    /* Where far smaller batches got through, what the workers hold is a cache. */
    if (rc == 0 && culprit && culprit->bytes > room &&
        (passed < FM_MIB || passed >= culprit->bytes / FM_MAX(session->most_processes, 1))) {
        finding.place = culprit->frame;
        finding.advice =
            "Enlarge it (docker run --shm-size), or use smaller batches or num_workers=0.";
        fm_finding_cite(&finding, "sample_bytes", culprit->bytes);
        fm_buf message = {0};
        fm_buf_printf(&message,
                      "/dev/shm had %s free of %s, and the DataLoader's workers had %s from ",
                      fm_bytes_label(room).text, fm_bytes_label(shm->limit).text,
                      fm_bytes_label(culprit->bytes).text);
        fm_place_describe(&message, &finding.place);
        fm_buf_text(&message, " to pass through it. That may be why the job failed.");
        rc = fm_findings_add(findings, finding, &message);
    }
    FM_RELEASE(&lines);
    return rc;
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
    fm_finding finding = fm_finding_blank("shm_full", "/dev/shm full", session, index);
    finding.severity = failed ? FM_CRITICAL : FM_WARNING;
    finding.time = used->peak_time;
    finding.bytes = used->peak;
    finding.advice = ADVICE;
    fm_finding_cite(&finding, "limit_bytes", shm->limit);
    fm_finding_cite(&finding, "least_bytes", whole.low);
    if ((double)used->peak < full)
        return fm_session_failed(session)
                   ? judge_batches(findings, finding, shm, used->peak - whole.low)
                   : 0;
    if (!grew && !failed)
        return 0;
    fm_buf message = {0};
    fm_buf_printf(&message, "/dev/shm %s %s of %s.", grew ? "reached" : "already held",
                  fm_bytes_label(used->peak).text, fm_bytes_label(shm->limit).text);
    if (failed)
        fm_buf_text(&message, bus_error ? " That explains the bus error."
                                        : " That may be why the job failed.");
    return fm_findings_add(findings, finding, &message);
}
