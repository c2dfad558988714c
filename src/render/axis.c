#include "render/axis.h"

#include <inttypes.h>
#include <stdio.h>

int64_t fm_axis_size_top(int64_t most, int64_t limit)
{
    static const int steps[] = {1,  2,  3,  4,   6,   8,   12,  16,  20,  24,  32,  40, 48,
                                64, 80, 96, 128, 160, 200, 256, 320, 400, 512, 640, 800};
    if (limit > 0 && most <= limit && most >= limit / 2)
        return limit;
    for (int64_t unit = FM_KIB; unit < FM_BYTES_MAX; unit *= 1024)
        for (size_t i = 0; i < FM_COUNT(steps); i++)
            if (steps[i] * unit >= most)
                return steps[i] * unit;
    return most;
}

int64_t fm_axis_time_step(int64_t span, int ticks)
{
    static const int milliseconds[] = {10,      20,      50,       100,      200,      500,
                                       1000,    2000,    5000,     10000,    15000,    30000,
                                       60000,   120000,  300000,   600000,   900000,   1800000,
                                       3600000, 7200000, 10800000, 21600000, 43200000, 86400000};
    int64_t step = 0, least = span / FM_MAX(ticks, 1);
    for (size_t i = 0; i < FM_COUNT(milliseconds) && (!step || step < least); i++)
        step = milliseconds[i] * FM_MILLISECOND;
    while (step < least && step < INT64_MAX / 4)
        step *= 2;
    return step;
}

fm_label fm_axis_time_label(int64_t time, int64_t step)
{
    fm_label label = {"-"};
    int64_t s = time / FM_SECOND;
    if (!fm_known(time))
        return label;
    if (step < FM_SECOND)
        snprintf(label.text, sizeof label.text, "%g s", (double)time / FM_SECOND);
    else if (s < 3600)
        snprintf(label.text, sizeof label.text, "%d:%02d", (int)(s / 60), (int)(s % 60));
    else
        snprintf(label.text, sizeof label.text, "%" PRId64 ":%02d:%02d", s / 3600,
                 (int)(s / 60 % 60), (int)(s % 60));
    return label;
}
