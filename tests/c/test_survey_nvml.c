/* NVML, on the simulator. The program runs itself under tools/gpusim once for each scenario: two
 * cards of 32 GiB with contexts of 64 MiB, and a stranger on each. */
#include "survey_support.h"

#define MACHINE "--gpus 2 --memory 32G --foreign 0:100M --foreign 1:500M"
#define HELD (256 + 64)

typedef struct scenario {
    const char *flags; /* $SWITCH is a file that does not exist at first */
    void (*check)(fm_survey *survey, const struct scenario *scenario);
    int holders;
    fm_survey_basis basis;
    const char *reason;
} scenario;

static int release[2];

/* A child that holds 256 MiB on the first card until the test ends. */
static int hold(void)
{
    int said[2];
    assert_int_equal(pipe2(said, O_CLOEXEC), 0);
    int pid = fork();
    if (pid == 0) {
        dup2(release[0], STDIN_FILENO);
        dup2(said[1], STDOUT_FILENO);
        execlp("gpusim-hold", "gpusim-hold", "0", "256M", NULL);
        _exit(127);
    }
    char line[80];
    close(said[1]);
    assert_true(read(said[0], line, sizeof line) > 0);
    close(said[0]);
    return pid;
}

static void flip(bool on)
{
    const char *path = getenv("SWITCH");
    assert_ok(!path ? -1 : on ? fm_file_replace(path, "", 0) : unlink(path));
}

/* Lets the survey see that the strangers are there without the job. */
static const fm_survey_view *see_strangers(fm_survey *survey)
{
    for (int i = 0; i < 3; i++)
        tick_afresh(survey);
    const fm_survey_view *view = tick_afresh(survey);
    assert_true(view->gpu_count > 0);
    for (size_t i = 0; i < view->gpu_count; i++)
        assert_false(view->gpus[i].in_use);
    return view;
}

static void holds(fm_survey *survey, const scenario *given)
{
    assert_int_equal(see_strangers(survey)->gpu_count, 2);
    int pid = 0;
    for (int i = 0; i < given->holders; i++)
        pid = hold();
    const fm_survey_view *view = tick_afresh(survey);
    const fm_survey_gpu *gpu = &view->gpus[0];
    int64_t held = (int64_t)given->holders * HELD * FM_MIB;
    assert_true(gpu->in_use);
    assert_int_equal(gpu->basis, given->basis);
    assert_int_equal(gpu->used, held + (gpu->basis == FM_SURVEY_WHOLE_DEVICE ? 100 * FM_MIB : 0));
    assert_int_equal(count_notes(view, "gpu0's used"), gpu->basis != FM_SURVEY_EXACT);
    assert_int_equal(gpu->unified, strstr(given->flags, "unified") != NULL);
    assert_int_equal(gpu->limit == 32 * FM_GIB, !gpu->unified);
    assert_string_equal(gpu->pci, "0000:10:00.0");
    assert_false(view->gpus[1].in_use);
    if (gpu->basis == FM_SURVEY_EXACT) {
        bool found = false;
        assert_int_equal(gpu->share_count, given->holders);
        for (size_t i = 0; i < gpu->share_count; i++)
            found |= gpu->shares[i].pid == pid && gpu->shares[i].used == HELD * FM_MIB;
        assert_true(found);
    }
    assert_int_equal(tick_afresh(survey)->note_count, 0);
}

static void takes_a_hint(fm_survey *survey, const scenario *given)
{
    (void)given;
    see_strangers(survey);
    int pid = hold();
    fm_survey_adopt(survey, pid);
    fm_survey_hint(survey, pid, 0, 256 * FM_MIB);
    const fm_survey_gpu *gpu = &tick_afresh(survey)->gpus[0];
    assert_int_equal(gpu->basis, FM_SURVEY_INFERRED);
    assert_int_equal(gpu->share_count, 1);
    assert_int_equal(gpu->shares[0].pid, pid);
    assert_int_equal(gpu->used, HELD * FM_MIB);
    kill_child(pid);
    assert_false(tick_afresh(survey)->gpus[0].in_use);
}

static void finds_cards(fm_survey *survey, const scenario *given)
{
    (void)given;
    static const struct {
        const char *visible;
        int first, second;
    } cases[] = {{"1,0", 1, 0},    {"", -1, -1},   {"GPU-a1, 0", 1, 0}, {"GPU-a", -1, -1},
                 {"1,7,0", 1, -1}, {"1,1", 1, -1}, {"0,-1,1", 0, -1}};
    const fm_survey_view *view = see_strangers(survey);
    bool guessed;
    for (size_t i = 0; i < FM_COUNT(cases); i++) {
        setenv("CUDA_VISIBLE_DEVICES", cases[i].visible, 1);
        assert_int_equal(fm_survey_find_gpu(&guessed, survey, INT_MAX, 0, "", ""), cases[i].first);
        assert_int_equal(fm_survey_find_gpu(&guessed, survey, INT_MAX, 1, "", ""), cases[i].second);
        assert_true(guessed);
    }
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    int pid = hold();
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, pid, 0, "", ""), 1);
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, pid, 0, view->gpus[0].uuid, ""), 0);
    assert_false(guessed);
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, pid, 0, "", "00000000:10:00.0"), 0);
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, pid, 0, "GPU-other", ""), -1);
    tick_until(view, survey, view->gpus[1].used == HELD * FM_MIB);
}

static void follows_mig(fm_survey *survey, const scenario *given)
{
    (void)given;
    const fm_survey_view *view = see_strangers(survey);
    bool guessed;
    assert_int_equal(view->gpu_count, 4);
    assert_string_equal(view->gpus[1].name, "gpu0.2");
    assert_int_equal(view->gpus[1].limit, 16 * FM_GIB);
    setenv("CUDA_VISIBLE_DEVICES", view->gpus[1].uuid, 1);
    int pid = hold();
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, pid, 0, "", view->gpus[0].pci), 1);
    assert_int_equal(
        fm_survey_find_gpu(&guessed, survey, pid, 0, text("GPU%s", view->gpus[3].uuid + 3), ""), 3);
    assert_int_equal(tick_afresh(survey)->gpus[1].used, HELD * FM_MIB);
    flip(true);
    hold();
    tick_until(view, survey, view->gpus[1].used == 2 * HELD * FM_MIB);
    assert_int_equal(view->gpu_count, 4);
    assert_false(view->gpus[0].in_use || view->gpus[0].lost);
}

static void loses_a_card(fm_survey *survey, const scenario *given)
{
    holds(survey, given);
    flip(true);
    const fm_survey_view *view = tick_afresh(survey);
    assert_true(view->gpus[0].lost && view->gpus[0].in_use);
    assert_int_equal(view->gpus[0].used, FM_UNKNOWN);
    assert_int_equal(count_notes(view, "gpu0 was lost"), 1);
    assert_int_equal(view->gpus[1].everyone, 500 * FM_MIB);
}

/* Ticks and the final free would never return if they waited for the driver. */
static void outlasts_a_hang(fm_survey *survey, const scenario *given)
{
    const fm_survey_view *view;
    holds(survey, given);
    flip(true);
    tick_until(view, survey, view->gpus[0].used == FM_UNKNOWN);
    assert_int_equal(count_notes(view, "stopped answering"), 1);
    assert_true(view->host.used > 0);
    flip(false);
    tick_until(view, survey, view->gpus[0].used == HELD * FM_MIB);
    flip(true);
    fm_survey_refresh(survey, 100 * FM_MILLISECOND);
}

static void skips_a_refused_card(fm_survey *survey, const scenario *given)
{
    (void)given;
    const fm_survey_view *view = see_strangers(survey);
    assert_int_equal(view->gpu_count, 1);
    assert_string_equal(view->gpus[0].name, "gpu1");
}

static void has_none(fm_survey *survey, const scenario *given)
{
    const fm_survey_view *view = tick_afresh(survey);
    assert_true(view->gpus_settled);
    assert_int_equal(view->gpu_count, 0);
    assert_non_null(strstr(view->no_gpu_reason, given->reason));
}

static const scenario scenarios[] = {
    {"--driver 580", holds, .holders = 3},
    {"--driver 418", holds, .holders = 3},
    {"--driver 470", holds, .holders = 2},
    {"--driver 535.54 --fail Processes_v2:13", holds, .holders = 3},
    {"--driver 580 --fail Processes_v2:25", holds, .holders = 3},
    {"--wide-v2", holds, .holders = 1},
    {"--wide-v2 --lists compute,graphics,mps", holds, .holders = 4},
    {"--undercount", holds, .holders = 70},
    {"--fail MemoryInfo_v2:25", holds, .holders = 1},
    {"--unified", holds, .holders = 2},
    {"--unified-zero", holds, .holders = 1},
    {"--pids host", holds, .holders = 2, .basis = FM_SURVEY_INFERRED},
    {"--pids host --driver 470", .check = takes_a_hint},
    {"--pids zero", holds, .holders = 2, .basis = FM_SURVEY_WHOLE_DEVICE},
    {"--wsl", holds, .holders = 1, .basis = FM_SURVEY_WHOLE_DEVICE},
    {"--wsl --pids host", holds, .holders = 1, .basis = FM_SURVEY_WHOLE_DEVICE},
    {"--wsl --lists none", holds, .holders = 1, .basis = FM_SURVEY_WHOLE_DEVICE},
    {"--fail RunningProcesses:3", holds, .holders = 1, .basis = FM_SURVEY_WHOLE_DEVICE},
    {"--slow 0.005", .check = finds_cards},
    {"--mig 2 --mig-reset-on $SWITCH", .check = follows_mig},
    {"--lose-on $SWITCH", loses_a_card, .holders = 1},
    {"--hang-while $SWITCH", outlasts_a_hang, .holders = 1},
    {"--fail HandleByIndex:4:0", .check = skips_a_refused_card},
    {"--init-error 9", has_none, .reason = "not loaded"},
    {"--init-error 18", has_none, .reason = "differ in version"},
    {"--fail HandleByIndex:17", has_none, .reason = "blocks access"},
};

static void inside(void **state)
{
    const scenario *given = *state;
    fm_survey *survey;
    fm_survey_options options = {.sys_root = "/nonexistent", .interval_ns = 10 * FM_MILLISECOND};
    /* This process has the driver open for NVML, so the job is only its children. */
    assert_int_equal(pipe2(release, O_CLOEXEC), 0);
    if ((options.root_pid = fork()) == 0) {
        char byte;
        close(release[1]);
        _exit((int)read(release[0], &byte, 1));
    }
    options.reaper_pid = getpid();
    assert_ok(fm_survey_open(&survey, &options));
    given->check(survey, given);
    fm_survey_free(survey);
    close(release[1]);
    while (wait(NULL) > 0)
        ;
}

static char program[PATH_MAX];

static void outside(void **state)
{
    const scenario *given = *state;
    void *directory;
    assert_ok(scratch_create(&directory));
    setenv("SWITCH", scratch_path(directory, "switch"), 1);
    const char *command = text("exec tools/gpusim " MACHINE " %s -- \"$0\" %d", given->flags,
                               (int)(given - scenarios));
    int pid = fork(), status;
    if (pid == 0) {
        execl("/bin/sh", "sh", "-c", command, program, NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_ok(scratch_remove(&directory));
    assert_int_equal(status, 0);
}

int main(int count, char **arguments)
{
    if (count == 2) {
        const scenario *given = &scenarios[strtoul(arguments[1], NULL, 10) % FM_COUNT(scenarios)];
        const struct CMUnitTest one[] = {cmocka_unit_test_prestate(inside, (void *)given)};
        return cmocka_run_group_tests(one, NULL, NULL);
    }
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return 1;
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    struct CMUnitTest tests[FM_COUNT(scenarios)];
    for (size_t i = 0; i < FM_COUNT(scenarios); i++)
        tests[i] = (struct CMUnitTest){scenarios[i].flags, outside,
                                       .initial_state = (void *)&scenarios[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
