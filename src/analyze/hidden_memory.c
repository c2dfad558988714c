/* `hidden_memory`: what a space is charged beyond the job's allocator. */
#include "analyze/context.h"
#include "analyze/shortage.h"
#include "analyze/trend.h"

/* How old the driver's figure can be when a recorder sets it beside the allocator's. */
#define DRIVER_LAG (2 * FM_SECOND)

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
    fm_gauge gap; /* the driver's figure less the pool */
} card;

/* The pool is taken at the most that it can have been, so the gap errs low. */
static int measure_gap(card *c)
{
    bool own = fm_known(c->space->levels[FM_USED].peak);
    fm_point *charged = calloc(2 * (size_t)PARTS, sizeof *charged), *pool = charged + PARTS;
    if (!charged)
        return fm_fail_memory();
    c->mingled = !own || (c->space->flags & FM_SPACE_WHOLE_DEVICE);
    fm_series_resample(charged, PARTS, &c->space->levels[own ? FM_USED : FM_EVERYONE].series, 0,
                       c->work.to);
    fm_series_resample(pool, PARTS, &c->space->levels[FM_RESERVED].series, 0, c->work.to);
    int64_t lag = c->session->origin ? 0 : DRIVER_LAG;
    int rc = 0;
    for (size_t i = 0; i < PARTS && rc == 0; i++) {
        int64_t most = pool[i].high;
        for (size_t j = i; j > 0 && pool[i].time - pool[j].time < lag; j--)
            most = FM_MAX(most, pool[j - 1].high);
        if (!fm_known(pool[i].high) || !fm_known(charged[i].last))
            continue;
        int64_t high = FM_MAX(charged[i].high - most, 0);
        fm_gauge_raise(&c->gap, pool[i].time, high);
        rc =
            fm_series_add(&c->gap.series, 0, pool[i].time, FM_MAX(charged[i].last - most, 0), high);
    }
    free(charged);
    return rc;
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
    int64_t work = c->work.to - c->gap.series.points.items[0].time;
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

/* How far the gap's peak stands above what comes before and after it, or 0 if it is no spike. */
static int64_t spike_size(const card *c)
{
    const fm_series *gap = &c->gap.series;
    int64_t time = c->gap.peak_time, before = fm_trend_usual(gap, 0, time - 1, 0.5);
    int64_t after = fm_trend_usual(gap, time, c->work.to, 0.25), base = FM_MAX(before, after);
    int64_t noise =
        fm_trend_usual(gap, 0, c->work.to, 0.5) - fm_trend_usual(gap, 0, c->work.to, 0.25);
    int64_t size = c->gap.peak - base;
    bool stands_out = size >= FM_MAX(128 * FM_MIB, c->space->limit / 25) && size / 10 > noise;
    return fm_known(before) && fm_known(after) && stands_out ? size : 0;
}

static int report_spike(const card *c, int64_t size)
{
    int64_t time = c->gap.peak_time;
    fm_finding finding = begin(c, time, c->gap.peak,
                               fm_space_is_tight(c->space, time, time + c->work.to / PARTS + 1));
    finding.bytes = size;
    finding.advice = "Leave that much free: workspaces and collectives take it from the driver.";
    fm_buf message = {0};
    describe_subject(&message, c);
    fm_buf_printf(&message, " spiked by %s, to %s, and fell back.", fm_bytes_label(size).text,
                  fm_bytes_label(c->gap.peak).text);
    return fm_findings_add(c->findings, finding, &message);
}

/* A context takes up to about a gigabyte, and every job has one. */
static int report_split(const card *c)
{
    const fm_space *space = c->space;
    int64_t time = FM_MIN(space->levels[fm_space_main_level(space)].peak_time, c->work.to);
    int64_t from = FM_MAX(FM_MIN(time, c->work.to - c->work.to / 8), 0);
    int64_t gap = fm_trend_usual(&c->gap.series, from, c->work.to, 0.5),
            others = fm_others_at(space, time);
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
    const fm_series *gap = &c->gap.series;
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
    if (!fm_known(c->gap.peak))
        return 0;
    fm_trend_rules rules =
        fm_trend_rules_for(0, c->work.to, c->space->levels[fm_space_main_level(c->space)].peak);
    rules.least_bytes = FM_MAX(rules.least_bytes, 64 * FM_MIB);
    if (c->session->origin) /* both figures are of one moment, so no lag has to be outlasted */
        rules.least_time /= 2;
    fm_trend trend = {.verdict = FM_TREND_NONE};
    if (c->session->timeline == FM_TIMELINE_CLOCK)
        trend = fm_trend_of(&c->gap.series, rules);
    if (trend.verdict == FM_TREND_GROWING)
        return report_drift(c, &trend, false);
    trend = stopped_drift(c, rules);
    if (trend.verdict == FM_TREND_GROWING && outgrew_warm_up(c, &trend))
        return report_drift(c, &trend, true);
    int64_t spike = spike_size(c);
    if (spike)
        return report_spike(c, spike);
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
        card c = {
            findings, session, space, i, .work = fm_work_of(session, i), .gap.peak = FM_UNKNOWN};
        int rc = space->kind == FM_SPACE_GPU ? judge_card(&c) : judge_host(&c);
        fm_series_free(&c.gap.series);
        FM_TRY(rc);
    }
    return 0;
}
