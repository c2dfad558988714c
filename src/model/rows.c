#include "model/rows.h"

bool fm_rows_next(fm_row *out, fm_rows *rows)
{
    const fm_session *session = rows->session;
    const fm_gauge *gauges = session->spaces.items[rows->space].levels;
    int64_t time = INT64_MAX;
    for (int level = 0; level < FM_LEVELS; level++)
        if (rows->next[level] < gauges[level].series.points.count)
            time = FM_MIN(time, gauges[level].series.points.items[rows->next[level]].time);
    int64_t step = FM_MAX(session->interval, FM_MILLISECOND);
    if (rows->unsettled && time - rows->time >= 2 * step)
        time = time == INT64_MAX ? FM_MIN(rows->time + step, session->duration) : rows->time + step;
    else if (time == INT64_MAX && rows->begun && rows->time < session->duration)
        time = session->duration;
    if (time == INT64_MAX)
        return false;

    rows->begun = true;
    rows->unsettled = false;
    out->time = rows->time = time;
    for (int level = 0; level < FM_LEVELS; level++) {
        const fm_series *series = &gauges[level].series;
        size_t *next = &rows->next[level];
        out->levels[level] = *next ? series->points.items[*next - 1].last : FM_UNKNOWN;
        if (*next < series->points.count && series->points.items[*next].time == time) {
            const fm_point *point = &series->points.items[(*next)++];
            out->levels[level] = point->high;
            rows->unsettled |= point->high != point->last;
        }
    }
    return true;
}
