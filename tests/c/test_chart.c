#include "support.h"

#include "model/chart.h"

static uint32_t add_site(fm_session *session, const char *caller, int line, uint32_t flags)
{
    uint32_t frame, stack, site;
    fm_frame outer = {FM_FRAME_USER, 1, "/job.py", caller, NULL};
    fm_frame inner = {FM_FRAME_USER, line, "/job.py", "step", NULL};
    assert_ok(fm_stacks_frame(&frame, &session->stacks, &session->pool, outer));
    assert_ok(fm_stacks_push(&stack, &session->stacks, FM_NONE, frame));
    assert_ok(fm_stacks_frame(&frame, &session->stacks, &session->pool, inner));
    assert_ok(fm_stacks_push(&stack, &session->stacks, stack, frame));
    assert_ok(fm_session_site(&site, session, 0, stack, FM_UNKNOWN, flags));
    return site;
}

static fm_session *create(size_t resolution)
{
    fm_session *session;
    uint32_t space;
    assert_ok(fm_session_create(&session, resolution));
    assert_ok(fm_session_space(&space, session, FM_SPACE_GPU, "gpu0"));
    return session;
}

static void sites_are_stacked_by_line_and_the_peak_is_exact(void **state)
{
    (void)state;
    fm_session *session = create(0);
    uint32_t first = add_site(session, "a", 10, 0), second = add_site(session, "b", 10, 0);
    uint32_t brief = add_site(session, "a", 20, 0), small = add_site(session, "a", 30, 0);
    uint32_t mapped = add_site(session, "a", 40, FM_SITE_MAPPED);
    assert_ok(fm_site_sample(session, first, 0, 100, 100));
    assert_ok(fm_site_sample(session, small, 0, 1, 1));
    assert_ok(fm_site_sample(session, mapped, 0, 9999, 9999));
    assert_ok(fm_site_sample(session, second, 15, 50, 50));
    assert_ok(fm_site_sample(session, second, 18, 20, 20));
    assert_ok(fm_space_sample(session, 0, FM_ALLOCATED, 0, 101, 101));
    assert_ok(fm_space_sample(session, 0, FM_ALLOCATED, 25, 121, 621));
    session->duration = 40;
    session->sites.items[first].at[FM_AT_PEAK] = 121;
    session->sites.items[brief].at[FM_AT_PEAK] = 500;

    fm_chart chart = {0};
    assert_ok(fm_chart_make(&chart, session, 0, 0, 40, 4, 2));
    assert_int_equal(chart.levels[FM_ALLOCATED][2].high, 621);
    assert_int_equal(chart.levels[FM_USED][2].high, FM_UNKNOWN);
    assert_int_equal(chart.bands.count, 2);
    assert_int_equal(chart.bands.items[0].line.frame.line, 20);
    assert_memory_equal(chart.bands.items[0].bytes, ((int64_t[]){0, 0, 500, 0}), 32);
    assert_int_equal(chart.bands.items[1].line.bytes, 150);
    assert_memory_equal(chart.bands.items[1].bytes, ((int64_t[]){100, 150, 121, 120}), 32);
    assert_memory_equal(chart.rest, ((int64_t[]){1, 1, 0, 1}), 32);
    assert_int_equal(fm_chart_make(&chart, session, 0, 0, 40, 0, 2), FM_EINVALID);
    fm_chart_free(&chart);
    fm_session_free(session);
}

/* Sites that trade a fixed total are thinned unequally, yet never stack to another total. */
static void thinned_sites_are_read_at_one_moment(void **state)
{
    (void)state;
    fm_session *session = create(1024);
    uint32_t sites[] = {add_site(session, "a", 1, 0), add_site(session, "a", 2, 0),
                        add_site(session, "a", 3, 0)};
    uint64_t seed = 3;
    int64_t slow = 0;
    for (int64_t time = 0; time < 5000 * FM_SECOND; time += FM_SECOND) {
        int64_t fast = (int64_t)(random_next(&seed) % 500);
        slow = random_next(&seed) % 200 ? slow : (int64_t)(random_next(&seed) % 500);
        int64_t held[] = {slow, fast, 1000 - slow - fast};
        for (size_t i = 0; i < FM_COUNT(sites); i++)
            assert_ok(fm_site_sample(session, sites[i], time, held[i], held[i]));
    }
    fm_chart chart = {0};
    assert_ok(fm_chart_make(&chart, session, 0, 0, session->duration, 200, 2));
    int drawn = 0;
    for (size_t i = 0; i < chart.columns; i++) {
        int64_t sum = chart.bands.items[0].bytes[i] + chart.bands.items[1].bytes[i] + chart.rest[i];
        assert_true(sum == 1000 || (sum == 0 && !drawn));
        drawn += sum > 0;
    }
    assert_true(drawn > 180);
    fm_chart_free(&chart);
    fm_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sites_are_stacked_by_line_and_the_peak_is_exact),
        cmocka_unit_test(thinned_sites_are_read_at_one_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
