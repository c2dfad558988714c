#include "analyzer/outline.h"

#include <math.h>
#include <string.h>

static fm_outline outline_of(const fm_session *session, const fm_space *space)
{
    fm_outline outline = {.session = session, .used = &space->levels[fm_space_main_level(space)]};
    outline.held =
        space->levels[FM_ALLOCATED].peak > 0 ? &space->levels[FM_ALLOCATED] : outline.used;
    const fm_point *points = outline.held->series.points.items;
    size_t count = outline.held->series.points.count;
    double area = 0, span = 0;
    for (size_t i = 0; i < count; i++) {
        if (!fm_known(points[i].last))
            continue;
        double held =
            (double)((i + 1 < count ? points[i + 1].time : session->duration) - points[i].time);
        area += held * (double)points[i].last;
        span += held;
        if (i && fm_known(points[i - 1].last)) {
            outline.rises += points[i].last > points[i - 1].last;
            outline.falls += points[i].last < points[i - 1].last;
        }
    }
    outline.mean = span > 0 ? (int64_t)(area / span) : FM_UNKNOWN;
    return outline;
}

static int fullest_first(const void *left, const void *right)
{
    const fm_outline *a = left, *b = right;
    if (a->held->peak != b->held->peak)
        return a->held->peak > b->held->peak ? -1 : 1;
    return (a->session->first_rank > b->session->first_rank) -
           (a->session->first_rank < b->session->first_rank);
}

int fm_outlines_of(fm_outlines *out, const fm_job *job)
{
    FM_EACH (session, &job->sessions)
        FM_EACH (space, &(*session)->spaces)
            FM_TRY(FM_PUSH(out, outline_of(*session, space)));
    FM_SORT(out, fullest_first);
    return 0;
}

int fm_finding_penalty(const fm_finding *finding)
{
    static const char *const kinds[] = {"leak", "oom", "near_limit"};
    for (size_t i = 0; i < FM_COUNT(kinds); i++)
        if (strcmp(finding->kind, kinds[i]) == 0)
            return finding->severity == FM_CRITICAL ? 20 : finding->severity == FM_WARNING ? 10 : 0;
    return 0;
}

static double ratio(int64_t part, int64_t whole)
{
    if (!fm_known(part) || !fm_known(whole))
        return NAN;
    return whole ? (double)part / (double)whole : 0;
}

fm_risks fm_risks_of(const fm_risk_figures *it)
{
    fm_risks risks = {.gap = FM_UNKNOWN, .utilization = ratio(it->peak, it->total)};
    if (fm_known(it->reserved) && fm_known(it->allocated))
        risks.gap = FM_MAX(it->reserved - it->allocated, 0);
    /* A pool with nothing free has nothing stranded. */
    risks.fragmentation = ratio(!fm_known(it->stranded) && !risks.gap ? 0 : it->stranded, it->pool);
    risks.out_of_memory = it->ooms > 0;
    risks.nearly_full = risks.utilization >= FM_RISK_FULL;
    risks.fragmented = risks.fragmentation >= FM_RISK_FRAGMENTED || it->fragmented;
    return risks;
}
