#include "support.h"

#include <stdio.h>
#include <string.h>

#include "analyze/findings.h"
#include "model/phases.h"

#define TICK (100 * FM_MILLISECOND)
#define EPOCH (1700000000 * FM_SECOND)

/* One rank on a host of its own. Times are true ones, in seconds. */
typedef struct plan {
    int start, end;
    int rise; /* or 0 for none */
    int skew;
    bool phases;
} plan;

static void add_rank(fm_job *job, int rank, plan what)
{
    fm_session *session;
    uint32_t space, phase;
    char host[16];
    assert_ok(fm_session_create(&session, 0));
    snprintf(host, sizeof host, "node%d", rank);
    assert_ok(fm_pool_keep(&session->host, &session->pool, host));
    session->status = FM_COMPLETED;
    session->interval = TICK;
    session->start_unix_ns = EPOCH + (what.start + what.skew) * FM_SECOND;
    fm_process process = fm_process_blank();
    process.rank = rank;
    assert_ok(FM_PUSH(&session->processes, process));
    assert_ok(fm_session_space(&space, session, FM_SPACE_GPU, "gpu0"));
    assert_ok(fm_session_phase(&phase, session, FM_NONE, "step"));
    for (int tick = what.start * 10; tick <= what.end * 10; tick++) {
        int64_t time = (tick - what.start * 10) * TICK;
        int64_t level = time < 2 * FM_SECOND ? 0 : 4 * FM_GIB + tick % 7 * 100 * FM_MIB;
        level += tick == 412 + 7 * rank ? 200 * FM_MIB : 0; /* a record, but no rise */
        level += what.rise && tick > what.rise * 10 ? 2 * FM_GIB : 0;
        assert_ok(fm_space_sample(session, space, FM_ALLOCATED, time, level, level));
        if (what.phases && tick >= 300 && tick % 50 == 0)
            assert_ok(FM_PUSH(&session->spans, (fm_span){phase, 0, 0, time - FM_SECOND, time}));
    }
    assert_ok(fm_job_add(job, session));
}

/* The rank that is named as first, or -1; and its lead to the nearest second. */
static int first_of(int64_t *lead, const plan *plans, int count)
{
    fm_job job = {0};
    fm_findings findings = {0};
    int rank = -1;
    for (int i = 0; i < count; i++)
        add_rank(&job, i, plans[i]);
    assert_ok(fm_analyze(&findings, &job));
    FM_EACH (finding, &findings.list) {
        if (strcmp(finding->kind, "first_rank") == 0) {
            rank = finding->rank;
            *lead = (finding->evidence[0].value + FM_SECOND / 2) / FM_SECOND;
        }
    }
    fm_findings_free(&findings);
    fm_job_free(&job);
    return rank;
}

static void assert_first(const plan plans[3], int rank, int64_t lead)
{
    int64_t found = FM_UNKNOWN;
    assert_int_equal(first_of(&found, plans, 3), rank);
    assert_int_equal(found, lead);
}

static void skew_does_not_change_the_order(void **state)
{
    (void)state;
    assert_first((plan[]){{0, 100, 65, -30, 0}, {0, 100, 60, 3600, 0}, {0, 100, 66, 0, 0}}, 1, 5);
}

static void a_late_start_is_not_skew(void **state)
{
    (void)state;
    assert_first((plan[]){{0, 100, 60, 0, 0}, {20, 100, 65, 0, 0}, {0, 100, 66, 0, 0}}, 0, 5);
}

static void phases_settle_what_starts_and_ends_cannot(void **state)
{
    (void)state;
    assert_first((plan[]){{0, 100, 65, 0, 1}, {20, 120, 60, 7, 1}, {10, 130, 66, -9, 1}}, 1, 5);
}

static void start_up_and_a_rise_of_all_name_nobody(void **state)
{
    (void)state;
    assert_first((plan[]){{0, 100, 0, 0, 0}, {20, 100, 0, 0, 0}, {9, 100, 0, 50, 0}}, -1, -1);
    assert_first((plan[]){{0, 100, 60, 0, 0}, {0, 100, 60, 9, 0}, {0, 100, 60, 0, 0}}, -1, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skew_does_not_change_the_order),
        cmocka_unit_test(a_late_start_is_not_skew),
        cmocka_unit_test(phases_settle_what_starts_and_ends_cannot),
        cmocka_unit_test(start_up_and_a_rise_of_all_name_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
