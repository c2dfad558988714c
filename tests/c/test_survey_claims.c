/* A driver's lists as seen from a container. The job is processes 10 and 11, on two cards. */
#include "record/survey_claims.h"
#include "survey_support.h"

#define NOT_IN_USE (-2)

static struct {
    const char *root;
    fm_roots roots;
    fm_evidence *evidence;
    fm_gpu_state state;
    fm_claimants job;
    fm_claims claims;
    int64_t now;
} world;

static int create_world(void **state)
{
    memset(&world, 0, sizeof world);
    FM_TRY(scratch_create(state));
    world.root = *state;
    world.job.watched_from_start = true;
    for (int i = 0; i < 2; i++) {
        fm_gpu_device device = {.index = i, .node = "/nvidiactl", .listed = true};
        FM_TRY(FM_PUSH(&world.state.devices, device));
        FM_TRY(FM_PUSH(&world.job.processes, (fm_job_process){10 + i, 10 + (uint64_t)i, false}));
        write_descriptor(world.root, 10 + i, 0, "/dev/null");
    }
    FM_TRY(fm_roots_init(&world.roots, scratch_path(world.root, "proc"), NULL, NULL));
    return fm_evidence_open(&world.evidence, &world.roots);
}

static int remove_world(void **state)
{
    fm_evidence_free(world.evidence);
    fm_gpu_state_free(&world.state);
    fm_claims_free(&world.claims);
    FM_RELEASE(&world.job.processes);
    FM_RELEASE(&world.job.hints);
    return scratch_remove(state);
}

static void open_driver(int pid)
{
    write_descriptor(world.root, pid, 7, "/dev/nvidiactl");
}

static void list(size_t device, int pid, int mib)
{
    assert_ok(FM_PUSH(&world.state.clients, (fm_gpu_client){device, pid, mib * FM_MIB}));
    world.state.devices.items[device].used += mib * FM_MIB;
}

static void hint(int pid, size_t device, int mib)
{
    assert_ok(FM_PUSH(&world.job.hints, (fm_job_hint){(uint64_t)pid, device, mib * FM_MIB}));
}

static void decide(int times)
{
    while (times--) {
        world.job.tick++;
        world.now += FM_SECOND;
        assert_ok(fm_claims_decide(&world.claims, world.evidence, &world.state, &world.job,
                                   &(fm_gpu_query){.now = world.now}));
    }
}

static void expect(size_t device, int mib, fm_survey_basis basis)
{
    fm_claim claim = world.claims.by_device.items[device];
    assert_int_equal(claim.in_use, mib >= 0);
    assert_int_equal(claim.used, mib == FM_UNKNOWN ? FM_UNKNOWN : FM_MAX(mib, 0) * FM_MIB);
    assert_int_equal(claim.basis, basis);
}

static void takes_translated_pids_as_exact(void **state)
{
    (void)state;
    open_driver(10);
    open_driver(50); /* a stranger in the same container */
    list(0, 10, 300);
    list(0, 50, 900);
    list(1, 0, 700);
    decide(1);
    expect(0, 300, FM_SURVEY_EXACT);
    list(1, 7001, 100);
    decide(3);
    expect(1, NOT_IN_USE, FM_SURVEY_EXACT);

    /* One failed list must not put the strangers into the job's peak. */
    world.state.devices.items[0].listed = false;
    fm_gpu_drop_clients(&world.state, 0);
    decide(3);
    expect(0, FM_UNKNOWN, FM_SURVEY_EXACT);
}

static void is_not_fooled_by_an_equal_host_pid(void **state)
{
    (void)state;
    list(0, 10, 900);
    decide(3);
    expect(0, NOT_IN_USE, FM_SURVEY_EXACT);
    open_driver(10);
    decide(3);
    expect(0, NOT_IN_USE, FM_SURVEY_EXACT);
    list(0, 7001, 300);
    decide(1);
    expect(0, FM_UNKNOWN, FM_SURVEY_EXACT);
    decide(1);
    expect(0, 300, FM_SURVEY_INFERRED);
    expect(1, NOT_IN_USE, FM_SURVEY_EXACT);
}

static void doubts_an_equal_pid_beside_a_foreign_one(void **state)
{
    (void)state;
    open_driver(10);
    list(0, 10, 9000);
    list(0, 7001, 300);
    decide(2);
    expect(0, 9300, FM_SURVEY_WHOLE_DEVICE);
    hint(10, 0, 200);
    decide(1);
    expect(0, 300, FM_SURVEY_INFERRED);
}

static void matches_host_pids_by_hints_and_keeps_them(void **state)
{
    (void)state;
    open_driver(10);
    open_driver(11);
    hint(10, 0, 1000);
    hint(11, 0, 4000);
    list(0, 7001, 4400);
    list(0, 7002, 1400);
    list(0, 7003, 500); /* too small to be either */
    list(1, 7001, 400); /* a stray context */
    decide(2);
    expect(0, 5800, FM_SURVEY_INFERRED);
    expect(1, 400, FM_SURVEY_INFERRED);
    assert_int_equal(world.claims.shares.items[0].pid, 11);
    assert_int_equal(world.claims.shares.items[1].pid, 10);
    list(0, 7004, 4400);
    decide(2);
    expect(0, 5800, FM_SURVEY_INFERRED);
}

static void does_not_fall_back_when_a_matched_process_leaves(void **state)
{
    (void)state;
    list(0, 7009, 9000);
    decide(3);
    open_driver(10);
    hint(10, 0, 200);
    list(0, 7001, 300);
    decide(2);
    expect(0, 300, FM_SURVEY_INFERRED);
    world.state.clients.count--;
    decide(3);
    expect(0, NOT_IN_USE, FM_SURVEY_EXACT);
}

static void falls_back_to_visible_whole_devices(void **state)
{
    (void)state;
    open_driver(10);
    write_environment(world.root, 10, "CUDA_VISIBLE_DEVICES=1;");
    list(0, 7001, 300);
    list(1, 7002, 400);
    list(1, 7003, 500);
    decide(2);
    expect(0, NOT_IN_USE, FM_SURVEY_EXACT);
    expect(1, 900, FM_SURVEY_WHOLE_DEVICE);
}

static void infers_nothing_from_pids_older_than_the_survey(void **state)
{
    (void)state;
    world.job.watched_from_start = false;
    open_driver(10);
    list(0, 7001, 300);
    decide(2);
    expect(0, 300, FM_SURVEY_WHOLE_DEVICE);
}

static void watches_the_total_where_there_is_no_list(void **state)
{
    (void)state;
    FM_EACH (device, &world.state.devices) {
        device->listed = false;
        device->used = 800 * FM_MIB; /* a desktop */
    }
    decide(4);
    expect(0, NOT_IN_USE, FM_SURVEY_EXACT);
    open_driver(11);
    world.state.devices.items[0].used = 1100 * FM_MIB;
    decide(2);
    expect(0, 1100, FM_SURVEY_WHOLE_DEVICE);
    expect(1, NOT_IN_USE, FM_SURVEY_EXACT);
}

#define world_test(f) cmocka_unit_test_setup_teardown(f, create_world, remove_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        world_test(takes_translated_pids_as_exact),
        world_test(is_not_fooled_by_an_equal_host_pid),
        world_test(doubts_an_equal_pid_beside_a_foreign_one),
        world_test(matches_host_pids_by_hints_and_keeps_them),
        world_test(does_not_fall_back_when_a_matched_process_leaves),
        world_test(falls_back_to_visible_whole_devices),
        world_test(infers_nothing_from_pids_older_than_the_survey),
        world_test(watches_the_total_where_there_is_no_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
