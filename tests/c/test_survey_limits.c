#include <sys/statvfs.h>

#include "record/survey_host.h"
#include "survey_support.h"

#define V2_MOUNT "30 1 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_UNLIMITED "9223372036854771712\n"

/* A machine of 64 GiB, of which 16 are in use. */
static void write_machine(const char *root, const char *membership, const char *mounts)
{
    write_process(root, (fake_process){.pid = 10, .anon = 1});
    scratch_write(root, "proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 50331648 kB\n");
    scratch_write(root, "proc/10/cgroup", membership);
    scratch_write(root, "proc/self/mountinfo", mounts);
}

static void write_cgroup(const char *root, const char *name, const char *content)
{
    scratch_write(root, text("sys/fs/cgroup/%s", name), content);
}

static fm_survey *open_job(const char *root)
{
    return open_fixture(root, (fm_survey_options){.root_pid = 10, .no_gpus = true});
}

static void expect(const char *root, int64_t limit, bool is_cgroup, int64_t everyone, int64_t kills)
{
    fm_survey *survey = open_job(root);
    fm_survey_host host = tick(survey)->host;
    fm_survey_free(survey);
    assert_int_equal(host.limit, limit);
    assert_int_equal(host.limit_is_cgroup, is_cgroup);
    assert_int_equal(host.everyone, everyone);
    assert_int_equal(host.oom_kills, kills);
}

static void takes_the_smallest_v2_limit_and_the_use_at_its_level(void **state)
{
    write_machine(*state, "0::/pod/job/step\n", V2_MOUNT);
    write_cgroup(*state, "pod/job/step/memory.max", "max\n");
    write_cgroup(*state, "pod/job/step/memory.events", "oom 7\noom_kill 2\noom_group_kill 9\n");
    write_cgroup(*state, "pod/job/memory.max", "9000\n");
    write_cgroup(*state, "pod/job/memory.current", "1\n");
    write_cgroup(*state, "pod/memory.max", "8000\n");
    write_cgroup(*state, "pod/memory.current", "7900\n");
    write_cgroup(*state, "pod/memory.stat",
                 "anon 2000\nfile 5800\nshmem 800\ninactive_file 4000\nactive_file 1000\n"
                 "slab_reclaimable 50\n");
    expect(*state, 8000, true, 2850, 0);

    write_cgroup(*state, "pod/job/memory.max", "max\n");
    write_cgroup(*state, "pod/memory.max", "137438953472\n");
    expect(*state, 64 * FM_GIB, false, 16 * FM_GIB, 0);
}

static void prefers_v1_on_a_hybrid_machine(void **state)
{
    write_machine(*state, "5:name=memory:/x\n4:cpu,memory:/slurm/job\n0::/other\n",
                  "28 1 0:24 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
                  "29 1 0:25 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n"
                  "31 1 0:27 / /sys/fs/cgroup/cpu,memory rw - cgroup cgroup rw,cpu,memory\n");
    write_cgroup(*state, "unified/other/memory.max", "1\n");
    write_cgroup(*state, "cpu,memory/memory.limit_in_bytes", V1_UNLIMITED);
    write_cgroup(*state, "cpu,memory/slurm/job/memory.limit_in_bytes", V1_UNLIMITED);
    write_cgroup(*state, "cpu,memory/slurm/job/memory.oom_control", "oom_kill_disable 0\n");
    expect(*state, 64 * FM_GIB, false, 16 * FM_GIB, FM_UNKNOWN);

    write_cgroup(*state, "cpu,memory/slurm/job/memory.oom_control",
                 "oom_kill_disable 0\nunder_oom 0\noom_kill 4\n");
    write_cgroup(*state, "cpu,memory/slurm/memory.limit_in_bytes", "5000\n");
    write_cgroup(*state, "cpu,memory/slurm/memory.usage_in_bytes", "4000\n");
    write_cgroup(*state, "cpu,memory/slurm/memory.stat",
                 "inactive_file 1\ntotal_inactive_file 700\ntotal_active_file 300\n");
    expect(*state, 5000, true, 3000, 0);
}

static void strips_a_container_mount_and_sees_a_hidden_limit(void **state)
{
    write_machine(*state, "4:memory:/docker/a b/step\n",
                  "1 1 0:1 /docker/a /sys/fs/cgroup/wrong rw - cgroup cgroup rw,memory\n"
                  "broken - cgroup\n"
                  "2 1 0:1 /docker/a\\040b /sys/fs/cgroup/my\\040mem rw - cgroup none rw,memory\n");
    write_cgroup(*state, "my mem/step/memory.limit_in_bytes", "9000\n");
    write_cgroup(*state, "my mem/step/memory.stat", "hierarchical_memory_limit 6000\n");
    write_cgroup(*state, "my mem/memory.usage_in_bytes", "500\n");
    write_cgroup(*state, "my mem/memory.stat", "total_inactive_file 100\n");
    write_cgroup(*state, "memory.limit_in_bytes", "1\n"); /* above the mount */
    expect(*state, 6000, true, 400, FM_UNKNOWN);
}

static void stays_inside_a_cgroup_namespace(void **state)
{
    write_machine(*state, "0::/\n", V2_MOUNT);
    write_cgroup(*state, "memory.max", "4096\n");
    write_cgroup(*state, "memory.events", "oom_kill 0\n");
    expect(*state, 4096, true, FM_UNKNOWN, 0);
    write_machine(*state, "0::/../outside\n", V2_MOUNT);
    expect(*state, 64 * FM_GIB, false, 16 * FM_GIB, FM_UNKNOWN);
    write_machine(*state, "0::/\n", "");
    expect(*state, 64 * FM_GIB, false, 16 * FM_GIB, FM_UNKNOWN);
}

static void counts_kills_since_it_opened_and_follows_a_move(void **state)
{
    write_machine(*state, "0::/a/plain\n", V2_MOUNT);
    write_process(*state, (fake_process){.pid = 11, .parent = 10});
    write_cgroup(*state, "a/plain/cgroup.controllers", "pids\n");
    write_cgroup(*state, "a/memory.events", "oom_kill 5\n");
    write_cgroup(*state, "b/memory.events", "oom_kill 40\n");
    write_cgroup(*state, "b/memory.max", "777\n");
    fm_survey *survey = open_job(*state);
    assert_int_equal(tick(survey)->host.oom_kills, 0);

    write_cgroup(*state, "a/memory.events", "oom_kill 6\n");
    write_process(*state, (fake_process){.pid = 11, .parent = 10, .zombie = true});
    assert_int_equal(tick(survey)->host.oom_kills, 1);

    scratch_write(*state, "proc/10/cgroup", "0::/b\n");
    assert_int_equal(tick_afresh(survey)->host.limit, 777);
    write_cgroup(*state, "b/memory.events", "oom_kill 42\n");
    assert_int_equal(tick_afresh(survey)->host.oom_kills, 3);

    /* The cgroup goes with the job. */
    write_process(*state, (fake_process){.pid = 10, .zombie = true});
    assert_int_equal(unlink(scratch_path(*state, "sys/fs/cgroup/b/memory.max")), 0);
    assert_int_equal(unlink(scratch_path(*state, "sys/fs/cgroup/b/memory.events")), 0);
    fm_survey_host host = tick_afresh(survey)->host;
    assert_int_equal(host.limit, 777);
    assert_int_equal(host.oom_kills, 3);
    assert_int_equal(host.shm_limit, FM_UNKNOWN);
    fm_survey_free(survey);
}

static void takes_roots_from_the_environment(void **state)
{
    write_machine(*state, "0::/\n", V2_MOUNT);
    scratch_write(*state, "proc/self/cgroup", "0::/\n");
    write_cgroup(*state, "memory.max", "4096\n");
    setenv("FLOODMARK_PROC_ROOT", scratch_path(*state, "proc"), 1);
    setenv("FLOODMARK_SYS_ROOT", scratch_path(*state, "sys"), 1);
    setenv("FLOODMARK_SHM_ROOT", *state, 1);
    fm_survey *survey;
    assert_ok(fm_survey_open(&survey, &(fm_survey_options){.no_gpus = true}));
    const fm_survey_view *view = tick(survey);
    struct statvfs disk;
    assert_int_equal(statvfs(*state, &disk), 0);
    assert_int_equal(view->host.limit, 4096);
    assert_int_equal(view->host.shm_limit, disk.f_blocks * disk.f_frsize);
    assert_int_equal(view->host.used, FM_UNKNOWN);
    assert_true(view->gpus_settled);
    fm_survey_free(survey);
}

/* The machine's use rises by 400 MiB that the job, a parent and its forked child, is not charged.
 */
static bool asks_for_a_correction(int64_t anonymous_before, int64_t anonymous_after)
{
    fm_member pair[2] = {{.living = true, .shown = true, .memory.resident = FM_GIB}};
    pair[1] = pair[0];
    pair[0].charge.pages[FM_PAGES_ANON] = FM_GIB;
    fm_tree tree = {.members = {.items = pair, .count = 2}};
    fm_host host = {.used = FM_GIB, .doubt = FM_GIB, .others = FM_UNKNOWN};
    fm_host_compare(&host, &tree, 4 * FM_GIB, anonymous_before);
    fm_host_compare(&host, &tree, 4 * FM_GIB + 400 * FM_MIB, anonymous_after);
    return host.missing_much;
}

static void only_anonymous_pages_can_be_copies(void **state)
{
    (void)state;
    assert_true(asks_for_a_correction(2 * FM_GIB, 2 * FM_GIB + 400 * FM_MIB));
    assert_false(asks_for_a_correction(2 * FM_GIB, 2 * FM_GIB));
    assert_true(asks_for_a_correction(FM_UNKNOWN, FM_UNKNOWN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_anonymous_pages_can_be_copies),
        scratch_test(takes_the_smallest_v2_limit_and_the_use_at_its_level),
        scratch_test(prefers_v1_on_a_hybrid_machine),
        scratch_test(strips_a_container_mount_and_sees_a_hidden_limit),
        scratch_test(stays_inside_a_cgroup_namespace),
        scratch_test(counts_kills_since_it_opened_and_follows_a_move),
        scratch_test(takes_roots_from_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
