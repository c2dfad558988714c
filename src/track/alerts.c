#include "track/alerts.h"

/* A condition ends only below this share of its threshold, so that hovering raises one alert. */
#define RELEASE 0.97
/* One small tensor strands nearly all of its segment, which harms nobody. */
#define STRANDED_MIN (64 * FM_MIB)

enum {
    WINDOW_TICKS = 10,
    SUSTAINED_RISES = 5
};

static bool begins(bool *lasting, bool holds, double value, double threshold)
{
    bool began = holds && !*lasting;
    *lasting = holds || (*lasting && value >= threshold * RELEASE);
    return began;
}

static bool has_grown(fm_growth *growth, int64_t allocated, double threshold)
{
    growth->low = growth->ticks ? FM_MIN(growth->low, allocated) : allocated;
    if (++growth->ticks < WINDOW_TICKS)
        return false;
    growth->ticks = 0;
    int64_t rise = growth->has_floor ? growth->low - growth->floor : 0;
    if (rise < -growth->risen / 16 || growth->risen + rise < 0) {
        *growth = (fm_growth){.low = growth->low};
    } else {
        growth->rises += rise > 0;
        growth->risen += rise;
        growth->largest_rise = FM_MAX(growth->largest_rise, rise);
    }
    growth->floor = growth->low;
    growth->has_floor = true;
    /* One step, such as loading a model, is no trend. */
    bool began = !growth->told && growth->rises >= SUSTAINED_RISES &&
                 (double)(growth->risen - growth->largest_rise) > threshold;
    growth->told |= began;
    return began;
}

FM_HOT size_t fm_alerts_judge(fm_alert out[FM_ALERTS_MAX], fm_alerts *alerts,
                              const fm_thresholds *thresholds, const fm_alert_input *input)
{
    size_t count = 0;
    int64_t load = FM_MAX(fm_reading_load(&input->now), input->high);
    if (fm_known(load) && input->now.total > 0) {
        double percent = 100 * (double)load / (double)input->now.total;
        double warn = thresholds->warning_percent, critical = thresholds->critical_percent;
        bool warns = begins(&alerts->warning, percent >= warn, percent, warn);
        if (begins(&alerts->critical, percent >= critical, percent, critical))
            out[count++] = (fm_alert){FM_TRACK_CRITICAL, percent};
        else if (warns && !alerts->critical)
            out[count++] = (fm_alert){FM_TRACK_WARNING, percent};
    }
    if (!fm_known(input->now.allocated))
        return count;
    if (input->new_peak && (double)input->change > thresholds->growth_bytes)
        out[count++] = (fm_alert){FM_TRACK_LARGE_STEP, (double)input->change};
    if (has_grown(&alerts->growth, input->now.allocated, thresholds->growth_bytes))
        out[count++] = (fm_alert){FM_TRACK_GROWTH, (double)alerts->growth.risen};
    if (fm_known(input->inactive) && input->inactive_of > 0) {
        double ratio = (double)input->inactive / (double)input->inactive_of;
        bool holds = ratio > thresholds->fragmentation && input->inactive >= STRANDED_MIN;
        if (begins(&alerts->fragmented, holds, ratio, thresholds->fragmentation))
            out[count++] = (fm_alert){FM_TRACK_FRAGMENTATION, ratio};
    }
    double high = (double)input->high, limit = thresholds->limit_bytes;
    if (begins(&alerts->over_limit, high > limit, high, limit))
        out[count++] = (fm_alert){FM_TRACK_OVER_LIMIT, limit};
    return count;
}

void fm_alerts_rearm(fm_alerts *alerts, const fm_thresholds *before, const fm_thresholds *after)
{
    alerts->warning &= before->warning_percent == after->warning_percent;
    alerts->critical &= before->critical_percent == after->critical_percent;
    alerts->growth.told &= before->growth_bytes == after->growth_bytes;
    alerts->fragmented &= before->fragmentation == after->fragmentation;
    alerts->over_limit &= before->limit_bytes == after->limit_bytes;
}
