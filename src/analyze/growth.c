#include "analyze/growth.h"

#include <math.h>
#include <string.h>

enum {
    STEPS = 1024,
    PARTS = 128
};

typedef struct member {
    uint64_t line; /* the same for the sites of one line */
    const fm_site *site;
} member;

typedef FM_VEC(member) members;

static int by_line_and_rank(const void *left, const void *right)
{
    const member *a = left, *b = right;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    return (a->site->rank > b->site->rank) - (a->site->rank < b->site->rank);
}

static int by_growth(const void *left, const void *right)
{
    const fm_grower *a = left, *b = right;
    return (a->trend.growth < b->trend.growth) - (a->trend.growth > b->trend.growth);
}

static int gather(members *out, const fm_session *session, uint32_t space)
{
    FM_EACH (site, &session->sites) {
        if (site->space != space || (site->flags & FM_SITE_IMPORT) || !site->series.points.count)
            continue;
        fm_frame frame = fm_site_frame(session, site);
        uint64_t seed = fm_map_pair(site->flags & (FM_SITE_INFERRED | FM_SITE_MAPPED), frame.line);
        FM_TRY(FM_PUSH(out, (member){fm_map_hash(frame.file, strlen(frame.file), seed), site}));
    }
    FM_SORT(out, by_line_and_rank);
    return 0;
}

/* Adds a site's lows to `changes`, which holds each step's difference from the one before, so that
 * the cost follows the site's points and not the steps. */
static void add_lows(double *changes, const fm_series *series, int64_t from, int64_t width)
{
    int64_t held = 0;
    for (size_t i = 0; i < series->points.count;) {
        const fm_point *points = series->points.items;
        int64_t step = FM_MAX(points[i].time - from, 0) / width, low = held, last = held;
        if (step >= STEPS)
            break;
        for (; i < series->points.count && points[i].time < from + (step + 1) * width; i++) {
            low = FM_MIN(low, FM_MAX(points[i].low, 0));
            last = FM_MAX(points[i].last, 0);
        }
        changes[step] += (double)(low - held);
        changes[step + 1] += (double)(last - low);
        held = last;
    }
}

/* A line such as `all = cat([all, new])` holds twice its size at each step, and each step takes
 * longer. It slows as a cache does, but its size squared grows steadily. */
static int judge_recopied(fm_trend *out, const fm_site *site, int64_t from, fm_trend_rules rules)
{
    fm_point parts[PARTS];
    fm_series_resample(parts, PARTS, &site->series, from, rules.to);
    int doubled = 0;
    for (const fm_point *part = parts; part < parts + PARTS; part++)
        doubled +=
            part->low > 0 && part->high / 9 >= part->low / 5 && part->high / 5 <= part->low / 2;
    if (2 * doubled < PARTS)
        return 0;
    double top = (double)site->high / 2, size = 0;
    fm_series squares = {0};
    int rc = 0;
    for (const fm_point *part = parts; part < parts + PARTS && rc == 0; part++) {
        bool emptied = (double)part->low < size / 2;
        size = emptied ? (double)FM_MAX(part->low, 0) : fmax(size, (double)part->high / 2);
        int64_t square = (int64_t)(size * size / top);
        rc = fm_series_add(&squares, 0, part->time, square, square);
    }
    fm_trend trend = fm_trend_of(&squares, rules);
    fm_series_free(&squares);
    if (trend.verdict != FM_TREND_GROWING || trend.start > trend.growth)
        return rc;
    int64_t end = (int64_t)sqrt((double)(trend.start + trend.growth) * top);
    trend.start = (int64_t)sqrt((double)trend.start * top);
    trend.growth = end - trend.start;
    trend.rate = (double)trend.growth * FM_SECOND / (double)(trend.to - trend.from);
    *out = trend;
    return rc;
}

/* Whether a line twice filled up by degrees and was emptied, as each request's cache is. A longer
 * request makes a taller tooth, and no leak, as long as nothing is left of the earlier ones. */
static bool fills_and_empties(const fm_series *lows, const fm_trend *trend)
{
    int teeth = 0;
    int64_t begun = lows->points.items[0].time, top = 0, left = 0;
    FM_EACH (point, &lows->points) {
        if (point->time >= trend->to)
            break;
        if (point->last > top / 4) {
            top = FM_MAX(top, point->last);
            continue;
        }
        int64_t length = point->time - begun, middle = fm_series_at(lows, begun + length / 2);
        teeth += top >= trend->growth / 4 && length >= (trend->to - trend->from) / 16 &&
                 middle > top / 4 && middle < top / 8 * 7;
        left = point->last;
        begun = point->time;
        top = 0;
    }
    return teeth >= 2 && left <= trend->growth / 16 &&
           trend->to - begun <= 4 * (begun - lows->points.items[0].time);
}

static int judge(fm_grower *out, const member *first, size_t count, fm_trend_rules rules)
{
    int64_t from = rules.to, most = 0, estimated = 0;
    const fm_site *largest = first->site;
    for (size_t i = 0; i < count; i++) {
        const fm_site *site = first[i].site;
        largest = site->high > largest->high ? site : largest;
        from = FM_MIN(from, site->series.points.items[0].time);
        most = fm_add_known(most, site->high);
        estimated = fm_add_known(estimated, site->flags & FM_SITE_ESTIMATED ? site->high : 0);
    }
    from = FM_MAX(from, rules.from);
    *out = (fm_grower){
        .stack = largest->stack, .rank = first->site->rank, .estimated = estimated > most / 10};
    /* Most of a large model's lines allocate once, early, and never move again. */
    bool still = count == 1 && first->site->series.points.count == 1 && from < rules.to / 2;
    if (most < rules.least_bytes || from >= rules.to || still)
        return 0;

    double changes[STEPS + 1] = {0}, sum = 0;
    int64_t width = (rules.to - from) / STEPS + 1;
    for (size_t i = 0; i < count; i++)
        add_lows(changes, &first[i].site->series, from, width);
    fm_series series = {0};
    int rc = 0;
    for (int64_t step = 0; step < STEPS && rc == 0; step++) {
        if (step && changes[step] == 0)
            continue;
        sum += changes[step];
        int64_t value = (int64_t)FM_MIN(FM_MAX(sum, 0), (double)FM_BYTES_MAX);
        rc = fm_series_add(&series, 0, from + step * width, value, value);
    }
    out->trend = fm_trend_of(&series, rules);
    if (rc == 0 && out->trend.verdict == FM_TREND_NONE && largest->high > most / 2 &&
        largest->high >= 2 * rules.least_bytes && rules.one_line)
        rc = judge_recopied(&out->trend, largest, from, rules);
    if (out->trend.verdict == FM_TREND_GROWING && !rules.cut_short &&
        fills_and_empties(&series, &out->trend))
        out->trend.verdict = FM_TREND_NONE;
    fm_series_free(&series);
    return rc;
}

static void join_ranks(fm_grower *into, const fm_grower *other)
{
    if (other->trend.verdict > into->trend.verdict) {
        *into = *other;
    } else if (other->trend.verdict == into->trend.verdict) {
        into->rank = FM_UNKNOWN;
        into->trend.growth = fm_add_known(into->trend.growth, other->trend.growth);
        into->trend.rate += other->trend.rate;
    }
}

static int find(fm_growers *out, const members *all, const fm_session *session,
                fm_trend_rules rules)
{
    uint64_t last_line = 0;
    rules.one_line = true;
    for (size_t i = 0, count; i < all->count; i += count) {
        const member *first = &all->items[i];
        for (count = 1; i + count < all->count && !by_line_and_rank(first, first + count);)
            count++;
        fm_grower grower;
        FM_TRY(judge(&grower, first, count, rules));
        if (grower.trend.verdict == FM_TREND_NONE)
            continue;
        grower.frame = fm_site_frame(session, first->site);
        grower.inferred = first->site->flags & FM_SITE_INFERRED;
        if (out->count && first->line == last_line)
            join_ranks(&out->items[out->count - 1], &grower);
        else
            FM_TRY(FM_PUSH(out, grower));
        last_line = first->line;
    }
    FM_SORT(out, by_growth);
    return 0;
}

/* Lines that each stop growing are a job's set-up, however well their sum lines up. So only those
 * too small to be judged alone are summed. */
static int find_scattered(fm_growers *out, members *all, fm_trend_rules rules)
{
    size_t kept = 0;
    for (size_t i = 0, end; i < all->count; i = end) {
        int64_t most = 0;
        for (end = i; end < all->count && all->items[end].line == all->items[i].line; end++)
            most = fm_add_known(most, all->items[end].site->high);
        for (; i < end && most < 2 * rules.least_bytes; i++)
            if (!(all->items[i].site->flags & FM_SITE_MAPPED))
                all->items[kept++] = all->items[i];
    }
    if (!kept)
        return 0;
    fm_grower grower;
    rules.least_bytes *= 3;
    FM_TRY(judge(&grower, all->items, kept, rules));
    grower.frame.line = grower.rank = FM_UNKNOWN;
    return grower.trend.verdict == FM_TREND_NONE ? 0 : FM_PUSH(out, grower);
}

int fm_growers_of(fm_growers *out, const fm_session *session, uint32_t space, fm_trend_rules rules)
{
    members all = {0};
    int rc = gather(&all, session, space);
    rc = rc < 0 ? rc : find(out, &all, session, rules);
    if (rc == 0 && !out->count)
        rc = find_scattered(out, &all, rules);
    FM_RELEASE(&all);
    return rc;
}
