#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "survey_support.h"

static int order_setsid(void)
{
    return setsid();
}

/* The grandchild's pid, after its parent has gone. */
static int order_double_fork(void)
{
    int middle = fork();
    if (middle == 0) {
        job.box->answer = order_fork();
        _exit(0);
    }
    waitpid(middle, NULL, 0);
    return job.box->answer;
}

static int order_exec(void)
{
    __atomic_store_n(&job.box->pid, 0, __ATOMIC_RELEASE);
    char *environment[] = {"SLURM_PROCID=9", "RANK=3", NULL};
    return execle("/bin/sleep", "sleep", "600", NULL, environment);
}

static void *obey_in_thread(void *unused)
{
    (void)unused;
    obey();
}

static int order_leave_main_thread(void)
{
    pthread_t thread;
    __atomic_store_n(&job.box->pid, 0, __ATOMIC_RELEASE);
    pthread_create(&thread, NULL, obey_in_thread, NULL);
    return (int)syscall(SYS_exit, 0);
}

static int order_grow(void)
{
    return mmap(NULL, 32 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                -1, 0) != MAP_FAILED;
}

static void follows_forks_sessions_orphans_and_exec(void **state)
{
    (void)state;
    const fm_survey_view *view;
    fm_survey *survey =
        start_job((fm_survey_options){.reaper_pid = getpid(), .interval_ns = 50 * FM_MILLISECOND});
    view = tick(survey);
    assert_int_equal(view->process_count, 1);
    assert_true(view->processes[0].changed);
    assert_false(tick(survey)->processes[0].changed);

    int child = ask(job.root, order_fork);
    assert_int_equal(ask(child, order_setsid), child);
    int orphan = ask(child, order_double_fork);
    tick_until(view, survey, view->process_count == 3);
    assert_int_equal(process_of(view, child)->parent, job.root);
    assert_int_equal(process_of(view, orphan)->parent, getpid());
    assert_true(process_of(view, child)->forked);
    uint64_t serial = process_of(view, child)->serial;

    ask(child, order_exec);
    tick_until(view, survey, strcmp(process_of(view, child)->command, "sleep 600") == 0);
    assert_true(process_of(view, child)->changed);
    assert_false(process_of(view, child)->forked);
    assert_int_equal(process_of(view, child)->rank, 3);
    assert_int_equal(process_of(view, child)->serial, serial);

    /* Nobody reaps either, and zombies are not living. */
    assert_int_equal(kill(child, SIGKILL), 0);
    kill_child(job.root);
    tick_until(view, survey, view->process_count == 1);
    assert_int_equal(view->processes[0].pid, orphan);
    end_job(survey);
}

static void keeps_what_it_saw_without_a_reaper(void **state)
{
    (void)state;
    const fm_survey_view *view;
    fm_survey *survey = start_job((fm_survey_options){0});
    int child = ask(job.root, order_fork);
    tick_until(view, survey, view->process_count == 2);
    kill_child(job.root);
    int grandchild = ask(child, order_fork), unseen = ask(child, order_double_fork);
    view = tick_afresh(survey);
    assert_int_equal(view->process_count, 2);
    assert_non_null(process_of(view, grandchild));
    fm_survey_adopt(survey, unseen);
    fm_survey_adopt(survey, INT_MAX);
    view = tick(survey);
    assert_int_equal(view->process_count, 3);
    assert_true(process_of(view, unseen)->changed);
    end_job(survey);
}

static void outlives_the_main_thread(void **state)
{
    (void)state;
    const fm_survey_view *view;
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t before = tick(survey)->host.used;
    ask(job.root, order_leave_main_thread);
    fm_buf stat = {0};
    while (fm_file_read(&stat, text("/proc/%d/stat", job.root), 1 << 20) == 0 &&
           !strstr(stat.data, ") Z "))
        usleep(1000);
    fm_buf_free(&stat);
    assert_true(ask(job.root, order_grow));
    view = tick(survey);
    assert_int_equal(view->process_count, 1);
    assert_false(view->processes[0].changed);
    assert_true(view->host.used > before + 30 * FM_MIB);
    end_job(survey);
}

static void *end_at_once(void *unused)
{
    return unused;
}

static void survives_running_out_of_descriptors(void **state)
{
    bool sweeps = *state; /* too many pids go by for the child's to be probed */
    const fm_survey_view *view;
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    tick(survey);
    int child = ask(job.root, order_fork);
    for (int i = 0; sweeps && i < 300; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, end_at_once, NULL), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
    }
    struct rlimit before, none;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    none = (struct rlimit){0, before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &none), 0);
    tick(survey);
    view = tick(survey);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(view->process_count, 1);
    assert_int_equal(view->host.used, FM_UNKNOWN);
    tick_until(view, survey, process_of(view, child));
    assert_true(view->host.used > 0);
    end_job(survey);
}

static void refuses_to_tick_after_fork(void **state)
{
    (void)state;
    fm_survey *survey;
    assert_ok(fm_survey_open(&survey, &(fm_survey_options){.root_pid = getpid(), .root_only = 1}));
    tick_afresh(survey);
    int child = fork(), status;
    if (child == 0) {
        const fm_survey_view *view;
        int rc = fm_survey_tick(&view, survey);
        fm_survey_free(survey);
        _exit(rc == FM_EINVALID ? 0 : 1);
    }
    assert_int_equal(tick_afresh(survey)->process_count, 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    fm_survey_free(survey);
    assert_int_equal(fm_survey_open(&survey, &(fm_survey_options){.root_pid = INT_MAX}),
                     FM_EABSENT);
    assert_null(survey);
}

static void leaves_out_strangers_and_the_excluded(void **state)
{
    static const fake_process all[] = {
        {.pid = 5, .parent = 1, .started = 1},      /* the reaper */
        {.pid = 6, .parent = 5, .started = 2},      /* its child from before the job */
        {.pid = 900, .parent = 5, .started = 10},   /* the root */
        {.pid = 901, .parent = 900, .started = 11}, /* excluded */
        {.pid = 902, .parent = 901, .started = 12}, {.pid = 903, .parent = 1, .started = 12},
        {.pid = 30, .parent = 900, .started = 13}, /* after the pids wrapped */
        {.pid = 20, .parent = 30, .started = 14},   {.pid = 40, .parent = 5, .started = 15},
    };
    for (size_t i = 0; i < FM_COUNT(all); i++)
        write_process(*state, all[i]);
    fm_survey *survey = open_fixture(
        *state,
        (fm_survey_options){.root_pid = 900, .reaper_pid = 5, .exclude_pid = 901, .no_gpus = 1});
    fm_survey_adopt(survey, 902);
    const fm_survey_view *view = tick(survey);
    assert_int_equal(view->process_count, 4);
    assert_true(process_of(view, 20) && process_of(view, 30) && process_of(view, 40));
    fm_survey_free(survey);
}

static void orders_the_reapers_children_of_one_clock_tick(void **state)
{
    static const struct {
        int before, root, after;
    } cases[] = {{4, 10, 25}, {899, 900, 901}, {32765, 32767, 300}, {4194303, 301, 302}};
    for (size_t i = 0; i < FM_COUNT(cases); i++) {
        int reaper = 2, started = 10 * (int)(i + 1);
        const int pids[] = {cases[i].before, cases[i].root, cases[i].after};
        for (size_t k = 0; k < FM_COUNT(pids); k++)
            write_process(*state, (fake_process){pids[k], reaper, .started = started});
        fm_survey *survey = open_fixture(
            *state,
            (fm_survey_options){.root_pid = cases[i].root, .reaper_pid = reaper, .no_gpus = true});
        const fm_survey_view *view = tick(survey);
        assert_int_equal(view->process_count, 2);
        assert_non_null(process_of(view, cases[i].after));
        fm_survey_free(survey);
    }
}

static void tells_a_reused_pid_from_its_last_owner(void **state)
{
    scratch_write(*state, "proc/loadavg", "0.1 0.1 0.1 1/9 12\n");
    write_process(*state, (fake_process){.pid = 10, .parent = 1, .started = 1});
    write_process(*state, (fake_process){.pid = 11, .parent = 10, .started = 2});
    write_process(*state, (fake_process){.pid = 12, .parent = 10, .started = 2});
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10, .no_gpus = true});
    uint64_t serial = process_of(tick(survey), 12)->serial;

    write_process(*state, (fake_process){.pid = 11, .parent = 1, .started = 50});
    write_process(*state, (fake_process){.pid = 12, .parent = 10, .started = 51});
    write_process(*state, (fake_process){.pid = 13, .parent = 11, .started = 52});
    const fm_survey_view *view = tick_afresh(survey);
    assert_int_equal(view->process_count, 2);
    assert_true(process_of(view, 12)->changed);
    assert_int_not_equal(process_of(view, 12)->serial, serial);

    /* A process that shows a tick after its pid was taken. */
    scratch_write(*state, "proc/loadavg", "0.1 0.1 0.1 1/9 14\n");
    tick(survey);
    write_process(*state, (fake_process){.pid = 14, .parent = 10, .started = 53});
    assert_non_null(process_of(tick(survey), 14));
    fm_survey_free(survey);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_forks_sessions_orphans_and_exec),
        cmocka_unit_test(keeps_what_it_saw_without_a_reaper),
        cmocka_unit_test(outlives_the_main_thread),
        cmocka_unit_test(survives_running_out_of_descriptors),
        cmocka_unit_test_prestate(survives_running_out_of_descriptors, "sweeps"),
        cmocka_unit_test(refuses_to_tick_after_fork),
        scratch_test(leaves_out_strangers_and_the_excluded),
        scratch_test(orders_the_reapers_children_of_one_clock_tick),
        scratch_test(tells_a_reused_pid_from_its_last_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
