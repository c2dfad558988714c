#include "scene.h"

#include <stdio.h>
#include <string.h>

#include "model/phases.h"
#include "model/ranks.h"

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

/* A process of a rank, and its share of the scene's space. */
static uint32_t add_attempt(scene *s, int rank, int64_t first_tick, int64_t last_tick)
{
    uint32_t share;
    fm_process process = fm_process_blank();
    process.rank = rank;
    process.start = first_tick * TENTH;
    process.end = last_tick * TENTH;
    assert_ok(FM_PUSH(&s->session->processes, process));
    assert_ok(
        fm_session_share(&share, s->session, (uint32_t)s->session->processes.count - 1, s->space));
    return share;
}

static void share_at(scene *s, uint32_t share, fm_level level, int64_t tick, int64_t mib)
{
    assert_ok(fm_share_sample(s->session, share, level, tick * TENTH, mib * FM_MIB, mib * FM_MIB));
}

/* The model stands ready for 15 s, and the ranks then take their first step 0.5 s apart. */
static void add_slow_starters(scene *s, int64_t rise_mib)
{
    add_space(s, FM_SPACE_GPU, 10000);
    for (int rank = 0; rank < 2; rank++) {
        uint32_t site, share = add_attempt(s, rank, 0, TICKS);
        uint32_t stack = called_from(s, stack_at(s, 9), "/p/torch/optim/adam.py", "step");
        int64_t step = 170 + 5 * rank;
        share_at(s, share, FM_ALLOCATED, 20, 200);
        share_at(s, share, FM_ALLOCATED, step, 800);
        share_at(s, share, FM_ALLOCATED, 280 - 30 * rank, 800 + rise_mib);
        assert_ok(fm_session_site(&site, s->session, s->space, stack, rank, 0));
        assert_ok(fm_site_sample(s->session, site, step * TENTH, 400 * FM_MIB, 0));
    }
}

static void the_first_step_is_start_up(void **state)
{
    add_slow_starters(*state, 0);
    assert_int_equal(analyze(*state), 0);
}

static void and_no_part_of_a_later_rise(void **state)
{
    add_slow_starters(*state, 300);
    const fm_finding *first = only(*state, "first_rank", FM_INFO);
    assert_int_equal(first->rank, 1);
    assert_int_equal(first->bytes, 300 * FM_MIB);
    assert_int_equal(first->evidence[0].value, 3 * FM_SECOND);
}

static fm_rank tightest_of(scene *s)
{
    fm_ranks ranks = {0};
    assert_ok(fm_ranks_gather(&ranks, &s->job));
    fm_rank found = ranks.tightest ? *ranks.tightest : (fm_rank){.rank = FM_UNKNOWN};
    fm_ranks_free(&ranks);
    return found;
}

static void a_peak_that_the_driver_missed_is_the_ranks(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    uint32_t share = add_attempt(s, 0, 0, TICKS);
    share_at(s, share, FM_USED, 0, 1500);
    share_at(s, share, FM_RESERVED, 0, 9000);
    read_at(s, FM_USED, 0, 9500);
    assert_int_equal(tightest_of(s).peak, 9500 * FM_MIB);
    share_at(s, add_attempt(s, 1, 0, TICKS), FM_USED, 0, 300);
    assert_int_equal(tightest_of(s).peak, 9000 * FM_MIB);
}

static void a_restart_that_never_reached_the_card_does_not_hide_it(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    share_at(s, add_attempt(s, 0, 0, 100), FM_USED, 0, 990);
    add_space(s, FM_SPACE_HOST, 10000);
    share_at(s, add_attempt(s, 0, 110, 200), FM_USED, 110, 600);
    assert_int_equal(tightest_of(s).headroom, 10 * FM_MIB);
    assert_int_equal(tightest_of(s).restarts, 1);
}

static void tasks_on_one_host_share_its_room(void **state)
{
    scene *s = *state;
    for (int rank = 0; rank < 2; rank++) {
        if (rank)
            add_session(s);
        s->session->host = "node";
        add_space(s, FM_SPACE_HOST, 10000);
        share_at(s, add_attempt(s, rank, 0, TICKS), FM_USED, 0, 3000 + 1000 * rank);
        read_at(s, FM_EVERYONE, 0, 7100 - 50 * rank);
    }
    assert_int_equal(tightest_of(s).rank, 1);
    assert_int_equal(tightest_of(s).headroom, 2900 * FM_MIB);
}

static void a_rank_that_climbs_without_settling_has_risen_too(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    uint32_t late = add_attempt(s, 0, 0, TICKS), all_along = add_attempt(s, 1, 0, TICKS);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        share_at(s, late, FM_ALLOCATED, tick, 500 + 10 * FM_MAX(tick - 150, 0));
        share_at(s, all_along, FM_ALLOCATED, tick, 10 * tick);
    }
    analyze(s);
    assert_null(fm_findings_about(&s->findings, "first_rank", s->session, s->space));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skew_does_not_change_the_order),
        cmocka_unit_test(a_late_start_is_not_skew),
        cmocka_unit_test(phases_settle_what_starts_and_ends_cannot),
        cmocka_unit_test(start_up_and_a_rise_of_all_name_nobody),
        scene_test(the_first_step_is_start_up),
        scene_test(and_no_part_of_a_later_rise),
        scene_test(a_peak_that_the_driver_missed_is_the_ranks),
        scene_test(a_restart_that_never_reached_the_card_does_not_hide_it),
        scene_test(tasks_on_one_host_share_its_room),
        scene_test(a_rank_that_climbs_without_settling_has_risen_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
