#include "analyze/settling.h"

#include <math.h>

#include "base/units.h"

#define BETTER 0.95 /* of the best growing model's error */
#define WHITE 1.4   /* how much more than noise a fitting model may leave */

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
} family;

typedef struct model {
    family family;
    bool settles;
    double parameter;
} model;

static const model models[] = {
    {RAMP, false, 1},      {RAMP, false, 0.94},    {RAMP, false, 0.89},    {POWER, false, 0.8},
    {POWER, false, 0.65},  {POWER, false, 0.5},    {RAMP, true, 0.83},     {RAMP, true, 0.79},
    {RAMP, true, 0.75},    {RAMP, true, 0.7},      {RAMP, true, 0.65},     {RAMP, true, 0.6},
    {RAMP, true, 0.5},     {EXPONENTIAL, true, 3}, {EXPONENTIAL, true, 4}, {EXPONENTIAL, true, 6},
    {LOGARITHM, true, 20}, {LOGARITHM, true, 50},  {LOGARITHM, true, 200},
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

bool fm_settles(const double *values, size_t count, double grace)
{
    if (count < LEAST || count > MOST)
        return false;
    double left[MOST], least[2] = {INFINITY, INFINITY}, noise = 0;
    size_t first = count / 10; /* what comes before may be the start-up, which no model has */
    const model *best = NULL;
    for (const model *shape = models; shape < models + FM_COUNT(models); shape++) {
        bool settles = shape->settles &&
                       (shape->family != RAMP || (0.86 - shape->parameter) * (double)count > grace);
        double error = fit(left, shape, values, first, count);
        if (error < least[settles]) {
            least[settles] = error;
            best = settles ? shape : best;
        }
    }
    if (!best || least[true] >= BETTER * least[false])
        return false;
    /* Steps, teeth and pauses leave more than noise, and are the floor's to judge. */
    fit(left, best, values, first, count);
    for (size_t i = first + LAG; i < count; i++)
        noise += (left[i] - left[i - LAG]) * (left[i] - left[i - LAG]) /
                 (double)(2 * (count - first - LAG));
    double misfit = (values[count - 1] - values[first]) / 100; /* the models are few */
    return least[true] < WHITE * noise + misfit * misfit;
}
