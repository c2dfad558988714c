#include "model/readings.h"

bool fm_session_has_gpu(const fm_session *session)
{
    FM_EACH (space, &session->spaces)
        if (space->kind == FM_SPACE_GPU)
            return true;
    return false;
}

bool fm_session_driver_hung(const fm_session *session)
{
    return fm_session_noted(session, FM_NOTE_LONG_HANG) ||
           fm_session_noted(session, FM_NOTE_NO_READINGS FM_DRIVER_HUNG);
}

bool fm_space_has_gap(const fm_session *session, const fm_space *space)
{
    if (space->kind != FM_SPACE_GPU || session->origin)
        return false;
    if ((space->flags & FM_SPACE_LOST) || fm_session_driver_hung(session))
        return true;
    const fm_series *used = &space->levels[FM_USED].series;
    int64_t total = 0;
    for (size_t i = 0; i < used->points.count; i++) {
        const fm_point *point = &used->points.items[i];
        if (fm_known(point->last))
            continue;
        /* A merged point's readings may have gone on to the end of its step. */
        int64_t from = point->time + (fm_known(point->high) ? used->step : 0);
        int64_t to = i + 1 < used->points.count ? point[1].time : session->duration;
        if (to - from > FM_HICCUP)
            return true;
        total += FM_MAX(to - from, 0);
    }
    return total > FM_MAX(session->duration / 10, FM_SECOND);
}

fm_level fm_space_peak_level(const fm_space *space)
{
    fm_level level = fm_space_main_level(space);
    int64_t pool = space->levels[FM_RESERVED].peak;
    /* A pool beyond the limit was not all on the card. */
    bool missed = space->kind == FM_SPACE_GPU && pool > space->levels[level].peak &&
                  (!fm_known(space->limit) || pool <= space->limit);
    return missed ? FM_RESERVED : level;
}

int64_t fm_space_peak(const fm_space *space)
{
    return space->levels[fm_space_peak_level(space)].peak;
}

int64_t fm_level_peak(const fm_space *space, fm_level level)
{
    int64_t peak = space->levels[level].peak;
    bool raised = level >= FM_USED && fm_known(peak) && space->kind == FM_SPACE_GPU &&
                  fm_space_peak_level(space) == FM_RESERVED;
    return raised ? FM_MAX(peak, space->levels[FM_RESERVED].peak) : peak;
}

bool fm_peak_is_bound(const fm_session *session, const fm_space *space)
{
    return fm_known(space->levels[FM_USED].peak) &&
           (fm_space_peak_level(space) != FM_USED || fm_space_has_gap(session, space));
}
