/* `spike`: the peak was a brief rise, far above what the job holds around it. */
#include "analyze/context.h"
#include "analyze/stats.h"
#include "analyze/trend.h"

#define LEAST_SPIKE (64 * FM_MIB)
/* Touching fresh pages is slow, so in a short job a spike may take most of the time. */
#define BRIEF (15 * FM_SECOND)

enum {
    PARTS = 32,
    FINE_PARTS = 256
};

typedef struct spike {
    int64_t from, to;
    int64_t base, size; /* over the higher of the levels before and after it */
    int64_t rise;       /* over the level before it */
    bool seen;          /* a reading fell inside it */
} spike;

/* The height that the job reaches all the time: each step has its own peak, and that is no spike.
 */
static int64_t routine_high(const fm_series *series, fm_work work, const spike *apart,
                            size_t part_count)
{
    fm_point parts[FINE_PARTS];
    double highs[FINE_PARTS];
    size_t count = 0;
    fm_series_resample(parts, part_count, series, work.from, work.to);
    for (size_t i = 0; i < part_count; i++)
        if (fm_known(parts[i].high) &&
            (parts[i].time > apart->to || (i + 1 < part_count && parts[i + 1].time < apart->from)))
            highs[count++] = (double)parts[i].high;
    return count ? (int64_t)fm_stats_quantile(highs, count, 0.75) : FM_UNKNOWN;
}

/* The stretch around the peak that lies above `level`. False if it has no start or no end. */
static bool delimit(spike *out, const fm_gauge *gauge, int64_t level)
{
    const fm_point *points = gauge->series.points.items;
    size_t count = gauge->series.points.count, top = 0;
    for (size_t i = 1; i < count; i++)
        top = points[i].high > points[top].high ? i : top;
    size_t first = top, last = top;
    while (first > 0 && points[first - 1].last > level)
        first--;
    while (last < count && points[last].last > level)
        last++;
    if (first == 0 || last == count || points[top].high <= level)
        return false;
    *out = (spike){.from = points[first].time, .to = points[last].time, .seen = last > first};
    return true;
}

/* One that comes every epoch is in many of the coarse parts, but is far above the steps between. */
static bool stands_out(const spike *found, const fm_gauge *gauge, fm_work work)
{
    int64_t routine = routine_high(&gauge->series, work, found, PARTS);
    if (gauge->peak - FM_MAX(routine, found->base) >= FM_MAX(LEAST_SPIKE, routine / 4))
        return true;
    int64_t grain = FM_MAX(gauge->series.step, 50 * FM_MILLISECOND);
    size_t parts = (size_t)FM_MIN(FM_MAX((work.to - work.from) / grain, PARTS), FINE_PARTS);
    routine = FM_MAX(routine_high(&gauge->series, work, found, parts), found->base);
    return gauge->peak - routine >= FM_MAX(LEAST_SPIKE, routine);
}

static bool find(spike *out, const fm_gauge *gauge, fm_work work)
{
    int64_t usual = fm_trend_usual(&gauge->series, work.from, work.to, 0.25);
    if (!fm_known(usual) || !delimit(out, gauge, usual + (gauge->peak - usual) / 2))
        return false;
    int64_t length = out->to - out->from, span = work.to - work.from;
    int64_t reach = FM_MAX(2 * length, span / 16);
    int64_t before =
        fm_trend_usual(&gauge->series, FM_MAX(out->from - reach, 0), out->from - 1, 0.25);
    int64_t after = fm_trend_usual(&gauge->series, out->to, out->to + reach, 0.25);
    out->base = FM_MAX(before, after);
    out->size = gauge->peak - out->base;
    out->rise = gauge->peak - before;
    /* What is let go as the program ends was its working memory. */
    return fm_known(before) && fm_known(after) &&
           length <= FM_MAX(span / 4, FM_MIN(span / 4 * 3, BRIEF)) &&
           (out->to < work.to || !out->seen) && work.to - out->to >= length / 8 &&
           stands_out(out, gauge, work);
}

/* What a site held at the peak and not once the spike was over. */
static int64_t passing(const fm_site *site, const void *time)
{
    if (site->flags & (FM_SITE_MAPPED | FM_SITE_IMPORT))
        return 0;
    fm_point around;
    const int64_t *range = time; /* from well before it to well after; then its start */
    /* What was there already and went with the spike, as pieces do once joined, did not make it. */
    if (fm_series_at(&site->series, range[2] - site->series.step - 1) >=
        site->at[FM_AT_PEAK] / 8 * 7)
        return 0;
    fm_series_resample(&around, 1, &site->series, range[0], range[1]);
    bool is_new = !fm_known(fm_series_at(&site->series, range[0]));
    return site->at[FM_AT_PEAK] - (is_new ? 0 : FM_MAX(around.low, 0));
}

/* The rank that took nearly all of a line's bytes, or FM_UNKNOWN. */
static int rank_of(const fm_session *session, const fm_line *line, const int64_t *range)
{
    const fm_site *largest = &session->sites.items[line->site];
    uint64_t key = fm_site_line_key(session, largest);
    int64_t others = 0;
    FM_EACH (site, &session->sites)
        if (site->space == largest->space && site->rank != largest->rank &&
            site->at[FM_AT_PEAK] > 0 && fm_site_line_key(session, site) == key)
            others = fm_add_known(others, FM_MAX(passing(site, range), 0));
    return others <= line->bytes / 8 ? largest->rank : FM_UNKNOWN;
}

static int blame(fm_finding *finding, const spike *found)
{
    const fm_session *session = finding->session;
    int64_t margin = FM_MAX(found->to - found->from, FM_SECOND);
    int64_t range[] = {FM_MAX(found->from - margin, 0), found->to + margin, found->from};
    fm_lines lines = {0};
    int rc = fm_lines_by(&lines, session, finding->space, passing, range);
    const fm_line *culprit = fm_lines_culprit(&lines);
    if (culprit && culprit->bytes >= found->size / 4) {
        finding->place = culprit->frame;
        finding->rank = rank_of(session, culprit, range);
        /* Far more than the rise includes what the line held before it. */
        if (culprit->bytes <= found->rise + found->rise / 8)
            finding->bytes = culprit->bytes;
    }
    FM_RELEASE(&lines);
    return rc;
}

/* The block that the probe timed, if it is the spike's; else NULL. */
static const fm_event *block_of(const fm_finding *finding, const spike *found)
{
    const fm_session *session = finding->session;
    const fm_event *timed = fm_event_latest(session, FM_EVENT_SPIKE, finding->space);
    int64_t slack = FM_MAX(4 * session->interval, FM_SECOND);
    int64_t step = session->spaces.items[finding->space].levels[FM_ALLOCATED].series.step;
    /* A block that outlived the spike does not time it. */
    bool fits =
        timed && timed->time + timed->duration <= found->to + step + 4 * session->interval &&
        timed->time + timed->duration >= found->from - slack &&
        timed->bytes >= finding->bytes / 4 &&
        fm_place_same(fm_stacks_user_frame(&session->stacks, timed->stack), &finding->place);
    return fits ? timed : NULL;
}

static void describe_duration(fm_buf *out, fm_finding *finding, const spike *found,
                              const fm_event *timed)
{
    if (timed) {
        finding->from = timed->time;
        finding->to = timed->time + timed->duration;
        fm_buf_printf(out, " for %s",
                      timed->duration < FM_MILLISECOND ? "under 1 ms"
                                                       : fm_duration_label(timed->duration).text);
    } else if (found->seen) {
        fm_buf_printf(out, " for about %s", fm_duration_label(found->to - found->from).text);
    } else {
        fm_buf_text(out, " between two readings");
        return;
    }
    fm_finding_cite(finding, "duration_seconds", finding->to - finding->from);
}

/* Whether it is only a leak and its release, there or in another run of the same program. */
static bool is_the_leak(const fm_finding *leak, const fm_finding *finding, const spike *found)
{
    if (!leak || leak->bytes <= found->size / 2)
        return false;
    bool same = fm_place_same(&leak->place, &finding->place);
    if (same && found->to - found->from >= (leak->to - leak->from) / 4)
        return true;
    return (same || !finding->place.file) && leak->from < found->from && leak->to > found->from &&
           leak->to <= found->to + finding->session->interval;
}

static int report(fm_findings *findings, const fm_session *session, uint32_t index,
                  const spike *found)
{
    const fm_space *space = &session->spaces.items[index];
    fm_level level = fm_space_own_level(space);
    bool tight = fm_space_is_tight(space, found->from, found->to);
    fm_finding finding = fm_finding_blank("spike", "spike", session, index);
    finding.severity = tight ? FM_WARNING : FM_INFO;
    finding.time = space->levels[level].peak_time;
    finding.from = found->from;
    finding.to = found->to;
    finding.bytes = found->size;
    if (level == FM_ALLOCATED)
        FM_TRY(blame(&finding, found));
    /* The levels around it hide part of a block that took the place of something else. */
    const fm_event *timed = block_of(&finding, found);
    finding.bytes = FM_MAX(finding.bytes, timed ? timed->bytes : 0);
    if (is_the_leak(fm_findings_about(findings, "leak", session, index), &finding, found))
        return 0;
    /* Other lines may have risen with it. */
    int64_t beneath = FM_MAX(space->levels[level].peak - finding.bytes, 0);
    fm_finding_cite(&finding, "base_bytes", beneath);
    fm_finding_cite(&finding, "peak_bytes", space->levels[level].peak);

    fm_buf message = {0};
    if (finding.place.file) {
        fm_place_describe(&message, &finding.place);
        fm_buf_printf(&message, " took %s", fm_bytes_label(finding.bytes).text);
        if (space->kind != FM_SPACE_HOST)
            fm_buf_printf(&message, " on %s", space->name);
    } else {
        fm_buf_printf(&message, "Memory on %s rose by %s", fm_space_title(space),
                      fm_bytes_label(finding.bytes).text);
    }
    describe_duration(&message, &finding, found, timed);
    fm_buf_printf(&message, ", on top of %s.", fm_bytes_label(beneath).text);
    if (tight)
        fm_buf_printf(&message, " That came close to the limit of %s.",
                      fm_bytes_label(space->limit).text);
    finding.advice = "It sets the peak: do that step in pieces, or in place.";
    return fm_findings_add(findings, finding, &message);
}

/* Pages that were never touched cost nothing. */
static bool was_touched(const fm_space *space, const spike *found)
{
    const fm_gauge *used = &space->levels[FM_USED];
    int64_t reach = FM_MAX(found->to - found->from, FM_SECOND);
    int64_t base =
        fm_trend_usual(&used->series, FM_MAX(found->from - reach, 0), found->to + reach, 0.25);
    return space->kind != FM_SPACE_HOST || !fm_known(base) || used->peak - base >= found->size / 2;
}

/* What is held for much of the job is its working memory. The time it took to fill is left out. */
static bool was_brief(const fm_space *space, const spike *found, fm_work work)
{
    const fm_gauge *used = &space->levels[FM_USED];
    int64_t full = found->from;
    FM_EACH (point, &used->series.points) {
        if (point->time <= found->from)
            continue;
        if (space->kind != FM_SPACE_HOST || point->time >= found->to ||
            point->high >= used->peak - found->size / 8)
            break;
        full = point->time;
    }
    int64_t held = found->to - full;
    return 2 * held <= work.to - work.from - (full - found->from);
}

/* Processes that start and end, as ranks do at a restart, take their modules with them. */
static bool was_imports(const fm_session *session, uint32_t space, const spike *found)
{
    int64_t passed = 0;
    FM_EACH (site, &session->sites) {
        if (site->space != space || !(site->flags & FM_SITE_IMPORT) ||
            (site->flags & FM_SITE_MAPPED))
            continue;
        fm_point after;
        fm_series_resample(&after, 1, &site->series, found->to, found->to + FM_SECOND);
        passed = fm_add_known(passed, FM_MAX(site->at[FM_AT_PEAK] - FM_MAX(after.low, 0), 0));
    }
    return passed > found->size / 4 * 3;
}

int fm_find_spike(fm_findings *findings, const fm_session *session)
{
    for (uint32_t i = 0; i < session->spaces.count && session->timeline == FM_TIMELINE_CLOCK; i++) {
        const fm_space *space = &session->spaces.items[i];
        fm_work work = fm_work_of(session, i);
        spike found;
        if (space->kind != FM_SPACE_SHM && !work.ran_out &&
            find(&found, &space->levels[fm_space_own_level(space)], work) &&
            was_touched(space, &found) && was_brief(space, &found, work) &&
            !was_imports(session, i, &found))
            FM_TRY(report(findings, session, i, &found));
    }
    return 0;
}
