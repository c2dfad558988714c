#include "analyze/doubling.h"

enum {
    PARTS = 64
};

/* The factor from one step to the next: containers use 1.5 or 2. */
#define LEAST_FACTOR 1.4
#define MOST_FACTOR 2.3

static const fm_site *taker_of(const fm_session *session, uint32_t space, int64_t from, int64_t to,
                               int64_t step)
{
    FM_EACH (site, &session->sites)
        if (site->space == space && !(site->flags & (FM_SITE_INFERRED | FM_SITE_MAPPED)) &&
            fm_series_at(&site->series, to) - FM_MAX(fm_series_at(&site->series, from), 0) >=
                step / 4 * 3)
            return site;
    return NULL;
}

bool fm_grows_by_doubling(const fm_site **taker, const fm_session *session, uint32_t space,
                          const fm_trend *used)
{
    fm_point parts[PARTS];
    fm_series_resample(parts, PARTS, &session->spaces.items[space].levels[FM_ALLOCATED].series,
                       used->from, used->to);
    int64_t floor = parts[PARTS - 1].last, steps[2] = {0}; /* the last, and the one before */
    size_t count = 0, last = 0;
    for (size_t i = PARTS; i-- > 0 && count < FM_COUNT(steps) && fm_known(parts[i].low);) {
        if (floor - parts[i].low >= used->growth / 8) {
            last = count ? last : i;
            steps[count++] = floor - parts[i].low;
        }
        floor = FM_MIN(floor, parts[i].low);
    }
    double factor = (double)steps[0] / (double)FM_MAX(steps[1], 1);
    if (factor < LEAST_FACTOR || factor > MOST_FACTOR || steps[0] + steps[1] < used->growth / 2)
        return false;
    int64_t margin = (used->to - used->from) / PARTS + 2 * fm_site_period(used->to);
    *taker =
        taker_of(session, space, parts[last].time - margin, parts[last].time + margin, steps[0]);
    return true;
}
