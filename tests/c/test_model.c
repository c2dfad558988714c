#include "support.h"

#include "model/lines.h"

static void thinning_keeps_every_extreme(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int round = 0; round < 20; round++) {
        fm_series series = {0};
        int64_t time = 0, low = INT64_MAX, high = 0, high_time = 0, value = 0;
        for (int i = 0; i < 5000; i++) {
            time += (int64_t)(random_next(&seed) % 1000);
            value = (int64_t)(random_next(&seed) % 1000000);
            low = FM_MIN(low, value);
            high_time = value > high ? time : high_time;
            high = FM_MAX(high, value);
            assert_ok(fm_series_add(&series, 64, time, value, value));
        }
        assert_in_range(series.points.count, 16, 64);
        fm_point whole, near;
        fm_series_resample(&whole, 1, &series, 0, time);
        assert_int_equal(whole.low, low);
        assert_int_equal(whole.high, high);
        assert_int_equal(whole.last, value);
        fm_series_resample(&near, 1, &series, high_time - series.step, high_time);
        assert_int_equal(near.high, high);
        fm_series_free(&series);
    }
}

static void a_value_holds_until_the_next_and_a_gap_is_unknown(void **state)
{
    (void)state;
    fm_series series = {0};
    assert_ok(fm_series_add(&series, 0, 10, 5, 9));
    assert_ok(fm_series_add(&series, 0, 30, FM_UNKNOWN, FM_UNKNOWN));
    assert_ok(fm_series_add(&series, 0, 40, 0, 0));
    fm_point cells[5];
    fm_series_resample(cells, 5, &series, 0, 50);
    const int64_t highs[] = {FM_UNKNOWN, 9, 5, FM_UNKNOWN, 0};
    for (int i = 0; i < 5; i++)
        assert_int_equal(cells[i].high, highs[i]);
    fm_series_free(&series);
}

static void busy_sites_share_a_budget_that_idle_ones_leave_alone(void **state)
{
    (void)state;
    enum {
        SITES = 20000
    };
    for (uint32_t busy = 1; busy <= SITES; busy += SITES - 1) {
        fm_session *session;
        assert_ok(fm_session_create(&session, 2048));
        for (uint32_t i = 0; i < SITES; i++)
            assert_ok(FM_PUSH(&session->sites, fm_site_blank()));
        for (int64_t second = 0; second < 120; second++)
            for (uint32_t i = 0; i < SITES; i++)
                assert_ok(fm_site_sample(session, i, second * FM_SECOND, i < busy ? second : 7, 0));
        size_t room = 0;
        FM_EACH (site, &session->sites)
            room += site->series.points.capacity;
        const fm_series *first = &session->sites.items[0].series;
        assert_true(room <= (size_t)2048 / 16 * 4096 * 3 / 2);
        assert_int_equal(first->points.count == 120, busy == 1);
        assert_int_equal(fm_series_at(first, 120 * FM_SECOND), 119);
        fm_session_free(session);
    }
}

static void files_are_the_users_or_a_librarys(void **state)
{
    (void)state;
    const char *users[] = {"/scratch/ab/cabinet.py",
                           "/home/a/train.py",
                           "<string>",
                           "/tmp/ipykernel_7/123.py",
                           "/home/a/lib/python3_tools/x.py",
                           "<ipython-input-3-ab>"};
    const char *libraries[] = {
        "/scratch/uu/cuuypyn4vgiqsbd4v6nibctajssyvejy3zzrucvgmjy7nyl32kj2.py",
        "/usr/lib/python3.11/json/decoder.py",
        "<frozen runpy>",
        "/v/lib/python3.14t/os.py",
        "/usr/lib/python3/dist-packages/a.py",
        "/v/lib/python3.12/site-packages/torch/nn/x.py"};
    for (size_t i = 0; i < FM_COUNT(users); i++) {
        assert_int_equal(fm_frame_kind_of(users[i]), FM_FRAME_USER);
        assert_int_equal(fm_frame_kind_of(libraries[i]), FM_FRAME_LIBRARY);
    }
}

static uint32_t call(fm_session *session, uint32_t caller, const char *file, int line)
{
    uint32_t frame, stack;
    fm_frame added = {fm_frame_kind_of(file), line, file, "f", NULL};
    assert_ok(fm_stacks_frame(&frame, &session->stacks, &session->pool, added));
    assert_ok(fm_stacks_push(&stack, &session->stacks, caller, frame));
    return stack;
}

static void hold(fm_session *session, uint32_t stack, uint32_t flags, int64_t bytes)
{
    uint32_t site;
    assert_ok(fm_session_site(&site, session, 0, stack, FM_UNKNOWN, flags));
    session->sites.items[site].at[FM_AT_PEAK] = bytes;
}

static void sites_are_summed_by_user_line(void **state)
{
    (void)state;
    fm_session *session;
    assert_ok(fm_session_create(&session, 0));
    uint32_t user = call(session, call(session, FM_NONE, "/a.py", 1), "/a.py", 2);
    hold(session, call(session, user, "/site-packages/x.py", 3), 0, 300);
    hold(session, user, FM_SITE_ESTIMATED, 100);
    hold(session, user, FM_SITE_INFERRED, 500);
    hold(session, user, FM_SITE_IMPORT, 50);
    hold(session, user, FM_SITE_MAPPED, 9000);
    hold(session, call(session, FM_NONE, "/site-packages/x.py", 4), 0, 10);

    fm_lines lines = {0};
    assert_ok(fm_lines_at(&lines, session, 0, FM_AT_PEAK));
    assert_int_equal(lines.count, 4);
    const fm_line *culprit = fm_lines_culprit(&lines);
    assert_ptr_equal(culprit, &lines.items[1]);
    assert_int_equal(lines.items[1].frame.line, 2);
    assert_int_equal(lines.items[1].bytes, 400);
    assert_true(fm_line_is_estimate(&lines.items[1]));
    assert_string_equal(lines.items[2].frame.file, "<imports>");
    assert_int_equal(lines.items[3].frame.line, 4);
    FM_RELEASE(&lines);
    fm_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinning_keeps_every_extreme),
        cmocka_unit_test(a_value_holds_until_the_next_and_a_gap_is_unknown),
        cmocka_unit_test(busy_sites_share_a_budget_that_idle_ones_leave_alone),
        cmocka_unit_test(files_are_the_users_or_a_librarys),
        cmocka_unit_test(sites_are_summed_by_user_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
