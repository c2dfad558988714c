/* `hidden_memory`: what a space is charged beyond the job's allocator. */
#include "analyze/context.h"
#include "analyze/gap.h"
#include "analyze/shortage.h"
#include "analyze/trend.h"

enum {
    PARTS = 1024
};

typedef struct card {
    fm_findings *findings;
    const fm_session *session;
    const fm_space *space;
    uint32_t index;
    bool mingled; /* the driver's figure covers other jobs too */
    fm_work work;
    fm_gap measured;
    fm_series gap; /* the driver's figure less the pool, at the least that it can have been */
} card;

static int measure_gap(card *c)
{
    const fm_gauge *levels = c->space->levels;
    bool own = fm_known(levels[FM_USED].peak);
    c->mingled = !own || (c->space->flags & FM_SPACE_WHOLE_DEVICE);
    FM_TRY(fm_gap_measure(&c->measured, c->session, &levels[own ? FM_USED : FM_EVERYONE].series,
                          &levels[FM_RESERVED].series, c->work.to, PARTS));
    FM_EACH (reading, &c->measured.readings) {
        int64_t high = FM_MAX((int64_t)reading->high, 0);
        int64_t level = FM_MIN(FM_MAX((int64_t)reading->level, 0), high);
        FM_TRY(fm_series_add(&c->gap, 0, reading->time, level, high));
    }
    return fm_gap_find_spikes(&c->measured, FM_SPIKE_RULES, (double)FM_MAX(c->space->limit, 0));
}

static fm_finding begin(const card *c, int64_t time, int64_t gap, bool grave)
{
    fm_finding finding = fm_finding_blank("hidden_memory", "hidden memory", c->session, c->index);
    finding.severity = grave ? FM_WARNING : FM_INFO;
    finding.time = time;
    fm_finding_cite(&finding, "allocator_bytes",
                    fm_series_at(&c->space->levels[FM_RESERVED].series, time));
    fm_finding_cite(&finding, c->mingled ? "outside_pool_bytes" : "hidden_bytes", gap);
    fm_finding_cite(&finding, "other_processes_bytes", fm_others_at(c->space, time));
    return finding;
}

static void describe_subject(fm_buf *out, const card *c)
{
    fm_buf_printf(out, "Memory on %s outside the allocator%s", c->space->name,
                  c->mingled ? ", this job's or another's," : "");
}

/* Kernels that load lazily and plans that are cached also grow and stop, but not so far or so long.
 */
static bool outgrew_warm_up(const card *c, const fm_trend *trend)
{
    int64_t work = c->work.to - c->gap.points.items[0].time;
    return trend->growth >= FM_MAX(c->space->limit / 10, 256 * FM_MIB) &&
           trend->to - trend->from >= work / 4;
}

static int report_drift(const card *c, const fm_trend *trend, bool stopped)
{
    fm_finding finding =
        begin(c, trend->to, trend->start + trend->growth, !stopped || outgrew_warm_up(c, trend));
    finding.from = trend->from;
    finding.to = trend->to;
    finding.bytes = trend->growth;
    finding.advice =
        "Look for a library that allocates at each step: plans, graphs or communicators.";
    fm_finding_cite(&finding, "bytes_per_second", fm_trend_rate(trend));
    fm_buf message = {0};
    describe_subject(&message, c);
    fm_buf_printf(&message, " %s up by %s: %s in %s.", stopped ? "drifted" : "drifts",
                  fm_rate_label(trend->rate).text, fm_bytes_label(trend->growth).text,
                  fm_duration_label(trend->to - trend->from).text);
    if (stopped)
        fm_buf_text(&message, " Then it stopped, and was not given back.");
    return fm_findings_add(c->findings, finding, &message);
}

static int report_spike(const card *c)
{
    const fm_gap_reading *top = fm_gap_widest_spike(&c->measured), *after = top;
    if (!top)
        return 0;
    const fm_gap_reading *last = c->measured.readings.items + c->measured.readings.count - 1;
    while (after < last && after->height > 0)
        after++;
    int64_t until = top < last ? top[1].time : c->work.to;
    fm_finding finding =
        begin(c, top->time, (int64_t)top->high, fm_space_is_tight(c->space, top->time, until));
    finding.bytes = (int64_t)top->height;
    finding.advice = "Leave that much free: workspaces and collectives take it from the driver.";
    fm_buf message = {0};
    describe_subject(&message, c);
    fm_buf_printf(&message, " spiked by %s, to %s, %s.", fm_bytes_label(finding.bytes).text,
                  fm_bytes_label((int64_t)top->high).text,
                  fm_gap_fell(top, after) ? "and fell back" : "at the very end");
    return fm_findings_add(c->findings, finding, &message);
}

/* A context takes up to about a gigabyte, and every job has one. */
static int report_split(const card *c)
{
    const fm_space *space = c->space;
    int64_t time = FM_MIN(space->levels[fm_space_main_level(space)].peak_time, c->work.to);
    int64_t from = FM_MAX(FM_MIN(time, c->work.to - c->work.to / 8), 0);
    int64_t gap = fm_trend_usual(&c->gap, from, c->work.to, 0.5),
            others = fm_others_at(space, time);
    /* The job's other tasks are no strangers, though their recorders may see them later. */
    int64_t kin = FM_MAX(fm_kin_at(&c->findings->kin, c->session, c->index, time),
                         fm_kin_at(&c->findings->kin, c->session, c->index, time + FM_SECOND / 4));
    others = others > 0 ? FM_MAX(others - kin, 0) : others;
    int64_t pool = fm_series_at(&space->levels[FM_RESERVED].series, time);
    int64_t size = FM_MAX(space->limit, gap + pool);
    bool hidden = gap >= FM_MAX(FM_MIN(size / 5, 2 * FM_GIB), FM_MAX(size / 10, 256 * FM_MIB));
    if (!fm_known(gap) || !fm_known(pool) || (!hidden && others < size / 10))
        return 0;
    fm_finding finding = begin(c, time, gap, hidden && fm_space_is_tight(space, from, c->work.to));
    finding.bytes = FM_MAX(gap, others);
    finding.advice =
        others > gap
            ? "The card is shared: the job can count only on what the others leave."
            : "Look for a second framework or a library with a pool of its own, and cap it.";
    fm_buf message = {0};
    fm_buf_printf(&message, "%s held %s in the allocator and %s %s", space->name,
                  fm_bytes_label(pool).text, fm_bytes_label(gap).text,
                  c->mingled ? "outside it, in this job or another" : "in the rest of this job");
    if (others >= size / 100)
        fm_buf_printf(&message, ", and other processes held %s", fm_bytes_label(others).text);
    fm_buf_text(&message, ".");
    return fm_findings_add(c->findings, finding, &message);
}

/* The gap's trend until it had all but reached the level at which it stayed. */
static fm_trend stopped_drift(const card *c, fm_trend_rules rules)
{
    const fm_series *gap = &c->gap;
    int64_t late = fm_trend_usual(gap, c->work.to - c->work.to / 8, c->work.to, 0.5);
    int64_t first = fm_trend_usual(gap, 0, c->work.to, 0.02);
    if (c->session->timeline != FM_TIMELINE_CLOCK || late - first < 4 * rules.least_bytes)
        return (fm_trend){.verdict = FM_TREND_NONE};
    for (size_t i = gap->points.count; i-- > 0;)
        if (gap->points.items[i].last >= late - (late - first) / 64)
            rules.to = gap->points.items[i].time;
    rules.least_bytes *= 2;
    return fm_trend_of(gap, rules);
}

static int judge_card(card *c)
{
    FM_TRY(measure_gap(c));
    if (!c->gap.points.count)
        return 0;
    FM_TRY(report_spike(c));
    fm_trend_rules rules =
        fm_trend_rules_for(0, c->work.to, c->space->levels[fm_space_main_level(c->space)].peak);
    rules.least_bytes = FM_MAX(rules.least_bytes, 64 * FM_MIB);
    if (c->session->origin) /* both figures are of one moment, so no lag has to be outlasted */
        rules.least_time /= 2;
    fm_trend trend = {.verdict = FM_TREND_NONE};
    if (c->session->timeline == FM_TIMELINE_CLOCK)
        trend = fm_trend_of(&c->gap, rules);
    if (trend.verdict == FM_TREND_GROWING)
        return report_drift(c, &trend, false);
    trend = stopped_drift(c, rules);
    if (trend.verdict == FM_TREND_GROWING)
        return report_drift(c, &trend, true);
    /* An `oom` has told how the card was split when it mattered. */
    const fm_event *refusal = fm_event_latest(c->session, FM_EVENT_REFUSAL, c->index);
    return refusal && fm_shortage_of(c->session, refusal).cause != FM_CAUSE_HIDDEN
               ? 0
               : report_split(c);
}

/* Reading a mapped file looks the same, so this is never a warning. */
static int judge_host(const card *c)
{
    const fm_gauge *used = &c->space->levels[FM_USED];
    if (!fm_space_has_sites(c->session, c->index) ||
        fm_findings_about(c->findings, "leak", c->session, c->index) ||
        fm_findings_about(c->findings, "leak", c->session,
                          fm_space_of_kind(c->session, FM_SPACE_SHM)) ||
        fm_findings_about(c->findings, "copy_on_write", c->session, c->index))
        return 0;
    fm_trend_rules rules = fm_trend_rules_for(c->work.from, c->work.to, used->peak);
    rules.least_bytes = FM_MAX(128 * FM_MIB, used->peak / 5);
    fm_trend trend = fm_trend_of(&used->series, rules);
    if (trend.verdict != FM_TREND_GROWING || fm_trend_rise(&c->space->levels[FM_RESERVED].series,
                                                           trend.from, trend.to) > trend.growth / 4)
        return 0;
    /* Filling an array that was allocated earlier hides nothing. */
    fm_point held;
    fm_series_resample(&held, 1, &c->space->levels[FM_ALLOCATED].series, trend.from, trend.to);
    if (trend.start + trend.growth - held.high < trend.growth / 2)
        return 0;
    fm_finding finding = fm_finding_blank("hidden_memory", "hidden memory", c->session, c->index);
    finding.from = trend.from;
    finding.time = finding.to = trend.to;
    finding.bytes = trend.growth;
    finding.advice = "That is normal for a mapped file. Else try MALLOC_ARENA_MAX=2.";
    if (fm_setting_of(c->session, "MALLOC_ARENA_MAX"))
        finding.advice = "That is normal for a mapped file. Else try jemalloc.";
    uint32_t shm = fm_space_of_kind(c->session, FM_SPACE_SHM);
    if (shm != FM_NONE && fm_trend_rise(&c->session->spaces.items[shm].levels[FM_USED].series,
                                        trend.from, trend.to) > trend.growth / 4)
        finding.advice =
            "/dev/shm grew too: look for what keeps workers' batches, or slices of them.";
    fm_finding_cite(&finding, "bytes_per_second", fm_trend_rate(&trend));
    fm_buf message = {0};
    fm_buf_printf(&message, "Resident memory grew by %s in %s, but the job's allocations did not.",
                  fm_bytes_label(trend.growth).text, fm_duration_label(trend.to - trend.from).text);
    return fm_findings_add(c->findings, finding, &message);
}

int fm_find_hidden_memory(fm_findings *findings, const fm_session *session)
{
    for (uint32_t i = 0; i < session->spaces.count; i++) {
        const fm_space *space = &session->spaces.items[i];
        if (!fm_known(space->levels[FM_RESERVED].peak) || space->kind == FM_SPACE_SHM)
            continue;
        card c = {findings, session, space, i, .work = fm_work_of(session, i)};
        int rc = space->kind == FM_SPACE_GPU ? judge_card(&c) : judge_host(&c);
        fm_series_free(&c.gap);
        fm_gap_free(&c.measured);
        FM_TRY(rc);
    }
    return 0;
}
