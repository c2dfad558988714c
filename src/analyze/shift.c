#include "analyze/shift.h"

#include <math.h>

#include "base/units.h"

#define ALONE 1.6 /* times any other change */

/* How many values show a level through noise: level_from() is written for five. */
#define REACH ((size_t)5)

static double level_from(const double *values, size_t first)
{
    /* The median of five, without sorting: a long job asks for millions. */
    const double *v = values + first;
    double low = FM_MAX(FM_MIN(v[0], v[1]), FM_MIN(v[2], v[3]));
    double high = FM_MIN(FM_MAX(v[0], v[1]), FM_MAX(v[2], v[3]));
    return FM_MAX(FM_MIN(low, high), FM_MIN(FM_MAX(low, high), v[4]));
}

/* The value in between may be caught halfway. */
static double change_at(const double *values, size_t i)
{
    return level_from(values, i) - level_from(values, i - REACH - 1);
}

/* A rise at the start is the start-up, and a fall at the end the release. */
static fm_shift find(const double *values, size_t count)
{
    size_t started = FM_MAX(count / 12, REACH + 1), end = count - count / 8;
    fm_shift found = {0};
    for (size_t i = REACH + 1; i <= count - REACH; i++) {
        double size = change_at(values, i);
        if ((size < 0 ? i < end : i >= started) && fabs(size) > fabs(found.size))
            found = (fm_shift){i, size};
    }
    if (!found.at)
        return found;
    for (size_t i = started + REACH; i < end; i++)
        if ((i + 2 * REACH < found.at || i > found.at + 2 * REACH) &&
            ALONE * fabs(change_at(values, i)) > fabs(found.size))
            return (fm_shift){0};
    double before = level_from(values, found.at - REACH - 1) -
                    level_from(values, FM_MIN(found.at - REACH - 1, started));
    double after = level_from(values, end) - level_from(values, found.at);
    bool tooth = -found.size > 0.7 * before && after < 1.5 * before;
    return tooth ? (fm_shift){0} : found;
}

fm_shift fm_shift_remove(double *values, size_t count)
{
    fm_shift found = count >= 16 * REACH ? find(values, count) : (fm_shift){0};
    if (!found.at)
        return found;
    size_t near = found.at;
    /* A table that is resized is held twice for a moment, and that is no part of the shift. */
    double before = level_from(values, near - REACH - 1), rise = found.size;
    for (size_t i = near + REACH; rise > 0 && i <= FM_MIN(near + 4 * REACH, count - REACH); i++)
        if (level_from(values, i) - before < 0.75 * rise)
            found.size = fmin(found.size, fmax(level_from(values, i) - before, 0));
    if (found.size == 0)
        return (fm_shift){0};
    for (size_t i = near - REACH; i < near + REACH; i++)
        if ((values[i] - values[i - 1]) / found.size >
            (values[found.at] - values[found.at - 1]) / found.size)
            found.at = i;
    for (size_t i = 0; i < found.at; i++)
        values[i] += found.size;
    for (size_t i = FM_MAX(found.at, 3) - 2; i < FM_MIN(found.at + 2, count); i++)
        values[i] = values[i - 1];
    return found;
}
