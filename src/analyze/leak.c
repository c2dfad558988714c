/* `leak`: memory that keeps growing for as long as the job works. */
#include <string.h>

#include "analyze/doubling.h"
#include "analyze/holders.h"
#include "analyze/keepers.h"
#include "analyze/leak_report.h"
#include "analyze/roles.h"

enum {
    MOST_LEAKS = 3 /* in one space */
};

/* Without lines, a young process's growth may be its imports, unless it is even. */
#define START_UP (60 * FM_SECOND)
#define START_UP_BYTES (2 * FM_GIB)
#define BARE_PROCESS (128 * FM_MIB)
#define EVEN 0.08
#define LEAST_UNSEEN (64 * FM_MIB) /* which earns two censuses */
/* A full garbage collection is so rare that this much of Matplotlib's may wait for one. */
#define UNCOLLECTED (256 * FM_MIB)

static bool is_found(const fm_inquiry *q)
{
    return fm_findings_about(q->findings, "leak", q->session, q->index);
}

/* Whether a level rose with a line. One that was not measured cannot object. */
static bool agrees(const fm_inquiry *q, fm_level level, const fm_trend *trend)
{
    int64_t rise = fm_trend_rise(&q->space->levels[level].series, trend->from, trend->to);
    return !fm_known(rise) || rise >= trend->growth / 4;
}

/* Pieces that were joined, or moved to a card: the line let go, but the job holds as much. */
static bool was_consumed(const fm_inquiry *q, const fm_trend *trend)
{
    if (!trend->released || q->work.to - trend->held_to < (trend->to - trend->from) / 8)
        return false;
    FM_EACH (space, &q->session->spaces) {
        const fm_series *total = &space->levels[FM_ALLOCATED].series;
        if (fm_trend_usual(total, trend->held_to, q->work.to, 0.5) >
            fm_series_at(total, trend->from) + trend->growth / 4 * 3)
            return true;
    }
    return false;
}

/* However long it took to build the model and load the data, that was before training began. */
static bool is_set_up(const fm_inquiry *q, const fm_grower *grower)
{
    const fm_trend *trend = &grower->trend;
    if (fm_known(q->first_forward))
        return q->first_forward > trend->to - (trend->to - trend->from) / 4;
    return fm_role_of(&q->session->stacks, grower->stack) == FM_ROLE_PARAMETERS;
}

static bool is_leak(const fm_inquiry *q, const fm_trend *trend)
{
    /* Memory may only have changed lines, or on the host never have been touched. */
    bool host = q->space->kind == FM_SPACE_HOST;
    if (host && !agrees(q, FM_USED, trend))
        return false;
    if (!agrees(q, FM_ALLOCATED, trend) && !(host && agrees(q, FM_RESERVED, trend)))
        return false;
    /* Gathering results at the end of a long job is its last step, and no trend. */
    return q->work.ran_out ||
           (trend->to - trend->from >= (q->work.to - q->work.from) / 10 && !was_consumed(q, trend));
}

static const fm_holder *holder_of(const fm_inquiry *q, const fm_grower *grower)
{
    const fm_frame *place = grower->inferred ? NULL : &grower->frame;
    const fm_holder *holder =
        fm_holder_find(q->session, q->index, FM_UNKNOWN, place, grower->trend.growth,
                       grower->trend.from, grower->trend.to);
    /* Small objects do not explain another line's large blocks. */
    bool unrelated =
        holder && (holder->flags & FM_HOLDER_FILLED) && place && fm_known(place->line) &&
        !grower->estimated &&
        !fm_place_same(fm_stacks_user_frame(&q->session->stacks, holder->stack), place);
    if (holder && !unrelated)
        return holder;
    return place ? fm_keeper_of(q->session, q->index, place, grower->trend.from).holder : NULL;
}

/* Closed figures are cycles. Until a full collection has come, their pile looks like a leak. */
static bool awaits_collection(const fm_inquiry *q, const fm_grower *grower)
{
    if (q->work.ran_out || grower->trend.growth >= UNCOLLECTED ||
        !fm_keeper_of(q->session, q->index, &grower->frame, 0).collectable)
        return false;
    const fm_holder *holder = holder_of(q, grower);
    return !holder || (holder->flags & FM_HOLDER_CYCLE);
}

/* As the batch does, or its output, when sequences come in order of length. */
static bool follows_its_input(const fm_inquiry *q, const fm_grower *grower)
{
    const fm_holder *holder = holder_of(q, grower);
    return holder && fm_holder_is_replaced(holder, &grower->frame);
}

/* The arenas of one container's items are scattered over the lines of the loop that fills it. */
static fm_grower with_neighbours(const fm_inquiry *q, const fm_grower *growers, size_t count,
                                 const fm_holder *holder)
{
    fm_grower whole = *growers;
    for (size_t i = 1;
         i < FM_MIN(count, MOST_LEAKS) && holder && (holder->flags & FM_HOLDER_FILLED); i++) {
        const fm_holder *other = holder_of(q, &growers[i]);
        if (growers[i].estimated && other && other->name == holder->name) {
            whole.trend.growth = fm_add_known(whole.trend.growth, growers[i].trend.growth);
            whole.trend.rate += growers[i].trend.rate;
        }
    }
    return whole;
}

static int report_lines(const fm_inquiry *q, fm_growers *growers)
{
    size_t kept = 0;
    double rate = 0;
    FM_EACH (grower, growers) {
        q->findings->too_short |= grower->trend.verdict == FM_TREND_TOO_SHORT;
        if (grower->trend.verdict != FM_TREND_GROWING || !is_leak(q, &grower->trend) ||
            is_set_up(q, grower) || follows_its_input(q, grower))
            continue;
        /* One forward pass can climb to an OOM as briefly, but it has no list of results. */
        if ((grower->trend.to - grower->trend.from < q->least_time && q->work.ran_out &&
             !holder_of(q, grower)) ||
            awaits_collection(q, grower)) {
            q->findings->too_short = true;
            continue;
        }
        growers->items[kept++] = *grower;
        rate += grower->trend.rate;
    }
    const fm_holder *first = NULL;
    for (size_t i = 0; i < FM_MIN(kept, MOST_LEAKS); i++) {
        const fm_grower *grower = &growers->items[i];
        const fm_holder *holder = holder_of(q, grower);
        /* One kept graph grows every line of the forward pass. */
        bool told =
            first && (holder ? holder->name == first->name : first->flags & FM_HOLDER_GRAPH);
        fm_grower whole = with_neighbours(q, grower, kept - i, holder);
        if (!told && grower->trend.growth >= growers->items[0].trend.growth / 10)
            FM_TRY(fm_leak_report(q, &whole, holder, rate));
        first = i ? first : holder;
    }
    return 0;
}

static int judge_lines(const fm_inquiry *q, fm_trend_rules rules)
{
    fm_growers growers = {0};
    rules.least_bytes = FM_MAX(16 * FM_MIB, rules.least_bytes / 2);
    if (q->work.ran_out)
        rules.least_time /= 6;
    int rc = fm_growers_of(&growers, q->session, q->index, rules);
    rc = rc < 0 ? rc : report_lines(q, &growers);
    FM_RELEASE(&growers);
    return rc;
}

/* When the line that holds most had all but reached its size. */
static int64_t end_of_growth(const fm_inquiry *q)
{
    const fm_site *largest = NULL;
    FM_EACH (site, &q->session->sites)
        if (site->space == q->index && !(site->flags & (FM_SITE_IMPORT | FM_SITE_MAPPED)) &&
            (!largest || site->high > largest->high))
            largest = site;
    if (largest)
        FM_EACH (point, &largest->series.points)
            if (point->time >= q->work.start && point->high >= largest->high - largest->high / 64)
                return FM_MIN(point->time, q->work.to);
    return q->work.to;
}

/* Why growth that stopped, and was never let go, may still be no warm-up. */
typedef enum ending {
    TRAINING_ENDED, /* it went on for as long as training did */
    JOB_IDLED,      /* or as long as the job ran at all */
    GRAPHS_KEPT,    /* autograd graphs pile up for no good reason */
} ending;

static bool is_no_warm_up(const fm_inquiry *q, const fm_grower *grower, ending why)
{
    const fm_trend *trend = &grower->trend;
    const fm_series *total = &q->space->levels[FM_ALLOCATED].series;
    if (trend->verdict != FM_TREND_GROWING || !is_leak(q, trend) ||
        fm_trend_usual(total, trend->to, q->work.to, 0.1) <
            fm_series_at(total, trend->from) + trend->growth / 4 * 3)
        return false;
    if (why == GRAPHS_KEPT) {
        const fm_holder *holder = holder_of(q, grower);
        return holder && (holder->flags & FM_HOLDER_GRAPH);
    }
    int64_t length = trend->to - trend->from, after = q->work.to - trend->to;
    if (is_set_up(q, grower) || awaits_collection(q, grower) || follows_its_input(q, grower))
        return false;
    if (why == TRAINING_ENDED)
        return after <= 2 * length;
    /* A job that loads its data and then waits looks the same, so the wait must be a moment. */
    q->findings->too_short |= after <= length;
    return after <= FM_MIN(q->least_time, length / 3 * 2);
}

/* Judges the lines as if the job had ended at `to`. */
static int judge_until(const fm_inquiry *q, fm_trend_rules rules, int64_t to, ending why)
{
    if (to <= q->work.from || to >= q->work.to || is_found(q))
        return 0;
    fm_growers growers = {0};
    rules.to = to;
    rules.cut_short = false;
    int rc = fm_growers_of(&growers, q->session, q->index, rules);
    const fm_grower *grower = growers.items;
    if (rc == 0 && growers.count && is_no_warm_up(q, grower, why))
        rc = fm_leak_report(q, grower, holder_of(q, grower), grower->trend.rate);
    FM_RELEASE(&growers);
    return rc;
}

static int judge_stopped_growth(const fm_inquiry *q, fm_trend_rules rules)
{
    bool graphs = false;
    FM_EACH (holder, &q->session->holders)
        graphs |= holder->space == q->index && (holder->flags & FM_HOLDER_GRAPH);
    if (graphs)
        FM_TRY(judge_until(q, rules, end_of_growth(q), GRAPHS_KEPT));
    /* An end within the grace has been seen already. */
    if (q->work.to - q->last_training > rules.grace)
        FM_TRY(judge_until(q, rules, q->last_training, TRAINING_ENDED));
    return judge_until(q, rules, q->work.idle, JOB_IDLED);
}

static fm_grower grower_of_level(const fm_series *series, fm_trend_rules rules)
{
    return (fm_grower){.stack = FM_NONE,
                       .frame.line = FM_UNKNOWN,
                       .rank = FM_UNKNOWN,
                       .trend = fm_trend_of(series, rules)};
}

/* A pool that doubles, as TensorFlow's does, shows only lumps by line. Its pages tell the rest. */
static int judge_doubling(fm_inquiry q, fm_trend_rules rules)
{
    if (q.space->kind != FM_SPACE_HOST || is_found(&q))
        return 0;
    rules.from = q.work.from;
    const fm_series *used = &q.space->levels[FM_USED].series;
    const fm_site *taker;
    fm_grower grower = grower_of_level(used, rules);
    if (grower.trend.verdict != FM_TREND_GROWING ||
        !fm_grows_by_doubling(&taker, q.session, q.index, &grower.trend))
        return 0;
    if (taker) { /* what was touched before its first step is the job's set-up */
        q.doubler = fm_site_frame(q.session, taker);
        rules.from = FM_MAX(rules.from, taker->series.points.items[0].time);
        fm_grower own = grower_of_level(used, rules);
        grower = own.trend.verdict == FM_TREND_GROWING ? own : grower;
    }
    return is_leak(&q, &grower.trend)
               ? fm_leak_report(&q, &grower, holder_of(&q, &grower), grower.trend.rate)
               : 0;
}

/* No line allocates a worker's batch in /dev/shm or a pinned tensor. A mapped file that is being
 * read raises the job's level too, but not the machine's, which leaves out what it can drop. */
static int judge_unseen(fm_inquiry q, fm_trend_rules rules)
{
    uint32_t host = q.index, spaces[] = {fm_space_of_kind(q.session, FM_SPACE_SHM), host};
    if (q.space->kind != FM_SPACE_HOST || is_found(&q))
        return 0;
    const fm_series *allocated = &q.space->levels[FM_ALLOCATED].series;
    rules.from = q.work.from;
    rules.least_bytes = FM_MAX(rules.least_bytes, LEAST_UNSEEN);
    for (size_t i = spaces[0] == FM_NONE; i < FM_COUNT(spaces); i++) {
        q.index = spaces[i];
        q.space = &q.session->spaces.items[q.index];
        fm_grower grower = grower_of_level(&q.space->levels[FM_USED].series, rules);
        const fm_trend *trend = &grower.trend;
        if (is_found(&q))
            break;
        if (trend->verdict != FM_TREND_GROWING ||
            fm_trend_rise(allocated, trend->from, trend->to) > trend->growth / 2 ||
            is_set_up(&q, &grower) || !agrees(&q, FM_EVERYONE, trend))
            continue;
        const fm_holder *holder = fm_holder_find(q.session, host, FM_UNKNOWN, NULL, trend->growth,
                                                 trend->from, q.session->duration);
        if (!holder || (holder->stack != FM_NONE && !(holder->flags & FM_HOLDER_FILLED)))
            continue;
        /* A loop that only takes batches allocates so little that it may answer just one census. */
        if (q.index == host ? fm_holder_grew(q.session, holder)
                            : holder->description && strstr(holder->description, "tensors"))
            return fm_leak_report(&q, &grower, holder, trend->rate);
    }
    return 0;
}

static int judge_level(const fm_inquiry *q, fm_trend_rules rules)
{
    const fm_series *series = &q->space->levels[fm_space_own_level(q->space)].series;
    fm_grower grower = grower_of_level(series, rules);
    const fm_trend *trend = &grower.trend;
    if (trend->verdict == FM_TREND_GROWING && q->space->kind == FM_SPACE_HOST && !q->work.ran_out &&
        series->points.items[0].low < BARE_PROCESS && trend->to < START_UP &&
        trend->growth < START_UP_BYTES && trend->bend > EVEN)
        grower.trend.verdict = FM_TREND_TOO_SHORT;
    q->findings->too_short |= trend->verdict == FM_TREND_TOO_SHORT;
    if (trend->verdict != FM_TREND_GROWING || !is_leak(q, trend))
        return 0;
    return fm_leak_report(q, &grower, holder_of(q, &grower), trend->rate);
}

static int judge_work(fm_inquiry q)
{
    int64_t peak = q.space->levels[fm_space_own_level(q.space)].peak;
    fm_trend_rules rules = fm_trend_rules_for(q.work.start, q.work.to, peak);
    rules.cut_short = q.work.ran_out;
    q.least_time = rules.least_time;
    if (!q.work.exact)
        rules.grace = FM_MAX(rules.grace, q.session->interval);
    q.findings->too_short |=
        q.work.to < FM_MAX(rules.least_time, 4 * FM_MIN(q.session->interval, START_UP));
    if (!fm_space_has_sites(q.session, q.index))
        return judge_level(&q, rules);
    FM_TRY(judge_lines(&q, rules));
    FM_TRY(judge_doubling(q, rules));
    FM_TRY(judge_unseen(q, rules));
    q.stopped = true;
    return judge_stopped_growth(&q, rules);
}

static int judge_stages(fm_inquiry q)
{
    if (is_found(&q))
        return 0;
    fm_work stages[FM_STAGES];
    size_t count = fm_stages_of(stages, q.session, q.index, q.work.to);
    bool too_short = q.findings->too_short;
    int64_t end = q.work.to;
    for (size_t i = 0; i < count && !is_found(&q); i++) {
        q.work = stages[i];
        q.stopped = q.work.to < end || fm_space_has_sites(q.session, q.index);
        FM_TRY(judge_work(q));
    }
    q.findings->too_short = too_short; /* a brief stage does not make the job short */
    return 0;
}

int fm_find_leak(fm_findings *findings, const fm_session *session)
{
    size_t before = findings->list.count;
    /* Without a clock there is no rate, and no telling a forward pass from a day's growth. */
    if (session->timeline != FM_TIMELINE_CLOCK)
        return 0;
    fm_inquiry q = {.findings = findings,
                    .session = session,
                    .first_forward = fm_first_forward(session),
                    .last_training = fm_last_training(session)};
    /* The leak in a space that ran out is told first. */
    for (int ran_out = 1; ran_out >= 0; ran_out--) {
        for (q.index = 0; q.index < session->spaces.count; q.index++) {
            q.space = &session->spaces.items[q.index];
            if (q.space->kind == FM_SPACE_SHM || fm_space_ran_out(session, q.index) != ran_out ||
                !q.space->levels[fm_space_own_level(q.space)].series.points.count)
                continue;
            q.work = fm_work_of(session, q.index);
            FM_TRY(judge_work(q));
            FM_TRY(judge_stages(q));
        }
    }
    findings->too_short &= findings->list.count == before;
    return 0;
}
