#include "model/chart.h"

/* How the sum of a space's sites changed at one time. */
typedef struct change {
    int64_t time;
    double bytes; /* it only ranks times, and cannot overflow */
} change;

typedef FM_VEC(change) changes;

static bool charted(const fm_site *site, uint32_t space)
{
    return site->space == space && !(site->flags & FM_SITE_MAPPED);
}

static int by_time(const void *left, const void *right)
{
    const change *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static int add_change(changes *all, fm_map *index, change added)
{
    uint32_t at = fm_map_get(index, (uint64_t)added.time);
    if (at < all->count) {
        all->items[at].bytes += added.bytes;
        return 0;
    }
    FM_TRY(fm_map_put(index, (uint64_t)added.time, (uint32_t)all->count));
    return FM_PUSH(all, added);
}

static int list_changes(changes *out, const fm_session *session, uint32_t space)
{
    /* A merged point tells only what held at the end of its step. Steps are powers of two, so the
     * ends of the longest are the times at which all sites tell of the same moment. */
    int64_t step = 1;
    FM_EACH (site, &session->sites)
        if (charted(site, space))
            step = FM_MAX(step, site->series.step);

    fm_map index = {0};
    int rc = 0;
    FM_EACH (site, &session->sites) {
        int64_t held = 0;
        for (size_t i = 0; charted(site, space) && i < site->series.points.count && rc == 0; i++) {
            const fm_point *point = &site->series.points.items[i];
            int64_t end = point->time | (step - 1), bytes = FM_MAX(point->last, 0);
            int64_t time = FM_MAX(FM_MIN(end, session->duration), point->time);
            rc = add_change(out, &index, (change){time, (double)(bytes - held)});
            held = bytes;
        }
    }
    fm_map_free(&index);
    FM_SORT(out, by_time);
    return rc;
}

/* Where a column ends, as in fm_series_resample(). */
static int64_t column_end(size_t column, size_t columns, int64_t from, int64_t to)
{
    double part = (double)(column + 1) / (double)columns;
    return column + 1 == columns ? to + 1 : from + (int64_t)((double)(to - from) * part);
}

int fm_chart_times(int64_t *out, const fm_session *session, uint32_t space, int64_t from,
                   int64_t to, size_t columns)
{
    changes all = {0};
    int rc = list_changes(&all, session, space);
    size_t next = 0;
    double sum = 0;
    for (; next < all.count && all.items[next].time < from; next++)
        sum += all.items[next].bytes;
    for (size_t i = 0; i < columns; i++) {
        int64_t end = column_end(i, columns, from, to);
        double best = -1;
        out[i] = next ? all.items[next - 1].time : FM_UNKNOWN;
        for (; next < all.count && all.items[next].time < end; next++) {
            sum += all.items[next].bytes;
            if (sum >= best) {
                best = sum;
                out[i] = all.items[next].time;
            }
        }
    }
    FM_RELEASE(&all);
    return rc;
}

void fm_chart_add_site(int64_t *sums, const fm_site *site, const int64_t *times, size_t count)
{
    const fm_point *points = site->series.points.items;
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        while (next < site->series.points.count && points[next].time <= times[i])
            next++;
        if (next)
            sums[i] = fm_add_known(sums[i], points[next - 1].last);
    }
}

int64_t fm_moment_time(const fm_session *session, uint32_t space, fm_moment moment)
{
    if (moment == FM_AT_PEAK)
        return session->spaces.items[space].levels[FM_ALLOCATED].peak_time;
    if (moment == FM_AT_END)
        return session->duration;
    int64_t time = FM_UNKNOWN;
    FM_EACH (event, &session->events)
        if (event->space == space &&
            (event->kind == FM_EVENT_REFUSAL || event->kind == FM_EVENT_OOM_KILL))
            time = FM_MAX(time, event->time);
    return time;
}

/* The sites of a space, and the moment that each column shows. */
typedef struct plan {
    const fm_session *session;
    uint32_t space;
    size_t columns;
    int64_t *times;
    size_t exact[FM_MOMENTS]; /* the column of the peak and of the OOM, or `columns` */
    int64_t *scratch;
} plan;

static void find_exact(plan *how, fm_moment moment, int64_t from, int64_t to)
{
    int64_t time = fm_moment_time(how->session, how->space, moment);
    bool kept = false;
    FM_EACH (site, &how->session->sites)
        kept |= charted(site, how->space) && site->at[moment] > 0;
    size_t column = kept && time >= from ? 0 : how->columns;
    while (column < how->columns && column_end(column, how->columns, from, to) <= time)
        column++;
    how->exact[moment] = column;
}

/* Fills `scratch` with what a site holds in each column. */
static void read_site(const plan *how, const fm_site *site)
{
    for (size_t i = 0; i < how->columns; i++)
        how->scratch[i] = 0;
    fm_chart_add_site(how->scratch, site, how->times, how->columns);
    for (int moment = FM_AT_OOM; moment >= FM_AT_PEAK; moment--)
        if (how->exact[moment] < how->columns)
            how->scratch[how->exact[moment]] = FM_MAX(site->at[moment], 0);
}

static int64_t most_shown(const fm_site *site, const void *context)
{
    const plan *how = context;
    if (!charted(site, how->space))
        return 0;
    read_site(how, site);
    int64_t most = 0;
    for (size_t i = 0; i < how->columns; i++)
        most = FM_MAX(most, how->scratch[i]);
    return most;
}

static int by_size(const void *left, const void *right)
{
    const fm_line *a = &((const fm_band *)left)->line, *b = &((const fm_band *)right)->line;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->site > b->site) - (a->site < b->site);
}

static int choose_bands(fm_chart *chart, fm_map *index, const plan *how, size_t count)
{
    fm_lines lines = {0};
    int rc = fm_lines_by(&lines, how->session, how->space, most_shown, how);
    count = FM_MIN(count, lines.count);
    rc = rc < 0 ? rc : FM_EXTEND(&chart->bands, count);
    for (uint32_t i = 0; i < count && rc == 0; i++) {
        fm_band *band = &chart->bands.items[i];
        *band = (fm_band){lines.items[i], calloc(how->columns, sizeof(int64_t))};
        uint64_t key = fm_site_line_key(how->session, &how->session->sites.items[band->line.site]);
        rc = band->bytes ? fm_map_put(index, key, i) : fm_fail_memory();
    }
    FM_RELEASE(&lines);
    return rc;
}

static int stack_lines(fm_chart *chart, const plan *how, size_t count)
{
    fm_map index = {0};
    int rc = choose_bands(chart, &index, how, count);
    FM_EACH (site, &how->session->sites) {
        if (rc < 0 || !charted(site, how->space))
            continue;
        uint32_t band = fm_map_get(&index, fm_site_line_key(how->session, site));
        int64_t *sums = band < chart->bands.count ? chart->bands.items[band].bytes : chart->rest;
        read_site(how, site);
        for (size_t i = 0; i < how->columns; i++)
            sums[i] = fm_add_known(sums[i], how->scratch[i]);
    }
    fm_map_free(&index);
    FM_TRY(rc);
    FM_EACH (band, &chart->bands) {
        double estimated = (double)band->line.estimated / (double)band->line.bytes;
        band->line.bytes = 0;
        for (size_t i = 0; i < how->columns; i++)
            band->line.bytes = FM_MAX(band->line.bytes, band->bytes[i]);
        band->line.estimated = (int64_t)(estimated * (double)band->line.bytes);
    }
    FM_SORT(&chart->bands, by_size);
    return 0;
}

int fm_chart_make(fm_chart *out, const fm_session *session, uint32_t space, int64_t from,
                  int64_t to, size_t columns, size_t lines)
{
    fm_chart_free(out);
    if (!columns || from < 0 || to < from)
        return fm_fail(FM_EINVALID, "a chart needs a column and a span of time");
    out->columns = columns;
    out->rest = calloc(columns, sizeof(int64_t));
    plan how = {session, space, columns, .times = calloc(columns, sizeof(int64_t)),
                .scratch = calloc(columns, sizeof(int64_t))};
    int rc = out->rest && how.times && how.scratch ? 0 : fm_fail_memory();
    for (fm_level level = 0; level < FM_LEVELS && rc == 0; level++) {
        const fm_series *series = &session->spaces.items[space].levels[level].series;
        out->levels[level] = calloc(columns, sizeof(fm_point));
        if (out->levels[level])
            fm_series_resample(out->levels[level], columns, series, from, to);
        else
            rc = fm_fail_memory();
    }
    rc = rc < 0 ? rc : fm_chart_times(how.times, session, space, from, to, columns);
    if (rc == 0) {
        find_exact(&how, FM_AT_PEAK, from, to);
        find_exact(&how, FM_AT_OOM, from, to);
        rc = stack_lines(out, &how, lines);
    }
    free(how.times);
    free(how.scratch);
    if (rc < 0)
        fm_chart_free(out);
    return rc;
}

void fm_chart_free(fm_chart *chart)
{
    for (fm_level level = 0; level < FM_LEVELS; level++)
        free(chart->levels[level]);
    FM_EACH (band, &chart->bands)
        free(band->bytes);
    FM_RELEASE(&chart->bands);
    free(chart->rest);
    *chart = (fm_chart){0};
}

bool fm_chart_shows(const fm_space *space, fm_level level)
{
    int64_t peak = space->levels[level].peak;
    if (!fm_known(peak) || level == fm_space_main_level(space))
        return fm_known(peak);
    if (level == FM_EVERYONE)
        return space->kind == FM_SPACE_GPU &&
               peak - peak / 50 > space->levels[fm_space_main_level(space)].peak;
    return level != FM_RESERVED || space->kind == FM_SPACE_GPU;
}

/* Growth disturbs a stack little, and so does a line's end. */
static double unrest(const fm_band *band, size_t columns)
{
    double moved = 0, held = 1;
    for (size_t i = 1; i < columns; i++) {
        double step = (double)(band->bytes[i] - band->bytes[i - 1]);
        moved += step > 0 ? step / 10 : band->bytes[i] ? -step : 0;
        held += (double)band->bytes[i];
    }
    return moved / held;
}

void fm_chart_steady_first(fm_chart *chart)
{
    fm_band *bands = chart->bands.items;
    for (size_t i = 1; i < chart->bands.count; i++) {
        fm_band band = bands[i];
        double own = unrest(&band, chart->columns);
        size_t at = i;
        for (; at > 0 && unrest(&bands[at - 1], chart->columns) > own; at--)
            bands[at] = bands[at - 1];
        bands[at] = band;
    }
}
