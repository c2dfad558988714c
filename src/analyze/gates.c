#include "analyze/gates.h"

#include <string.h>

#include "analyze/context.h"
#include "analyze/shortage.h"
#include "base/text.h"
#include "model/readings.h"

/* Resident memory differs by about this much between two runs of the same job. */
#define NOISE (8 * FM_MIB)

static const char *const level_names[] = {"allocated", "reserved", "used", "used by all jobs"};

/* Frees the message. */
static int add(fm_gates *gates, const char *name, bool passed, fm_buf *message)
{
    fm_gate gate = {name, passed, NULL};
    int rc = fm_buf_status(message);
    rc = rc < 0 ? rc : fm_pool_keep(&gate.message, &gates->pool, fm_buf_string(message));
    fm_buf_free(message);
    return rc < 0 ? rc : FM_PUSH(&gates->list, gate);
}

/* Another tool's session is also interrupted when its job exits without stopping it. */
static bool stops_early(const fm_session *session)
{
    return (session->status == FM_INTERRUPTED && !session->origin) ||
           fm_session_noted(session, FM_NOTE_GAVE_UP);
}

/* Why the readings may fall short of a whole run's, or NULL. */
static const char *shortfall(const fm_job *job)
{
    FM_EACH (session, &job->sessions)
        if (fm_session_failed(*session))
            return "failed";
    FM_EACH (session, &job->sessions) {
        if ((*session)->status == FM_RUNNING)
            return "has not run to its end";
        if ((*session)->status == FM_INTERRUPTED || stops_early(*session))
            return "was not recorded to its end";
    }
    return NULL;
}

/* Whether a gate on `asked` is about this space. NULL asks about all, and "gpu" about every GPU. */
static bool concerns(const char *asked, const fm_space *space)
{
    return !asked || strcmp(asked, space->name) == 0 ||
           (space->kind == FM_SPACE_GPU && strcmp(asked, "gpu") == 0);
}

/* The name of a space that was asked about and whose readings have a gap, or NULL. */
static const char *find_gap(const fm_job *job, const char *asked)
{
    FM_EACH (session, &job->sessions) {
        FM_EACH (space, &(*session)->spaces)
            if (concerns(asked, space) && fm_space_has_gap(*session, space))
                return space->name;
        if (asked && fm_text_starts(asked, "gpu") && fm_session_driver_hung(*session))
            return asked;
    }
    return NULL;
}

static void qualify(fm_buf *out, const fm_job *job, const char *name, const char *space)
{
    const char *reason = shortfall(job);
    if (!reason && find_gap(job, space))
        reason = "has a gap in its GPU readings";
    if (reason)
        fm_buf_printf(out, " The %s %s, so %s.", name, reason,
                      space ? "it may need more" : "a whole run may show more");
}

/* Adds a gate that the readings meet. It fails if they do not cover what was asked about: the peak
 * of `space`, or with NULL the whole job. */
static int add_met(fm_gates *gates, const char *name, const fm_job *job, const char *space,
                   fm_buf *message)
{
    if (job->superseded) {
        fm_buf_printf(message, " %s", job->superseded);
        return add(gates, name, false, message);
    }
    FM_EACH (session, &job->sessions) {
        if (stops_early(*session)) {
            fm_buf_printf(message,
                          " %s recording stops after %s, so the rest of the job is unknown.",
                          job->sessions.count > 1 ? "One session's" : "The",
                          fm_duration_label((*session)->duration).text);
            return add(gates, name, false, message);
        }
    }
    const char *unread = find_gap(job, space);
    if (unread) {
        fm_buf_printf(message, " The readings of %s have a gap, so part of the job is unknown.",
                      unread);
        return add(gates, name, false, message);
    }
    qualify(message, job, "job", space);
    return add(gates, name, true, message);
}

int fm_gate_max_peak(fm_gates *gates, const fm_job *job, const char *space, int64_t bytes)
{
    const fm_session *fullest = NULL;
    uint32_t index = 0;
    int64_t peak = FM_UNKNOWN;
    FM_EACH (session, &job->sessions) {
        for (uint32_t i = 0; i < (*session)->spaces.count; i++) {
            const fm_space *each = &(*session)->spaces.items[i];
            int64_t own = fm_space_peak(each);
            if (own > peak && concerns(space, each)) {
                fullest = *session;
                index = i;
                peak = own;
            }
        }
    }
    fm_buf message = {0};
    if (!fullest) {
        fm_buf_printf(&message, "No peak was recorded for %s.", space);
        return add(gates, "max_peak", false, &message);
    }
    const fm_space *found = &fullest->spaces.items[index];
    fm_level level = fm_space_peak_level(found);
    fm_buf_printf(&message, "%s peaked at %s%s %s, ", found->name,
                  level == FM_USED && fm_peak_is_bound(fullest, found) ? "no less than " : "",
                  fm_bytes_label(peak).text, level_names[level]);
    if (peak > bytes)
        fm_buf_printf(&message, "%s over", fm_bytes_label(peak - bytes).text);
    fm_buf_printf(&message, "%s %s.", peak > bytes ? "" : "within", fm_bytes_label(bytes).text);
    fm_finding over = fm_finding_blank("max_peak", "", fullest, index);
    if (peak <= bytes)
        return add_met(gates, "max_peak", job, space, &message);
    fm_blame_largest(&message, &over, FM_AT_PEAK);
    return add(gates, "max_peak", false, &message);
}

static int forbid(fm_gates *gates, const char *name, const fm_job *job, const fm_findings *findings,
                  const char *kind, const char *all_clear)
{
    size_t before = gates->list.count;
    fm_buf message = {0};
    FM_EACH (finding, &findings->list) {
        if (kind ? strcmp(finding->kind, kind) != 0 || finding->severity == FM_INFO
                 : finding->severity != FM_CRITICAL)
            continue;
        if (findings->ranked && fm_known(finding->rank))
            fm_buf_printf(&message, "Rank %d: ", finding->rank);
        fm_buf_text(&message, finding->message);
        FM_TRY(add(gates, name, false, &message));
    }
    if (gates->list.count > before)
        return 0;
    fm_buf_text(&message, all_clear);
    return add_met(gates, name, job, NULL, &message);
}

int fm_gate_no_leak(fm_gates *gates, const fm_job *job, const fm_findings *findings)
{
    bool timed = false;
    FM_EACH (session, &job->sessions)
        FM_EACH (space, &(*session)->spaces)
            timed |= (*session)->timeline == FM_TIMELINE_CLOCK &&
                     fm_known(space->levels[fm_space_main_level(space)].peak);
    if (timed)
        return forbid(gates, "no_leak", job, findings, "leak",
                      findings->unjudged ? "No leak was found, but the run was too short to judge."
                                         : "No leak was found.");
    fm_buf message = {0};
    fm_buf_text(&message, "Leaks cannot be judged: there are no timed readings.");
    return add(gates, "no_leak", false, &message);
}

int fm_gate_no_critical(fm_gates *gates, const fm_job *job, const fm_findings *findings)
{
    return forbid(gates, "no_critical", job, findings, NULL, "Nothing critical was found.");
}

static bool misses_peak(const fm_space_change *change, int side)
{
    const fm_session *session = change->sessions[side];
    return session &&
           fm_space_peak_level(&session->spaces.items[change->spaces[side]]) == FM_RESERVED;
}

static int compare_space(fm_gates *gates, const fm_diff *diff, const fm_space_change *change,
                         double tolerance)
{
    /* The level that is furthest over its allowance, of those that both sides have. */
    int worst = -1;
    double excess = 0;
    for (int level = FM_ALLOCATED; level <= FM_USED; level += FM_USED - FM_ALLOCATED) {
        int64_t before = fm_change_peak(change, FM_BEFORE, level);
        int64_t after = fm_change_peak(change, FM_AFTER, level);
        if (level == FM_USED && worst >= 0 &&
            (misses_peak(change, FM_BEFORE) || misses_peak(change, FM_AFTER)))
            break;
        double over = (double)(after - before) - FM_MAX((double)before * tolerance, (double)NOISE);
        if (fm_known(before) && fm_known(after) && (worst < 0 || over > FM_MAX(excess, 0))) {
            worst = level;
            excess = over;
        }
    }
    fm_buf message = {0};
    if (worst < 0) {
        fm_buf_printf(&message, "%s cannot be compared: %s has no such peak.", change->name,
                      change->sessions[FM_AFTER] ? "the baseline" : "this job");
        return add(gates, "baseline", false, &message);
    }
    fm_buf_printf(&message, "%s peaked at %s%s %s, against the baseline's %s.", change->name,
                  fm_change_is_bound(change, FM_AFTER, worst) ? "no less than " : "",
                  fm_bytes_label(fm_change_peak(change, FM_AFTER, worst)).text, level_names[worst],
                  fm_bytes_label(fm_change_peak(change, FM_BEFORE, worst)).text);
    FM_EACH (line, &change->lines) {
        if (excess <= 0 || fm_line_growth(line) <= 0 || line->sides[FM_AFTER].inferred)
            continue;
        fm_buf_text(&message, " ");
        fm_place_describe(&message, &line->sides[FM_AFTER].frame);
        fm_buf_printf(&message, " holds %s%s more.", fm_change_is_estimate(line) ? "about " : "",
                      fm_bytes_label(fm_line_growth(line)).text);
        break;
    }
    if (diff->jobs[FM_BEFORE]->superseded)
        fm_buf_printf(&message, " The baseline may not be the newest. %s",
                      diff->jobs[FM_BEFORE]->superseded);
    if (excess <= 0)
        return add_met(gates, "baseline", diff->jobs[FM_AFTER], change->name, &message);
    qualify(&message, diff->jobs[FM_BEFORE], "baseline",
            change->sessions[FM_BEFORE]->spaces.items[change->spaces[FM_BEFORE]].name);
    return add(gates, "baseline", false, &message);
}

int fm_gate_baseline(fm_gates *gates, const fm_diff *diff, double tolerance)
{
    FM_EACH (change, &diff->spaces)
        FM_TRY(compare_space(gates, diff, change, tolerance));
    return 0;
}

bool fm_gates_passed(const fm_gates *gates)
{
    FM_EACH (gate, &gates->list)
        if (!gate->passed)
            return false;
    return true;
}

void fm_gates_free(fm_gates *gates)
{
    FM_RELEASE(&gates->list);
    fm_pool_free(&gates->pool);
}
