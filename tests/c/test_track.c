#include "support.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "track/history.h"

static const fm_thresholds usual = {80, 95, 100 * FM_MIB, 0.3, INFINITY};

static fm_tracker *start(size_t history)
{
    fm_tracker_options options = {
        .voice.blank = fm_telemetry_event_blank(), .interval_ns = FM_SECOND, .history = history};
    options.voice.blank.session_id = "s";
    options.voice.blank.collector = "c";
    options.voice.blank.host = "h";
    fm_tracker *tracker;
    assert_ok(fm_tracker_open(&tracker, &options));
    fm_tracker_set_thresholds(tracker, &usual);
    fm_supply empty = {{0, 0, 0, 0, 0, FM_UNKNOWN, 1000 * FM_MIB}, 0, NULL, NULL};
    fm_tracker_supply(tracker, &empty, false);
    assert_ok(fm_tracker_start(tracker));
    return tracker;
}

/* A tick on a device of 1000 MiB. */
static void tick(fm_tracker *tracker, int64_t mib, int64_t peak_mib)
{
    int64_t size = mib * FM_MIB;
    fm_supply supply = {
        {size, size, size, 0, size, FM_UNKNOWN, 1000 * FM_MIB}, peak_mib * FM_MIB, NULL, NULL};
    fm_tracker_supply(tracker, &supply, true);
}

static size_t count_of(fm_tracker *tracker, fm_track_kind kind)
{
    fm_track_events events = {0};
    size_t count = 0;
    assert_ok(fm_tracker_select(&events, tracker, &(fm_selection){0}));
    FM_EACH (event, &events)
        count += event->kind == kind;
    fm_track_events_free(&events);
    return count;
}

static void a_ring_keeps_the_latest_through_growth_and_taking(void **state)
{
    (void)state;
    uint64_t seed = 7;
    fm_track_note *note = fm_track_note_new("shared", NULL, NULL);
    for (size_t limit = 1; limit < 700; limit = limit * 3 + 1) {
        fm_ring ring = {.limit = limit};
        int64_t oldest = 0, next = 0;
        for (int step = 0; step < 3000; step++) {
            if (ring.count && random_next(&seed) % 3 == 0) {
                fm_track_event event = fm_ring_take(&ring);
                assert_int_equal(event.time_ns, oldest++);
                fm_track_event_free(&event);
            } else {
                fm_ring_add(&ring, &(fm_track_event){.time_ns = next++, .note = note});
                oldest = FM_MAX(oldest, next - (int64_t)limit);
            }
            assert_int_equal(ring.count, next - oldest);
        }
        fm_ring_free(&ring);
        assert_int_equal(note->references, 1);
    }
    fm_track_note_free(note);
}

static void usage_alerts_come_as_a_level_is_reached(void **state)
{
    (void)state;
    fm_tracker *tracker = start(1000);
    const int64_t hovering[] = {50, 810, 799, 810, 790, 810, 960, 940, 960, 850};
    for (size_t i = 0; i < FM_COUNT(hovering); i++)
        tick(tracker, hovering[i], 0);
    assert_int_equal(count_of(tracker, FM_TRACK_WARNING), 1);
    assert_int_equal(count_of(tracker, FM_TRACK_CRITICAL), 1);
    tick(tracker, 100, 0);
    tick(tracker, 810, 0);
    assert_int_equal(count_of(tracker, FM_TRACK_WARNING), 2);
    /* A spike that only the allocator's own peak shows. */
    tick(tracker, 100, 990);
    assert_int_equal(count_of(tracker, FM_TRACK_CRITICAL), 2);
    assert_int_equal(count_of(tracker, FM_TRACK_PASSED_PEAK), 1);
    fm_tracker_free(tracker);
}

static void only_a_rising_floor_is_sustained_growth(void **state)
{
    (void)state;
    fm_tracker *healthy = start(5000), *leaking = start(5000);
    for (int i = 0; i < 300; i++) {
        int swing = i % 2 * 200;
        tick(healthy, (i > 25 ? 300 : 0) + i / 30 + swing, 0);
        tick(leaking, i + swing, 0);
    }
    assert_int_equal(count_of(healthy, FM_TRACK_GROWTH), 0);
    assert_int_equal(count_of(leaking, FM_TRACK_GROWTH), 1);
    fm_tracker_free(healthy);
    fm_tracker_free(leaking);
}

static void changes_add_up_and_the_peak_is_the_largest_event(void **state)
{
    (void)state;
    uint64_t seed = 11;
    fm_tracker *tracker = start(10000);
    int64_t size = 0, peak = 0, sum = 0, largest = 0;
    for (int i = 0; i < 1000; i++) {
        size = (int64_t)(random_next(&seed) % 500);
        int64_t spike = size + (int64_t)(random_next(&seed) % 400);
        tick(tracker, size, peak = FM_MAX(peak, spike));
    }
    fm_tracker_stop(tracker);
    tick(tracker, 999, 999);
    fm_track_events events = {0};
    assert_ok(fm_tracker_select(&events, tracker, &(fm_selection){0}));
    fm_wording wording = {0};
    FM_EACH (event, &events) {
        if (event->kind == FM_TRACK_ALLOCATION || event->kind == FM_TRACK_DEALLOCATION)
            sum += event->change;
        largest = FM_MAX(largest, event->reading.allocated);
        fm_telemetry_event record;
        assert_ok(fm_wording_render(&record, &wording, fm_tracker_voice(tracker), event));
        assert_ok(fm_telemetry_check(&record));
    }
    fm_tracker_state described;
    fm_tracker_describe(&described, tracker);
    assert_int_equal(sum, size * FM_MIB);
    assert_int_equal(largest, peak * FM_MIB);
    assert_int_equal(described.totals.peak, largest);
    fm_track_note_free(described.health);
    fm_wording_free(&wording);
    fm_track_events_free(&events);
    fm_tracker_free(tracker);
}

static void retries_double_up_to_thirty_seconds(void **state)
{
    (void)state;
    const int64_t delays[] = {1, 2, 4, 8, 16, 30, 30};
    fm_health health;
    assert_ok(fm_health_init(&health));
    for (size_t i = 0; i < FM_COUNT(delays); i++) {
        int64_t before = fm_clock_steady();
        fm_track_note *news = fm_health_update(&health, FM_UNHEALTHY, "gone", "a b");
        assert_in_range(health.retry_at - delays[i] * FM_SECOND, before, fm_clock_steady());
        assert_int_equal(news != NULL, i == 0);
        fm_track_note_free(news);
    }
    fm_track_note *news = fm_health_update(&health, FM_HEALTHY, NULL, NULL);
    assert_non_null(strstr(news->object, "\"collector_previous_failure_count\":7"));
    assert_int_equal(health.retry_at, 0);
    fm_track_note_free(news);
    fm_health_free(&health);
}

static void the_thread_samples_while_events_are_added_and_read(void **state)
{
    (void)state;
    fm_tracker_options options = {
        .place.space = FM_TRACK_HOST, .interval_ns = FM_MILLISECOND / 10, .history = 50};
    fm_tracker *tracker;
    assert_ok(fm_meter_resident(&options.meter));
    assert_ok(fm_tracker_open(&tracker, &options));
    assert_ok(fm_tracker_start(tracker));
    fm_tracker_state described = {0};
    while (described.totals.samples < 100) {
        fm_track_note *scope = fm_track_note_new("step", "main", NULL);
        assert_true(fm_tracker_boundary(tracker, FM_TRACK_PHASE_ENTER, scope));
        assert_true(fm_tracker_boundary(tracker, FM_TRACK_PHASE_EXIT, scope));
        fm_track_note_free(scope);
        fm_tracker_describe(&described, tracker);
        fm_track_note_free(described.health);
    }
    assert_int_equal(described.kept[FM_HISTORY_EVENTS], 50);
    assert_in_range(described.last.allocated, FM_MIB, described.last.total);
    fm_tracker_free(tracker);
}

/* Holds 1 MiB, but for the spikes that it is given. */
typedef struct still_meter {
    _Atomic int64_t spike, glances, most_glances;
} still_meter;

static bool glance_at_still(fm_reading *now, void *self)
{
    still_meter *meter = self;
    if (++meter->glances > meter->most_glances)
        meter->most_glances = meter->glances;
    now->allocated = FM_MIB;
    return true;
}

static int read_still(fm_reading *now, fm_reading *high, void *self, bool is_tick)
{
    (void)is_tick;
    still_meter *meter = self;
    meter->glances = 0;
    now->allocated = FM_MIB;
    high->allocated = atomic_exchange(&meter->spike, FM_UNKNOWN);
    return 0;
}

static fm_track_totals totals_of(fm_tracker *tracker)
{
    fm_tracker_state described;
    fm_tracker_describe(&described, tracker);
    fm_track_note_free(described.health);
    return described.totals;
}

static void a_spike_on_a_still_level_waits_fifty_milliseconds_at_most(void **state)
{
    (void)state;
    const int64_t glances_by_interval[][2] = {{10, 4}, {25, 1}, {30, 0}};
    for (size_t i = 0; i < FM_COUNT(glances_by_interval); i++) {
        still_meter meter = {.spike = FM_UNKNOWN};
        fm_tracker_options options = {
            .meter = {.read = read_still, .glance = glance_at_still, .self = &meter},
            .interval_ns = glances_by_interval[i][0] * FM_MILLISECOND,
            .history = 50};
        fm_tracker *tracker;
        assert_ok(fm_tracker_open(&tracker, &options));
        assert_ok(fm_tracker_start(tracker));
        meter.spike = 5 * FM_MIB;
        for (int64_t enough = totals_of(tracker).samples + 6; totals_of(tracker).samples < enough;)
            usleep(1000);
        assert_int_equal(totals_of(tracker).peak, 5 * FM_MIB);
        assert_int_equal(meter.most_glances, glances_by_interval[i][1]);

        /* A reading on demand is a full one, and so is the stop's. */
        fm_tracker_halt(tracker);
        fm_tracker_read(tracker);
        meter.spike = 9 * FM_MIB;
        fm_tracker_stop(tracker);
        assert_int_equal(totals_of(tracker).peak, 9 * FM_MIB);
        fm_tracker_free(tracker);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_keeps_the_latest_through_growth_and_taking),
        cmocka_unit_test(usage_alerts_come_as_a_level_is_reached),
        cmocka_unit_test(only_a_rising_floor_is_sustained_growth),
        cmocka_unit_test(changes_add_up_and_the_peak_is_the_largest_event),
        cmocka_unit_test(retries_double_up_to_thirty_seconds),
        cmocka_unit_test(the_thread_samples_while_events_are_added_and_read),
        cmocka_unit_test(a_spike_on_a_still_level_waits_fifty_milliseconds_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
