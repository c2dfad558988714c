#include "analyze/when.h"

#include "model/phases.h"

enum {
    VOTERS = 15
};

static uint32_t common_ancestor(const fm_session *session, uint32_t a, uint32_t b)
{
    while (a != b && a != FM_NONE && b != FM_NONE) {
        uint32_t *deeper = a > b ? &a : &b;
        *deeper = session->phases.items[*deeper].parent;
    }
    return a == b ? a : FM_NONE;
}

/* The innermost phase that two thirds of those seen lie in. */
static uint32_t majority(const fm_session *session, const uint32_t *seen, size_t count)
{
    uint32_t best = FM_NONE;
    for (size_t i = 0; i < count; i++) {
        for (uint32_t phase = seen[i]; phase != FM_NONE;
             phase = session->phases.items[phase].parent) {
            size_t votes = 0;
            for (size_t j = 0; j < count; j++)
                votes += common_ancestor(session, seen[j], phase) == phase;
            if (3 * votes >= 2 * count && (best == FM_NONE || phase > best))
                best = phase;
        }
    }
    return best;
}

/* The innermost phase that holds every stay, however short, which overlaps from..to. */
static uint32_t phase_throughout(const fm_finding *finding, int64_t from, int64_t to)
{
    const fm_session *session = finding->session;
    uint32_t around = FM_NONE, within = FM_NONE;
    bool any = false;
    FM_EACH (span, &session->spans) {
        if (span->start > to)
            break;
        if ((fm_known(span->end) && span->end < from) ||
            (fm_known(finding->rank) && span->process != FM_NONE &&
             session->processes.items[span->process].rank != finding->rank))
            continue;
        if (span->start <= from && (!fm_known(span->end) || span->end >= to)) {
            around = span->phase;
        } else {
            within = any ? common_ancestor(session, within, span->phase) : span->phase;
            any = true;
        }
    }
    return around != FM_NONE ? around : within;
}

/* A leak in a short evaluation must not be put in the training that takes most of the time. */
static size_t phases_of_rises(uint32_t *seen, const fm_finding *finding)
{
    const fm_series *series = finding->growth;
    const fm_point *points = series->points.items;
    size_t count = 0;
    int64_t top = 0, next = finding->from;
    for (size_t i = 0; i < series->points.count && count < VOTERS; i++) {
        int64_t time = points[i].time;
        if (points[i].high > top && time >= next && time <= finding->to) {
            int64_t lag = FM_MAX(fm_site_period(time), finding->session->interval);
            seen[count++] = phase_throughout(finding, time - lag, time + series->step);
            next = time + (finding->to - finding->from) / VOTERS;
        }
        top = FM_MAX(top, points[i].high);
    }
    return count;
}

uint32_t fm_finding_phase(const fm_finding *finding)
{
    const fm_session *session = finding->session;
    if (!fm_known(finding->from))
        return fm_known(finding->time) ? fm_phase_at(session, finding->rank, finding->time)
                                       : FM_NONE;
    uint32_t seen[VOTERS];
    size_t count = finding->growth ? phases_of_rises(seen, finding) : 0;
    int64_t step = (finding->to - finding->from) / (VOTERS + 1);
    for (; !finding->growth && count < VOTERS; count++)
        seen[count] =
            fm_phase_at(session, finding->rank, finding->from + (int64_t)(count + 1) * step);
    return majority(session, seen, count);
}
