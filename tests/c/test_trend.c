/* The trend detector against generated series. With --series SEED COUNT it prints that many of each
 * shape instead, for bench/verdicts.py. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analyze/stats.h"
#include "analyze/trend.h"
#include "shapes.h"

enum {
    MOST = 1000000,
    EACH = 200
};

static int64_t times[MOST], values[MOST];

static fm_trend trend_of(size_t count)
{
    fm_trend trend;
    assert_ok(fm_trend_of_readings(&trend, times, values, count));
    return trend;
}

static int count_alarms(shape kind, uint64_t seed)
{
    int alarms = 0;
    for (int i = 0; i < EACH; i++) {
        size_t count = (size_t)log_uniform(&seed, 300, 6000);
        shape_generate(times, values, count, kind, &seed);
        alarms += trend_of(count).verdict == FM_TREND_GROWING;
    }
    return alarms;
}

static void finds_leaks_and_spares_the_healthy(void **state)
{
    (void)state;
    int found = 0, false_alarms = 0;
    for (shape kind = 0; kind < SHAPES; kind++) {
        int alarms = count_alarms(kind, 1 + kind);
        *(kind < LEAKS ? &found : &false_alarms) += alarms;
        if (kind < LEAKS ? alarms < EACH * 85 / 100 : alarms > EACH * 8 / 100)
            fail_msg("%s: %d alarms in %d", shape_names[kind], alarms, EACH);
    }
    assert_true(found * 100 >= 95 * EACH * LEAKS);
    assert_true(false_alarms * 100 < EACH * (SHAPES - LEAKS));
}

static void the_dice_cover_their_range(void **state)
{
    (void)state;
    int tenths[10] = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++)
        tenths[(int)uniform(&seed, 0, 10)]++;
    for (int i = 0; i < 10; i++)
        assert_in_range(tenths[i], 900, 1100);
}

static void judges_a_million_readings(void **state)
{
    (void)state;
    uint64_t seed = 7;
    shape_generate(times, values, MOST, RISING_SAWTOOTH, &seed);
    assert_int_equal(trend_of(MOST).verdict, FM_TREND_GROWING);
    shape_generate(times, values, MOST, NOISE, &seed);
    assert_int_equal(trend_of(MOST).verdict, FM_TREND_NONE);
}

/* 8 GiB of set-up, then 10 MiB a second for 80 s, then a release. */
static void the_rate_leaves_out_the_set_up(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 1000; i++) {
        times[i] = 5 * FM_SECOND + i * FM_SECOND / 10;
        values[i] = i < 150 ? i * 8 * FM_GIB / 150 : 8 * FM_GIB + (i < 950 ? i - 150 : 0) * FM_MIB;
    }
    fm_trend trend = trend_of(1000);
    assert_int_equal(trend.verdict, FM_TREND_GROWING);
    assert_true(trend.released);
    assert_in_range(trend.rate, 9.8 * FM_MIB, 10.2 * FM_MIB);
    assert_in_range(trend.growth, 760 * FM_MIB, 880 * FM_MIB);
    assert_in_range(trend.from, 19 * FM_SECOND, 22 * FM_SECOND);
    assert_in_range(trend.to, 99 * FM_SECOND, 101 * FM_SECOND);
}

static void growth_shows_through_dips_and_tall_teeth(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 300; i++) {
        times[i] = i * FM_SECOND;
        values[i] = i == 200 ? 0 : FM_GIB + i * FM_MIB;
    }
    assert_int_equal(trend_of(300).verdict, FM_TREND_GROWING);
    for (int64_t i = 0; i < 300; i++)
        values[i] = FM_GIB + i * FM_MIB + (i % 25 > 7 ? 4 * FM_GIB : 0);
    assert_int_equal(trend_of(300).verdict, FM_TREND_GROWING);
}

static void growth_shows_through_evaluations_and_resized_tables(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 600; i++) {
        times[i] = i * FM_SECOND;
        values[i] = FM_GIB + i * FM_MIB + (i % 200 > 60 && i % 200 < 100 ? 600 * FM_MIB : 0);
    }
    assert_int_equal(trend_of(600).verdict, FM_TREND_GROWING);
    for (int64_t i = 0; i < 600; i++)
        values[i] = FM_GIB + (i + (i > 420 ? 160 : 0) + (i > 420 && i < 440 ? 170 : 0)) * FM_MIB;
    assert_int_equal(trend_of(600).verdict, FM_TREND_GROWING);
}

static double steady(double x)
{
    return x;
}

static double square_root(double x)
{
    return sqrt(x);
}

static double long_warm_up(double x)
{
    return fmin(x / 0.8, 1);
}

static double logarithm(double x)
{
    return log1p(50 * x) / log(51);
}

/* In 20 series with noise of up to 5% of the growth. */
static int count_noisy_alarms(double (*curve)(double))
{
    uint64_t seed = 3;
    int alarms = 0;
    for (int round = 1; round <= 20; round++) {
        for (int64_t i = 0; i < 300; i++) {
            double height = 2 + curve((double)i / 300) + 0.0025 * round * gaussian(&seed);
            times[i] = i * FM_SECOND;
            values[i] = (int64_t)(height * FM_GIB);
        }
        alarms += trend_of(300).verdict == FM_TREND_GROWING;
    }
    return alarms;
}

static void noise_does_not_hide_that_growth_has_ended(void **state)
{
    (void)state;
    assert_int_equal(count_noisy_alarms(long_warm_up), 0);
    assert_int_equal(count_noisy_alarms(logarithm), 0);
    assert_int_equal(count_noisy_alarms(steady), 20);
    assert_in_range(count_noisy_alarms(square_root), 19, 20);
}

static void too_little_data_is_not_judged(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 100; i++) {
        times[i] = i * 5 * FM_MILLISECOND;
        values[i] = i * 10 * FM_MIB;
    }
    assert_int_equal(trend_of(100).verdict, FM_TREND_TOO_SHORT);
    for (int64_t i = 0; i < 3; i++)
        times[i] = i * 60 * FM_SECOND;
    assert_int_equal(trend_of(3).verdict, FM_TREND_TOO_SHORT);
    assert_int_equal(trend_of(0).verdict, FM_TREND_TOO_SHORT);
}

static void unknown_readings_are_not_zero(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 400; i++) {
        times[i] = i * FM_SECOND;
        values[i] = i % 100 > 90 ? FM_UNKNOWN : FM_GIB + i * FM_MIB;
    }
    assert_in_range(trend_of(390).rate, 0.95 * FM_MIB, 1.05 * FM_MIB);
}

static void statistics_ignore_wild_values(void **state)
{
    (void)state;
    double line[] = {0, 2, 4, 900, 8, 10, 12};
    assert_true(fm_stats_slope(line, FM_COUNT(line)) == 2);
    assert_true(fm_stats_median(line, FM_COUNT(line)) == 8);
    assert_true(fm_stats_quantile(line, FM_COUNT(line), 0.25) == 3);
    assert_true(fm_stats_deviation(line, FM_COUNT(line), 8) == 4);
    assert_true(isnan(fm_stats_median(line, 0)));
}

static void selection_and_running_medians_agree_with_sorting(void **state)
{
    (void)state;
    uint64_t seed = 11;
    for (int round = 0; round < 500; round++) {
        double readings[80], medians[80], window[80];
        size_t count = random_next(&seed) % 81, reach = random_next(&seed) % 32;
        for (size_t i = 0; i < count; i++)
            readings[i] = (double)(random_next(&seed) % (round % 2 ? 5 : 1000));
        fm_stats_running_median(medians, readings, count, reach);
        double share = (double)(round % 11) / 10;
        for (size_t i = 0; i < count; i++)
            window[i] = readings[i];
        double selected = fm_stats_select(window, count, share);
        assert_true(!count || selected == fm_stats_quantile(window, count, share));
        for (size_t i = 0; i < count; i++) {
            size_t size = 0;
            for (size_t j = i - FM_MIN(i, reach); j <= i + reach && j < count; j++)
                window[size++] = readings[j];
            assert_true(medians[i] == fm_stats_median(window, size));
        }
    }
}

/* A line for each: whether it leaks, whether that was the verdict, and its readings. */
static void print_series(uint64_t seed, long each)
{
    for (long i = 0; i < each * SHAPES; i++) {
        shape kind = (shape)(i % SHAPES);
        size_t count = (size_t)log_uniform(&seed, 300, 3000);
        shape_generate(times, values, count, kind, &seed);
        printf("%d %d", kind < LEAKS, trend_of(count).verdict == FM_TREND_GROWING);
        for (size_t j = 0; j < count; j++)
            printf(" %" PRId64, values[j]);
        putchar('\n');
    }
}

int main(int count, char **words)
{
    if (count == 4 && strcmp(words[1], "--series") == 0) {
        print_series(strtoull(words[2], NULL, 10), strtol(words[3], NULL, 10));
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_leaks_and_spares_the_healthy),
        cmocka_unit_test(the_dice_cover_their_range),
        cmocka_unit_test(judges_a_million_readings),
        cmocka_unit_test(the_rate_leaves_out_the_set_up),
        cmocka_unit_test(growth_shows_through_dips_and_tall_teeth),
        cmocka_unit_test(growth_shows_through_evaluations_and_resized_tables),
        cmocka_unit_test(noise_does_not_hide_that_growth_has_ended),
        cmocka_unit_test(too_little_data_is_not_judged),
        cmocka_unit_test(unknown_readings_are_not_zero),
        cmocka_unit_test(statistics_ignore_wild_values),
        cmocka_unit_test(selection_and_running_medians_agree_with_sorting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
