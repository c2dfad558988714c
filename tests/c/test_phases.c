/* Phases of a source that has only spans and series. */
#include "support.h"

#include "model/phases.h"

static void peaks_come_from_the_samples_inside_each_span(void **state)
{
    (void)state;
    fm_session *session;
    uint32_t space, outer, inner, early;
    assert_int_equal(fm_session_create(&session, 0), 0);
    assert_int_equal(fm_session_space(&space, session, FM_SPACE_GPU, "gpu0"), 0);
    const int64_t used[] = {900, 100, 500, 200, 700, 300};
    for (size_t i = 0; i < FM_COUNT(used); i++)
        assert_int_equal(
            fm_space_sample(session, space, FM_USED, 10 * (int64_t)(i + 1), used[i], used[i]), 0);
    assert_int_equal(fm_session_phase(&outer, session, FM_NONE, "outer"), 0);
    assert_int_equal(fm_session_phase(&inner, session, outer, "inner"), 0);
    assert_int_equal(fm_session_phase(&early, session, FM_NONE, "early"), 0);
    const fm_span spans[] = {{early, FM_NONE, 1, 0, 5},
                             {outer, FM_NONE, 1, 20, FM_UNKNOWN},
                             {inner, FM_NONE, 1, 25, 35},
                             {inner, FM_NONE, 2, 26, 45}};
    for (size_t i = 0; i < FM_COUNT(spans); i++)
        assert_int_equal(FM_PUSH(&session->spans, spans[i]), 0);

    fm_phase_summary summary = {0};
    assert_int_equal(fm_phases_summarise(&summary, session), 0);
    const fm_phase_total *totals = summary.phases.items;
    const fm_phase_peak *peaks = summary.peaks.items;
    assert_int_equal(totals[outer].time, 40);
    assert_int_equal(totals[outer].open, 1);
    assert_int_equal(peaks[totals[outer].first_peak].levels[FM_USED], 700);
    assert_int_equal(totals[inner].time, 29);
    assert_int_equal(peaks[totals[inner].first_peak].levels[FM_USED], 500);
    assert_int_equal(peaks[totals[inner].first_peak].levels[FM_ALLOCATED], FM_UNKNOWN);
    assert_int_equal(totals[early].peak_count, 0);
    fm_phase_summary_free(&summary);
    fm_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(peaks_come_from_the_samples_inside_each_span),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
