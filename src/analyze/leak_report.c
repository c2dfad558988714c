#include "analyze/leak_report.h"

#include <inttypes.h>

#include "analyze/holders.h"
#include "analyze/keepers.h"

/* How fast the job's other tasks filled the same space all along. One step of theirs is no rate. */
static double rate_of_kin(const fm_inquiry *q, const fm_trend *trend)
{
    int64_t part = (trend->to - trend->from) / 4, least = INT64_MAX;
    if (!part || (q->space->flags & (FM_SPACE_CGROUP_LIMIT | FM_SPACE_WHOLE_DEVICE)))
        return 0;
    /* In the last quarter they may be ending. */
    for (int64_t time = trend->from; time < trend->from + 3 * part; time += part)
        least = FM_MIN(least, fm_kin_at(&q->findings->kin, q->session, q->index, time + part) -
                                  fm_kin_at(&q->findings->kin, q->session, q->index, time));
    return (double)FM_MAX(least, 0) * FM_SECOND / (double)part;
}

/* How long the room that was left would have lasted, or FM_UNKNOWN. */
static int64_t time_to_limit(const fm_inquiry *q, const fm_trend *trend, double rate)
{
    int64_t fill = fm_space_fill(q->space, trend->to - (trend->to - trend->from) / 8, trend->to);
    if (q->work.ran_out || q->space->limit <= 0 || !fm_known(fill) || rate <= 0)
        return FM_UNKNOWN;
    if (q->space->kind == FM_SPACE_GPU) { /* the pool's idle part is room too */
        fm_point held;
        fm_series_resample(&held, 1, &q->space->levels[FM_ALLOCATED].series, trend->from,
                           trend->to);
        int64_t pool = fm_series_at(&q->space->levels[FM_RESERVED].series, trend->to);
        fill -= fm_known(held.high) ? FM_MAX(pool - held.high, 0) : 0;
    }
    rate += rate_of_kin(q, trend);
    double time = (double)FM_MAX(q->space->limit - fill, 0) / rate * FM_SECOND;
    return time < (double)FM_BYTES_MAX ? (int64_t)time : FM_UNKNOWN;
}

/* A leak is freed when main returns, which is no sign that it would have stopped. */
static const char *limit_lead(const fm_inquiry *q, const fm_trend *trend)
{
    if (!q->stopped && !trend->released)
        return "The limit is";
    int64_t end = fm_work_of(q->session, q->index).to;
    /* A trend's end is known only to a few hundredths of the stretch. */
    int64_t slack = FM_MAX(fm_trend_rules_for(0, end, 0).grace, (end - q->work.start) / 32);
    return end - trend->to <= slack ? "At the end, the limit was"
                                    : "When it stopped, the limit was";
}

static void describe_subject(fm_buf *out, const fm_inquiry *q, const fm_finding *finding,
                             const fm_grower *grower)
{
    bool host = q->space->kind == FM_SPACE_HOST;
    if (finding->place.file)
        fm_place_describe(out, &finding->place);
    else if (q->space->kind == FM_SPACE_GPU && fm_space_own_level(q->space) >= FM_USED &&
             (q->space->flags & FM_SPACE_WHOLE_DEVICE))
        fm_buf_printf(out, "Memory of all jobs on %s", q->space->name);
    else
        fm_buf_printf(out, "Memory on %s", fm_space_title(q->space));
    fm_buf_text(out, grower->estimated ? " grows about " : " grows ");
    fm_buf_text(out, fm_rate_label(grower->trend.rate).text);
    if (finding->place.file && (!host || fm_space_of_kind(q->session, FM_SPACE_GPU) != FM_NONE))
        fm_buf_printf(out, " on %s", fm_space_title(q->space));
}

/* One line may feed several holders. Only a plain collection's size is sure enough to say so. */
static void describe_share(fm_buf *out, const fm_inquiry *q, const fm_holder *holder, int64_t held,
                           bool fresh, int64_t growth)
{
    int64_t processes = fm_holder_processes(q->session, holder);
    if (processes > 1)
        fm_buf_printf(out, " %" PRId64 " processes each have such a holder.", processes);
    else if (fresh && !holder->flags && held < growth / 3 * 2)
        fm_buf_printf(out, " A census found %s of it there.", fm_bytes_label(held).text);
}

static const char *advise(const fm_inquiry *q, const fm_finding *finding, const fm_holder *holder)
{
    if (q->space->kind == FM_SPACE_SHM)
        return "A worker's batch stays in /dev/shm while it is kept: drop it, or keep a .clone() "
               "of a part.";
    fm_keeper keeper = fm_keeper_of(q->session, q->index, &finding->place, finding->from);
    if (keeper.advice && (!holder || holder == keeper.holder))
        return keeper.advice;
    if (holder)
        return fm_holder_advice(holder, finding->bytes);
    if (fm_known(finding->place.line) && q->space->kind == FM_SPACE_GPU)
        return "Find what keeps its result from step to step: store .item(), not the tensor.";
    if (fm_known(finding->place.line))
        return "Find the list, dict or cache that keeps its result, and bound it.";
    if (fm_space_has_sites(q->session, fm_space_of_kind(q->session, FM_SPACE_HOST)))
        return "Look for a list, dict or cache that gains an item at each step.";
    if (fm_space_has_sites(q->session, q->index))
        return "Look for what keeps its blocks from step to step.";
    if (!q->session->origin && q->space->kind == FM_SPACE_HOST)
        return "A line needs the probe, which floodmark run loads into any program that is not "
               "static.";
    return "Record the job with floodmark run to see the line and what keeps it.";
}

int fm_leak_report(const fm_inquiry *q, const fm_grower *grower, const fm_holder *holder,
                   double rate)
{
    const fm_trend *trend = &grower->trend;
    fm_finding finding = fm_finding_blank("leak", "leak", q->session, q->index);
    finding.severity = FM_WARNING;
    finding.rank = grower->rank;
    finding.from = trend->from;
    finding.time = finding.to = trend->to;
    finding.bytes = trend->growth;
    int64_t most = 0;
    FM_EACH (site, &q->session->sites) {
        if (grower->stack != FM_NONE && site->stack == grower->stack && site->space == q->index &&
            site->high > most) {
            most = site->high;
            finding.growth = &site->series;
        }
    }
    finding.holder = holder ? holder->name : NULL;
    const fm_frame *origin =
        holder ? fm_stacks_user_frame(&q->session->stacks, holder->stack) : NULL;
    bool named = grower->frame.file && grower->frame.file[0] != '<';
    bool lined = !grower->inferred && fm_known(grower->frame.line);
    bool filled = origin && (holder->flags & FM_HOLDER_FILLED);
    if (origin &&
        (!lined || (filled && grower->estimated &&
                    !fm_holder_is_fed_by(q->session, holder, &grower->frame, trend->growth))))
        finding.place = *origin;
    else if (lined || (!grower->inferred && named))
        finding.place = grower->frame;

    int64_t left = time_to_limit(q, trend, rate);
    fm_finding_cite(&finding, "bytes_per_second", fm_trend_rate(trend));
    fm_finding_cite(&finding, "start_bytes", trend->start);
    fm_finding_cite(&finding, "growth_bytes", trend->growth);
    fm_finding_cite(&finding, "until_limit_seconds", left);
    int64_t held = holder ? fm_holder_bytes(q->session, holder) : FM_UNKNOWN;
    fm_finding_cite(&finding, "holder_bytes", held);
    fm_finding_cite(&finding, "holder_items", holder ? holder->items : FM_UNKNOWN);

    fm_buf message = {0};
    describe_subject(&message, q, &finding, grower);
    int64_t fresh = trend->to - (trend->to - trend->from) / 16;
    if (holder)
        fm_holder_describe(&message, holder, fresh);
    fm_buf_printf(&message, ": %s in %s.", fm_bytes_label(trend->growth).text,
                  fm_duration_label(trend->to - trend->from).text);
    if (holder)
        describe_share(&message, q, holder, held, holder->time >= fresh, trend->growth);
    if (filled && !fm_place_same(origin, &finding.place)) {
        fm_buf_text(&message, " It is filled at ");
        fm_place_describe(&message, origin);
        fm_buf_text(&message, ".");
    }
    if (!finding.place.file && q->doubler.file && fm_known(q->doubler.line)) {
        fm_buf_text(&message, " It fills a pool or buffer that last grew at ");
        fm_place_describe(&message, &q->doubler);
        fm_buf_text(&message, ".");
    }
    if (left > 0)
        fm_buf_printf(&message, " %s about %s away.", limit_lead(q, trend),
                      fm_duration_label(left).text);
    finding.advice = advise(q, &finding, holder);
    return fm_findings_add(q->findings, finding, &message);
}
