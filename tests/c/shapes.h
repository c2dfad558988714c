/* A seeded generator of memory series whose answer is known: it leaks, or it does not.
 *
 * Each series has a random length, size, start-up and kind of noise. It may move in an allocator's
 * steps, end in a release, and run on a busy machine, where the job's progress comes in bursts.
 */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "base/units.h"
#include "support.h"

typedef enum shape {
    STEADY_LEAK,
    LATE_LEAK,
    RISING_SAWTOOTH,
    EPOCH_STEPS,
    SLOWING_LEAK,
    LEAK_WITH_SPIKES,
    WARM_UP_THEN_LEAK,
    QUICKENING_LEAK,
    LEAK_WITH_A_SHIFT,
    LOADING_THEN_LEAK,
    LEAKS, /* those above leak */
    NOISE = LEAKS,
    SHORT_WARM_UP,
    LONG_WARM_UP,
    FILLING_CACHE,
    FLAT_SAWTOOTH,
    ONE_STEP,
    SET_UP_STEPS,
    SPIKES,
    HUMP,
    WAVES,
    LOGARITHMIC_CACHE,
    HYPERBOLIC_CACHE,
    LATE_CACHE,
    S_CURVE,
    WARM_UP_WITH_TEETH,
    WARM_UP_THEN_STEP,
    SHAPES,
} shape;

static const char *const shape_names[SHAPES] = {"steady leak",
                                                "late leak",
                                                "rising sawtooth",
                                                "step each epoch",
                                                "slowing leak",
                                                "leak + spikes",
                                                "warm-up + leak",
                                                "quickening leak",
                                                "leak + shift",
                                                "loading + leak",
                                                "noise",
                                                "short warm-up",
                                                "long warm-up",
                                                "filling cache",
                                                "flat sawtooth",
                                                "one step",
                                                "set-up steps",
                                                "spikes",
                                                "hump",
                                                "waves",
                                                "log cache",
                                                "hyperbolic cache",
                                                "late cache",
                                                "S-curve",
                                                "warm-up + teeth",
                                                "warm-up + step"};

static inline double uniform(uint64_t *seed, double low, double high)
{
    return low + (high - low) * (double)(uint32_t)random_next(seed) / 0x1p32;
}

static inline double log_uniform(uint64_t *seed, double low, double high)
{
    return exp(uniform(seed, log(low), log(high)));
}

static inline double gaussian(uint64_t *seed)
{
    double radius = sqrt(-2 * log(uniform(seed, 1e-12, 1)));
    return radius * cos(uniform(seed, 0, 2 * M_PI));
}

static inline double ramp(double x, double from, double to)
{
    return fmin(fmax((x - from) / (to - from), 0), 1);
}

static inline double between(double share, double low, double high)
{
    return low + share * (high - low);
}

/* The height at progress `x`, both from 0 to about 1. `a` and `b` are the series' own dice. */
static inline double shape_at(shape kind, double x, double a, double b, uint64_t *seed)
{
    double teeth = 5 * pow(20, a), tooth = fmod(x * teeth, 1);
    switch (kind) {
    case STEADY_LEAK:
        return x;
    case LATE_LEAK:
        return ramp(x, between(a, 0.2, 0.55), 1);
    case RISING_SAWTOOTH:
        return x + between(b, 0.2, 2) * tooth;
    case EPOCH_STEPS:
        return floor(x * teeth) / teeth;
    case SLOWING_LEAK:
        return pow(x, between(a, 0.6, 1));
    case LEAK_WITH_SPIKES:
        return x + (uniform(seed, 0, 1) < 0.02 ? between(b, 1, 4) : 0);
    case WARM_UP_THEN_LEAK:
        return x + 0.3 * pow(30, b) * (1 - exp(-x * between(a, 15, 100)));
    case QUICKENING_LEAK:
        return pow(x, between(a, 1.2, 2.5));
    case LEAK_WITH_A_SHIFT:
        return x + (x > between(a, 0.15, 0.8)) * between(b, -0.3, 1.5);
    case LOADING_THEN_LEAK:
        return x + (x < between(a, 0.05, 0.25)) * between(b, 0.5, 4);
    case SHORT_WARM_UP:
        return ramp(x, 0, between(a, 0.02, 0.2));
    case LONG_WARM_UP:
        return ramp(x, 0, between(a, 0.3, 0.65));
    case FILLING_CACHE:
        return 1 - exp(-x * between(a, 3.5, 10));
    case FLAT_SAWTOOTH:
        return fmod(x * 2.2 * pow(40, a), 1);
    case ONE_STEP:
        return ramp(x, a * 0.95, a * 0.95 + 0.001 + b * 0.04);
    case SET_UP_STEPS:
        return ((x > a * 0.3) + (x > 0.3 + b * 0.3) + (x > 0.6 + a * b * 0.3)) / 3.0;
    case SPIKES:
        return uniform(seed, 0, 1) < 0.02 ? between(b, 1, 4) : 0;
    case HUMP:
        return x < between(a, 0.1, 0.45) ? x / between(a, 0.1, 0.45) : 0;
    case WAVES:
        return (1 + sin(2 * M_PI * (x * between(a, 2.5, 20) + b))) / 2;
    case LOGARITHMIC_CACHE:
        return log1p(20 * pow(250, a) * x) / log1p(20 * pow(250, a));
    case HYPERBOLIC_CACHE:
        return x / (x + 0.02 * pow(10, a));
    case LATE_CACHE:
        return 1 - exp(-fmax(x - between(a, 0.1, 0.5), 0) * between(b, 8, 20));
    case S_CURVE:
        return 1 / (1 + exp((between(a, 0.15, 0.5) - x) * between(b, 10, 40)));
    case WARM_UP_WITH_TEETH:
        return ramp(x, 0, between(b, 0.05, 0.5)) + 0.5 * tooth;
    case WARM_UP_THEN_STEP:
        return ramp(x, 0, between(a, 0.05, 0.4)) + 0.6 * (x > between(b, 0.5, 0.97));
    default:
        return 0;
    }
}

/* Normal, even, one-sided or heavy-tailed, each with a deviation of about 1. */
static inline double noise_of(int kind, uint64_t *seed)
{
    switch (kind) {
    case 0:
        return uniform(seed, -1.7, 1.7);
    case 1:
        return -log(uniform(seed, 1e-12, 1)) - 1;
    case 2:
        return gaussian(seed) * (uniform(seed, 0, 1) < 0.03 ? 4 : 0.8);
    default:
        return gaussian(seed);
    }
}

/* Fills `count` readings, a tenth of a second apart. */
static inline void shape_generate(int64_t *times, int64_t *values, size_t count, shape kind,
                                  uint64_t *seed)
{
    double a = uniform(seed, 0, 1), b = uniform(seed, 0, 1);
    double base = log_uniform(seed, 200, 20000) * FM_MIB;
    double size = fmax(base * log_uniform(seed, 0.15, 3), 100 * FM_MIB);
    double noise = size * log_uniform(seed, 0.001, kind == NOISE ? 0.3 : 0.05), drift = 0;
    double memory = uniform(seed, 0, 0.8); /* of the noise, from one reading to the next */
    size_t start_up =
        uniform(seed, 0, 1) < 0.5 ? 0 : (size_t)(uniform(seed, 0, 0.08) * (double)count);
    size_t release =
        uniform(seed, 0, 1) < 0.7 ? 0 : (size_t)(uniform(seed, 0, 0.04) * (double)count);
    /* A logarithm in a job that speeds up is the very curve of a leak, so it has no known answer.
     */
    bool busy = uniform(seed, 0, 1) < 0.5 && kind != LOGARITHMIC_CACHE;
    int noise_kind = (int)uniform(seed, 0, 5);
    double grain = uniform(seed, 0, 1) < 0.25 ? size / log_uniform(seed, 15, 200) : 1;

    /* `values` first holds the progress. The speed changes about 30 times, and is at times 0. */
    double progress = 0, speed = 1;
    size_t end = count - release;
    for (size_t i = start_up; i < end; i++) {
        if (busy && uniform(seed, 0, (double)count) < 30)
            speed = uniform(seed, 0, 1) < 0.1 ? 0.01 : log_uniform(seed, 0.25, 1);
        values[i] = (int64_t)(progress += speed * 1000);
    }
    for (size_t i = 0; i < count; i++) {
        double level = i < start_up ? base * (double)(i + 1) / (double)start_up : base;
        if (i >= start_up && i < end)
            level += size * shape_at(kind, (double)values[i] / (progress + 1), a, b, seed);
        drift = memory * drift + sqrt(1 - memory * memory) * noise_of(noise_kind, seed);
        times[i] = (int64_t)i * 100 * FM_MILLISECOND;
        values[i] = (int64_t)fmax(ceil((level + noise * drift) / grain) * grain, 0);
    }
}
