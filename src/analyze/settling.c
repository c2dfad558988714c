#include "analyze/settling.h"

#include <math.h>

#include "analyze/stats.h"
#include "base/units.h"

#define WHITE 1.4 /* how much more than noise a fitting model may leave */

enum {
    MOST = 256,
    LEAST = 32,
    LAG = 6, /* readings, beyond which noise has forgotten itself */
};

typedef enum family {
    RAMP, /* flat from that share of the time on */
    POWER,
    EXPONENTIAL,
    LOGARITHM,
    HYPERBOLA,
} family;

typedef struct model {
    family family;
    bool settles;
    double parameter;
} model;

static const model models[] = {
    {RAMP, false, 1},        {RAMP, false, 0.94},     {RAMP, false, 0.89},
    {POWER, false, 0.8},     {POWER, false, 0.65},    {POWER, false, 0.5},
    {RAMP, true, 0.83},      {RAMP, true, 0.79},      {RAMP, true, 0.75},
    {RAMP, true, 0.7},       {RAMP, true, 0.65},      {RAMP, true, 0.6},
    {RAMP, true, 0.5},       {EXPONENTIAL, true, 3},  {EXPONENTIAL, true, 4},
    {EXPONENTIAL, true, 6},  {LOGARITHM, true, 12},   {LOGARITHM, true, 25},
    {LOGARITHM, true, 60},   {LOGARITHM, true, 200},  {HYPERBOLA, true, 0.3},
    {HYPERBOLA, true, 0.12}, {HYPERBOLA, true, 0.03}, {EXPONENTIAL, true, 9},
};

static double height(const model *shape, double x)
{
    switch (shape->family) {
    case RAMP:
        return fmin(x, shape->parameter);
    case POWER:
        return pow(x, shape->parameter);
    case EXPONENTIAL:
        return -exp(-shape->parameter * x);
    case HYPERBOLA:
        return x / (x + shape->parameter);
    default:
        return log1p(shape->parameter * x);
    }
}

/* Fits by least squares from reading `first` on, and gives the mean square of what is left. */
static double fit(double *left, const model *shape, const double *values, size_t first,
                  size_t count)
{
    double n = (double)(count - first), mean_x = 0, mean_y = 0, xx = 0, xy = 0, sum = 0;
    for (size_t i = first; i < count; i++) {
        left[i] = height(shape, (double)i / (double)count);
        mean_x += left[i] / n;
        mean_y += values[i] / n;
    }
    for (size_t i = first; i < count; i++) {
        xx += (left[i] - mean_x) * (left[i] - mean_x);
        xy += (left[i] - mean_x) * (values[i] - mean_y);
    }
    for (size_t i = first; i < count; i++) {
        left[i] = values[i] - mean_y - xy / xx * (left[i] - mean_x);
        sum += left[i] * left[i];
    }
    return sum / n;
}

static double noise_in(const double *left, size_t first, size_t count)
{
    double sum = 0;
    for (size_t i = first + LAG; i < count; i++)
        sum += (left[i] - left[i - LAG]) * (left[i] - left[i - LAG]);
    return sum / (double)(2 * (count - first - LAG));
}

/* A slow leak after a large warm-up fits a settling model well as a whole, but it ends in a rising
 * line, which the model misses. `left` is what that model left. */
static bool ends_straight(double *left, const double *values, size_t count)
{
    static const model line = {RAMP, false, 1};
    size_t first = count * 2 / 5, rest = count - first;
    double missed = fm_stats_spread(left + first, rest).deviation;
    double error = fit(left, &line, values, first, count);
    double rise = fm_stats_fit(NULL, values + first, rest).slope * (double)rest;
    return rise > 3 * sqrt(error) && missed * missed > 1.3 * error &&
           error < WHITE * noise_in(left, first, count) + pow(rise / 80, 2);
}

/* The share of the best growing model's error that a settling one must stay under. */
static double margin(const model *growing, const double *left, size_t count)
{
    size_t rises = 0;
    for (size_t i = 1; i < count; i++)
        rises += left[i] > left[i - 1];
    if (8 * rises > 5 * count) /* teeth, which do not average out as noise does */
        return 0.9;
    /* Where even the growing model slows a good deal, a tie goes to the job. */
    return growing->family == POWER && growing->parameter < 0.7 ? 1.02 : 0.99;
}

bool fm_settles(const double *values, size_t count, double grace)
{
    if (count < LEAST || count > MOST)
        return false;
    double left[MOST], least[2] = {INFINITY, INFINITY};
    size_t first = count / 10; /* what comes before may be the start-up, which no model has */
    const model *best[2] = {NULL, NULL};
    for (const model *shape = models; shape < models + FM_COUNT(models); shape++) {
        bool settles = shape->settles &&
                       (shape->family != RAMP || (0.86 - shape->parameter) * (double)count > grace);
        double error = fit(left, shape, values, first, count);
        if (error < least[settles]) {
            least[settles] = error;
            best[settles] = shape;
        }
    }
    if (!best[true] || !best[false])
        return false;
    fit(left, best[true], values, first, count);
    if (least[true] >= margin(best[false], left + first, count - first) * least[false])
        return false;
    /* Steps and pauses leave more than noise, and are the floor's to judge. But the models are few,
     * and a curve that is far the better may also have been bent by a busy machine. */
    bool curved = best[true]->family != RAMP && least[true] < 0.7 * least[false];
    double misfit = (values[count - 1] - values[first]) * (curved ? 0.04 : 0.01);
    return least[true] < WHITE * noise_in(left, first, count) + misfit * misfit &&
           !ends_straight(left, values, count);
}
