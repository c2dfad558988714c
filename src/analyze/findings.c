#include "analyze/findings.h"

#include <string.h>

#include "analyze/across.h"
#include "analyze/repeats.h"
#include "analyze/when.h"
#include "base/text.h"
#include "model/phases.h"

/* An analysis may consult the findings of those before it. */
static int (*const analyses[])(fm_findings *, const fm_session *) = {
    fm_find_leak,   fm_find_copy_on_write, fm_find_oom,
    fm_find_killed, fm_find_shm_full,      fm_find_fragmentation,
    fm_find_spike,  fm_find_near_limit,    fm_find_hidden_memory,
};

static uint64_t subject_of(const char *kind, const fm_session *session, uint32_t space)
{
    uint64_t parts[] = {(uintptr_t)session, space};
    return fm_map_hash(kind, strlen(kind), fm_map_hash(parts, sizeof parts, 0));
}

static int add_to_index(fm_findings *findings, size_t index)
{
    const fm_finding *finding = &findings->list.items[index];
    const fm_finding *earlier =
        fm_findings_about(findings, finding->kind, finding->session, finding->space);
    if (earlier && earlier->severity >= finding->severity)
        return 0;
    return fm_map_put(&findings->gravest,
                      subject_of(finding->kind, finding->session, finding->space), (uint32_t)index);
}

static int put_gravest_first(fm_findings *findings)
{
    FM_VEC(fm_finding) sorted = {0};
    FM_TRY(FM_RESERVE(&sorted, findings->list.count + 1));
    for (int severity = FM_CRITICAL; severity >= FM_INFO; severity--)
        FM_EACH (finding, &findings->list)
            if (finding->severity == (fm_severity)severity)
                sorted.items[sorted.count++] = *finding;
    for (size_t i = 0; i < sorted.count; i++)
        findings->list.items[i] = sorted.items[i];
    FM_RELEASE(&sorted);
    fm_map_free(&findings->gravest);
    for (size_t i = 0; i < findings->list.count; i++)
        FM_TRY(add_to_index(findings, i));
    return 0;
}

int fm_analyze(fm_findings *out, const fm_job *job)
{
    FM_TRY(fm_kin_index(&out->kin, job));
    for (size_t i = 0; i < FM_COUNT(analyses); i++) {
        FM_EACH (session, &job->sessions) {
            out->too_short = false;
            FM_TRY(analyses[i](out, *session));
            out->unjudged |= out->too_short;
            if (out->too_short)
                FM_TRY(fm_session_note(*session, false, "Too short to judge whether it leaks."));
        }
    }
    FM_TRY(fm_analyze_across(out, job));
    FM_TRY(put_gravest_first(out));
    return fm_mark_repeats(out);
}

void fm_findings_free(fm_findings *findings)
{
    FM_RELEASE(&findings->list);
    fm_map_free(&findings->gravest);
    fm_kin_free(&findings->kin);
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
                        .from = FM_UNKNOWN,
                        .to = FM_UNKNOWN,
                        .place = {.line = FM_UNKNOWN},
                        .bytes = FM_UNKNOWN};
}

void fm_finding_cite(fm_finding *finding, const char *key, int64_t value)
{
    size_t i = 0;
    while (i < FM_EVIDENCE_MAX && finding->evidence[i].key)
        i++;
    if (i < FM_EVIDENCE_MAX && fm_known(value))
        finding->evidence[i] = (fm_evidence){key, value};
}

static int name_phase(fm_findings *findings, fm_finding *finding)
{
    uint32_t phase = finding->phase ? FM_NONE : fm_finding_phase(finding);
    if (phase == FM_NONE)
        return 0;
    fm_buf path = {0};
    fm_phase_path(&path, finding->session, phase);
    int rc = fm_buf_status(&path);
    rc = rc < 0 ? rc : fm_pool_keep(&finding->phase, &findings->pool, fm_buf_string(&path));
    fm_buf_free(&path);
    return rc;
}

const fm_finding *fm_findings_about(const fm_findings *findings, const char *kind,
                                    const fm_session *session, uint32_t space)
{
    uint32_t index = fm_map_get(&findings->gravest, subject_of(kind, session, space));
    return index == FM_NONE ? NULL : &findings->list.items[index];
}

int fm_findings_add(fm_findings *findings, fm_finding finding, fm_buf *message)
{
    int rc = fm_buf_status(message);
    if (rc == 0)
        rc = fm_pool_keep(&finding.message, &findings->pool, fm_buf_string(message));
    fm_buf_free(message);
    FM_TRY(rc);
    FM_TRY(fm_pool_keep(&finding.advice, &findings->pool, finding.advice));
    FM_TRY(name_phase(findings, &finding));
    FM_TRY(FM_PUSH(&findings->list, finding));
    return add_to_index(findings, findings->list.count - 1);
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
