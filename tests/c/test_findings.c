/* The analyses on sessions built by hand: what no job can be made to do here, such as a cgroup's
 * OOM kill or a full /dev/shm, and the rules about which line may be named. */
#include <signal.h>
#include <string.h>

#include "analyze/findings.h"
#include "support.h"

#define TENTH (FM_SECOND / 10)

enum {
    TICKS = 300
};

typedef struct scene {
    fm_job job;
    fm_findings findings;
    fm_session *session;
    uint32_t space;
} scene;

static int begin(void **state)
{
    scene *s = *state = calloc(1, sizeof *s);
    assert_non_null(s);
    assert_ok(fm_session_create(&s->session, 0));
    assert_ok(fm_job_add(&s->job, s->session));
    s->session->exit_code = 0;
    s->session->interval = TENTH;
    s->session->duration = TICKS * TENTH;
    return 0;
}

static int end(void **state)
{
    scene *s = *state;
    fm_findings_free(&s->findings);
    fm_job_free(&s->job);
    free(s);
    return 0;
}

static fm_space *add_space(scene *s, fm_space_kind kind, int64_t limit_mib)
{
    static const char *const names[] = {"host", "gpu0", "shm"};
    assert_ok(fm_session_space(&s->space, s->session, kind, names[kind]));
    s->session->spaces.items[s->space].limit = limit_mib * FM_MIB;
    return &s->session->spaces.items[s->space];
}

static void read_at(scene *s, fm_level level, int64_t tick, int64_t mib)
{
    assert_ok(
        fm_space_sample(s->session, s->space, level, tick * TENTH, mib * FM_MIB, mib * FM_MIB));
}

static void add_ramp(scene *s, fm_level level, int64_t start_mib, int64_t mib_a_tick)
{
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, level, tick, start_mib + tick * mib_a_tick);
}

static uint32_t stack_at(scene *s, int line)
{
    uint32_t frame, stack;
    fm_frame place = {FM_FRAME_USER, line, "/job/train.py", "main", NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, place));
    assert_ok(fm_stacks_push(&stack, &s->session->stacks, FM_NONE, frame));
    return stack;
}

static fm_site *add_site(scene *s, int line, int rank, uint32_t flags, int64_t mib_a_tick)
{
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, line), rank, flags));
    for (int64_t tick = 1; tick <= TICKS; tick++)
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, tick * mib_a_tick * FM_MIB, 0));
    return &s->session->sites.items[site];
}

static void add_holder(scene *s, const char *name, int64_t tick, int64_t mib, uint32_t stack,
                       uint32_t flags)
{
    fm_holder holder = {.space = s->space,
                        .process = FM_NONE,
                        .stack = stack,
                        .flags = flags,
                        .time = tick * TENTH,
                        .bytes = mib * FM_MIB,
                        .items = tick,
                        .name = name,
                        .description = "list of tensors"};
    assert_ok(FM_PUSH(&s->session->holders, holder));
}

static size_t analyze(scene *s)
{
    fm_findings_free(&s->findings);
    assert_ok(fm_analyze(&s->findings, &s->job));
    return s->findings.list.count;
}

static const fm_finding *only(scene *s, const char *kind, fm_severity severity)
{
    assert_int_equal(analyze(s), 1);
    assert_string_equal(s->findings.list.items->kind, kind);
    assert_int_equal(s->findings.list.items->severity, severity);
    return s->findings.list.items;
}

static void assert_says(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void a_level_alone_gives_the_rate_and_the_time_left(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    add_ramp(*state, FM_USED, 1000, 10);
    const fm_finding *leak = only(*state, "leak", FM_WARNING);
    assert_null(leak->place.file);
    assert_says(leak->message, "grows 100.");
    assert_true(strstr(leak->message, "60 s away") || strstr(leak->message, "59 s away"));
}

static void imports_never_leak(void **state)
{
    add_space(*state, FM_SPACE_HOST, 10000);
    add_ramp(*state, FM_ALLOCATED, 0, 2);
    add_ramp(*state, FM_USED, 10, 2);
    add_site(*state, 1, FM_UNKNOWN, FM_SITE_IMPORT, 2);
    assert_int_equal(analyze(*state), 0);
}

static void an_inferred_site_gives_no_line_but_its_holder_may(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_site(s, 7, FM_UNKNOWN, FM_SITE_INFERRED, 2);
    assert_null(only(s, "leak", FM_WARNING)->place.file);
    add_holder(s, "history", 200, 400, stack_at(s, 9), 0);
    assert_int_equal(only(s, "leak", FM_WARNING)->place.line, 9);
}

static void the_holder_is_what_grows_and_not_what_is_large(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 400, 2);
    add_site(s, 7, 3, 0, 2);
    for (int64_t tick = 100; tick <= 200; tick += 100) {
        add_holder(s, "self.outputs", tick, 2 * tick, FM_NONE, 0);
        add_holder(s, "model", tick, 400, FM_NONE, 0);
    }
    const fm_finding *leak = only(s, "leak", FM_WARNING);
    assert_string_equal(leak->holder, "self.outputs");
    assert_int_equal(leak->rank, 3);
    assert_int_equal(leak->place.line, 7);
}

static void one_kept_graph_is_one_leak(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 5);
    add_site(s, 7, FM_UNKNOWN, 0, 2);
    add_site(s, 8, FM_UNKNOWN, 0, 3);
    assert_int_equal(analyze(s), 2);
    add_holder(s, "losses", 200, 1, stack_at(s, 12), FM_HOLDER_GRAPH);
    const fm_finding *leak = only(s, "leak", FM_WARNING);
    assert_int_equal(leak->place.line, 8);
    assert_says(leak->message, "autograd graph");
    assert_says(leak->advice, ".detach()");
}

static void memory_that_changes_lines_does_not_leak(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    add_ramp(*state, FM_ALLOCATED, 600, 0);
    add_site(*state, 7, FM_UNKNOWN, 0, 2);
    assert_int_equal(analyze(*state), 0);
}

static void what_is_loaded_before_the_first_forward_pass_does_not_leak(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_site(s, 7, FM_UNKNOWN, 0, 2);
    only(s, "leak", FM_WARNING);
    uint32_t frame, stack, site;
    fm_frame call = {FM_FRAME_LIBRARY, 1, "/site-packages/torch/nn/modules/module.py", "_call_impl",
                     NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, call));
    assert_ok(fm_stacks_push(&stack, &s->session->stacks, stack_at(s, 9), frame));
    assert_ok(fm_session_site(&site, s->session, s->space, stack, FM_UNKNOWN, 0));
    assert_ok(fm_site_sample(s->session, site, TICKS * TENTH, 0, FM_MIB));
    assert_int_equal(analyze(s), 0);
}

static void only_the_kernels_counter_makes_an_oom_kill(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 4096)->flags = FM_SPACE_CGROUP_LIMIT;
    read_at(s, FM_USED, 0, 2000);
    s->session->exit_code = FM_UNKNOWN;
    s->session->signal = SIGKILL;
    assert_says(only(s, "killed", FM_CRITICAL)->message, "No OOM kill was counted");
    fm_event kill = fm_event_blank(FM_EVENT_OOM_KILL);
    kill.space = s->space;
    kill.time = TICKS * TENTH;
    assert_ok(FM_PUSH(&s->session->events, kill));
    read_at(s, FM_EVERYONE, 0, 4090);
    const char *message = only(s, "killed", FM_CRITICAL)->message;
    assert_says(message, "OOM killer ended the job; the cgroup's limit is 4.0 GiB");
    assert_says(message, "Other processes held 2.0 GiB");
}

static void a_leak_outweighs_a_little_fragmentation(void **state)
{
    scene *s = *state;
    int64_t held = 1000 + TICKS * 20;
    add_space(s, FM_SPACE_GPU, held + held / 10 + 50);
    add_ramp(s, FM_ALLOCATED, 1000, 20);
    add_site(s, 5, FM_UNKNOWN, 0, 20);
    fm_event refusal = fm_event_blank(FM_EVENT_REFUSAL);
    refusal.space = s->space;
    refusal.time = TICKS * TENTH;
    refusal.bytes = 100 * FM_MIB;
    refusal.levels[FM_ALLOCATED] = held * FM_MIB;
    refusal.levels[FM_RESERVED] = refusal.levels[FM_EVERYONE] = (held + held / 10) * FM_MIB;
    assert_ok(FM_PUSH(&s->session->events, refusal));
    analyze(s);
    const fm_finding *oom = fm_findings_about(&s->findings, "oom", s->session, s->space);
    assert_says(oom ? oom->message : "", "A leak filled the card");
    assert_says(oom ? oom->advice : "", "Fix the leak first");
}

static void a_cache_that_fills_the_card_is_neither_tight_nor_fragmented(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    read_at(*state, FM_ALLOCATED, 0, 4000);
    read_at(*state, FM_RESERVED, 0, 9400);
    read_at(*state, FM_USED, 0, 9800);
    assert_int_equal(analyze(*state), 0);
    read_at(*state, FM_ALLOCATED, 10, 9300);
    assert_says(only(*state, "near_limit", FM_WARNING)->message, "98% of 9.8 GiB");
}

static void a_small_job_on_a_full_machine_is_not_warned(void **state)
{
    add_space(*state, FM_SPACE_HOST, 10000);
    read_at(*state, FM_USED, 0, 300);
    read_at(*state, FM_EVERYONE, 0, 9800);
    assert_int_equal(analyze(*state), 0);
}

static void stranded_blocks_name_their_pin_and_respect_the_settings(void **state)
{
    scene *s = *state;
    fm_space *card = add_space(s, FM_SPACE_GPU, 10000);
    read_at(s, FM_ALLOCATED, 0, 2000);
    read_at(s, FM_RESERVED, 0, 6000);
    card->layouts[FM_AT_END] = (fm_layout){.stranded = 3000 * FM_MIB, .cached = 1000 * FM_MIB};
    add_site(s, 5, FM_UNKNOWN, 0, 0)->pinned[FM_AT_END] = 2900 * FM_MIB;
    const fm_finding *found = only(s, "fragmentation", FM_INFO);
    assert_int_equal(found->place.line, 5);
    assert_int_equal(found->bytes, 3000 * FM_MIB);
    assert_says(found->advice, "Set PYTORCH_CUDA_ALLOC_CONF=");
    assert_ok(
        FM_PUSH(&s->session->settings, (fm_setting){"PYTORCH_ALLOC_CONF", "max_split_size_mb:64"}));
    assert_says(only(s, "fragmentation", FM_INFO)->advice,
                "Add expandable_segments:True to PYTORCH_ALLOC_CONF");
    s->session->settings.items->value = "max_split_size_mb:64, expandable_segments : True";
    assert_int_equal(analyze(s), 0);
}

static void hidden_drift_is_a_warning(void **state)
{
    add_space(*state, FM_SPACE_GPU, 20000);
    read_at(*state, FM_ALLOCATED, 0, 2000);
    read_at(*state, FM_RESERVED, 0, 2100);
    add_ramp(*state, FM_USED, 2500, 5);
    assert_says(only(*state, "hidden_memory", FM_WARNING)->message, "drifts up by 50.");
}

static void a_hidden_spike_is_not_drift(void **state)
{
    add_space(*state, FM_SPACE_GPU, 20000);
    read_at(*state, FM_ALLOCATED, 0, 2000);
    read_at(*state, FM_RESERVED, 0, 2100);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(*state, FM_USED, tick, tick / 5 == 30 ? 4500 : 2500);
    assert_int_equal(only(*state, "hidden_memory", FM_INFO)->bytes, 2000 * FM_MIB);
}

static void a_driver_that_is_read_late_hides_nothing(void **state)
{
    add_space(*state, FM_SPACE_GPU, 20000);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        read_at(*state, FM_RESERVED, tick, tick < 150 ? 9000 : 1000);
        read_at(*state, FM_USED, tick, tick < 160 ? 9400 : 1400);
    }
    assert_int_equal(analyze(*state), 0);
}

static void a_full_shm_concerns_a_job_that_filled_it_or_failed(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_SHM, 64);
    read_at(s, FM_USED, 0, 60);
    assert_int_equal(analyze(s), 0);
    read_at(s, FM_USED, 200, 64);
    only(s, "shm_full", FM_WARNING);
    s->session->exit_code = FM_UNKNOWN;
    s->session->signal = SIGBUS;
    assert_says(only(s, "shm_full", FM_CRITICAL)->message, "bus error");
}

static void workers_of_different_epochs_are_not_added_up(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 10000);
    read_at(s, FM_USED, 0, 2000);
    for (int i = 0; i < 6; i++) {
        fm_process worker = fm_process_blank();
        worker.parent_pid = 1;
        worker.start = (int64_t)(i / 2) * 10 * FM_SECOND;
        worker.end = worker.start + 9 * FM_SECOND;
        worker.copied = 300 * FM_MIB;
        assert_ok(FM_PUSH(&s->session->processes, worker));
    }
    assert_int_equal(only(s, "copy_on_write", FM_WARNING)->bytes, 600 * FM_MIB);
}

/* Three steps on one line, and a fourth that is freed as soon as it is made. */
static size_t judge_steps(scene *s, const int64_t mib[3])
{
    uint32_t site;
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0, held = 0; tick < TICKS; tick++) {
        held += tick && tick % 75 == 0 ? mib[tick / 75 - 1] : 0;
        read_at(s, FM_ALLOCATED, tick, held);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, held * FM_MIB, held * FM_MIB));
    }
    return analyze(s);
}

static void three_equal_steps_of_one_line_leak(void **state)
{
    assert_int_equal(judge_steps(*state, (int64_t[]){100, 100, 100}), 1);
    assert_int_equal(only(*state, "leak", FM_WARNING)->place.line, 7);
}

static void three_things_that_one_line_loads_do_not(void **state)
{
    assert_int_equal(judge_steps(*state, (int64_t[]){140, 100, 60}), 0);
}

/* A line grows for half of the job, and then holds `after` MiB. */
static size_t judge_half(scene *s, uint32_t holder_flags, int64_t after)
{
    uint32_t site, stack = stack_at(s, 7);
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack, FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t held = tick <= 150 ? 2 * tick : after;
        read_at(s, FM_ALLOCATED, tick, held);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, held * FM_MIB, held * FM_MIB));
    }
    add_holder(s, "losses", 60, 120, stack, holder_flags);
    add_holder(s, "losses", 140, 280, stack, holder_flags);
    return analyze(s);
}

static void graphs_that_are_kept_past_their_loop_leak(void **state)
{
    assert_int_equal(judge_half(*state, FM_HOLDER_GRAPH, 300), 1);
    assert_string_equal(only(*state, "leak", FM_WARNING)->holder, "losses");
}

static void graphs_that_one_backward_pass_frees_do_not(void **state)
{
    scene *s = *state;
    judge_half(s, FM_HOLDER_GRAPH, 10);
    assert_null(fm_findings_about(&s->findings, "leak", s->session, s->space));
}

static void plain_data_that_stops_growing_is_warm_up(void **state)
{
    assert_int_equal(judge_half(*state, 0, 300), 0);
}

static void tall_teeth_on_a_rising_floor_leak_though_all_is_freed_at_the_end(void **state)
{
    scene *s = *state;
    uint32_t site;
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t held = tick < 298 ? 20 * (1 + tick / 60) + (tick % 60 < 30 ? 60 : 0) : 0;
        read_at(s, FM_ALLOCATED, tick, held);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, held * FM_MIB, held * FM_MIB));
    }
    assert_int_equal(only(s, "leak", FM_WARNING)->place.line, 7);
}

static void a_temporary_in_an_early_census_is_not_the_holder(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_holder(s, "input", 10, 10, add_site(s, 7, FM_UNKNOWN, 0, 2)->stack, 0);
    s->session->holders.items[0].items = 1;
    add_holder(s, "total", 100, 1, stack_at(s, 8), FM_HOLDER_GRAPH);
    add_holder(s, "total", 200, 1, stack_at(s, 8), FM_HOLDER_GRAPH);
    assert_string_equal(only(s, "leak", FM_WARNING)->holder, "total");
}

static void an_old_count_says_when_it_was_made(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    add_ramp(*state, FM_ALLOCATED, 0, 2);
    uint32_t stack = add_site(*state, 7, FM_UNKNOWN, 0, 2)->stack;
    add_holder(*state, "kept", 150, 300, stack, 0);
    assert_says(only(*state, "leak", FM_WARNING)->message, "tensors when counted, 15 s in)");
    add_holder(*state, "kept", TICKS, 600, stack, 0);
    assert_says(only(*state, "leak", FM_WARNING)->message, "(list of tensors)");
}

static void scattered_arenas_are_one_leak_of_the_line_that_fills(void **state)
{
    add_space(*state, FM_SPACE_HOST, 10000);
    add_ramp(*state, FM_ALLOCATED, 0, 4);
    add_site(*state, 4, FM_UNKNOWN, FM_SITE_ESTIMATED, 3);
    uint32_t stack = add_site(*state, 8, FM_UNKNOWN, FM_SITE_ESTIMATED, 1)->stack;
    add_holder(*state, "kept", TICKS, 1200, stack, FM_HOLDER_FILLED);
    const fm_finding *leak = only(*state, "leak", FM_WARNING);
    assert_int_equal(leak->place.line, 8);
    assert_in_range(leak->bytes, 1150 * FM_MIB, 1200 * FM_MIB);
}

static void what_is_held_for_most_of_a_short_job_is_no_spike(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 10000);
    s->session->duration = 0;
    for (int64_t tick = 0; tick <= 33; tick++)
        read_at(s, FM_ALLOCATED, tick, tick >= 6 && tick < 28 ? 300 : 10);
    assert_int_equal(analyze(s), 0);
}

static void an_array_that_is_filled_late_is_not_hidden(void **state)
{
    add_space(*state, FM_SPACE_HOST, 10000);
    add_ramp(*state, FM_ALLOCATED, 600, 0);
    add_ramp(*state, FM_RESERVED, 600, 0);
    add_ramp(*state, FM_USED, 10, 2);
    add_site(*state, 1, FM_UNKNOWN, FM_SITE_MAPPED, 2);
    assert_int_equal(analyze(*state), 0);
}

static void resident_growth_beyond_all_allocations_is(void **state)
{
    add_space(*state, FM_SPACE_HOST, 10000);
    add_ramp(*state, FM_ALLOCATED, 10, 0);
    add_ramp(*state, FM_RESERVED, 10, 0);
    add_ramp(*state, FM_USED, 10, 2);
    add_site(*state, 1, FM_UNKNOWN, FM_SITE_MAPPED, 2);
    only(*state, "hidden_memory", FM_INFO);
}

/* A line grows for the first 60% of the job, and backward passes go on until `last_step`. */
static size_t judge_training(scene *s, int64_t last_step)
{
    uint32_t frame, stack, kept, gradients;
    add_space(s, FM_SPACE_GPU, 10000);
    fm_frame backward = {FM_FRAME_LIBRARY, 9, "/lib/torch/autograd/__init__.py", "backward", NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, backward));
    assert_ok(fm_stacks_push(&stack, &s->session->stacks, stack_at(s, 8), frame));
    assert_ok(fm_session_site(&gradients, s->session, s->space, stack, FM_UNKNOWN, 0));
    assert_ok(fm_session_site(&kept, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t mib = 2 * FM_MIN(tick, 180);
        read_at(s, FM_ALLOCATED, tick, mib);
        assert_ok(fm_site_sample(s->session, kept, tick * TENTH, mib * FM_MIB, 0));
        assert_ok(
            fm_site_sample(s->session, gradients, tick * TENTH, 0, tick <= last_step ? FM_MIB : 0));
    }
    return analyze(s);
}

static void growth_that_ends_with_training_leaks(void **state)
{
    scene *s = *state;
    assert_int_equal(judge_training(s, 180), 1);
    assert_int_equal(s->findings.list.items->place.line, 7);
}

static void growth_that_training_outlasts_does_not(void **state)
{
    assert_int_equal(judge_training(*state, 280), 0);
}

static void add_drift_that_stops(scene *s, int64_t limit_mib)
{
    add_space(s, FM_SPACE_GPU, limit_mib);
    add_ramp(s, FM_RESERVED, 1000, 0);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_USED, tick, 1400 + 10 * FM_MIN(tick, 150));
}

static void hidden_drift_that_stops_after_taking_much_is_a_warning(void **state)
{
    add_drift_that_stops(*state, 10000);
    assert_in_range(only(*state, "hidden_memory", FM_WARNING)->bytes, 1400 * FM_MIB, 1500 * FM_MIB);
}

static void on_a_large_card_it_may_be_warm_up(void **state)
{
    add_drift_that_stops(*state, 80000);
    assert_says(only(*state, "hidden_memory", FM_INFO)->message, "Then it stopped");
}

static void a_leak_that_is_released_is_not_also_a_spike(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(*state, FM_ALLOCATED, tick, 100 + (tick < 220 ? 5 * tick : 0));
    only(*state, "leak", FM_WARNING);
}

static void a_line_that_recopies_itself_leaks_though_it_slows(void **state)
{
    scene *s = *state;
    uint32_t site;
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0, mib = 1; tick <= TICKS; tick++) {
        while (mib * mib * mib < 90000 * tick)
            mib++;
        read_at(s, FM_ALLOCATED, tick, mib);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, mib * FM_MIB, 2 * mib * FM_MIB));
    }
    assert_in_range(only(s, "leak", FM_WARNING)->bytes, 150 * FM_MIB, 300 * FM_MIB);
}

static void advice_goes_by_the_container_and_not_its_items(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_holder(s, "kept", TICKS, 600, add_site(s, 7, FM_UNKNOWN, 0, 2)->stack, FM_HOLDER_GRAPH);
    fm_holder *holder = s->session->holders.items;
    assert_says(only(s, "leak", FM_WARNING)->advice, "would free only the graph");
    holder->flags = 0;
    holder->description = "list of 300 dicts";
    assert_says(only(s, "leak", FM_WARNING)->advice, "deque(maxlen=N)");
    holder->description = "OrderedDict of 300 deques";
    assert_says(only(s, "leak", FM_WARNING)->advice, "Drop old entries");
}

static size_t judge_recurring_peaks(scene *s, int64_t ticks_apart)
{
    add_space(s, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_ALLOCATED, tick, tick % ticks_apart == 2 ? 900 : 300);
    return analyze(s);
}

static void a_spike_at_each_epoch_is_one(void **state)
{
    assert_int_equal(judge_recurring_peaks(*state, 20), 1);
    assert_int_equal(only(*state, "spike", FM_INFO)->bytes, 600 * FM_MIB);
}

static void the_peak_of_each_step_is_none(void **state)
{
    assert_int_equal(judge_recurring_peaks(*state, 3), 0);
}

#define scene_test(f) cmocka_unit_test_setup_teardown(f, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(a_level_alone_gives_the_rate_and_the_time_left),
        scene_test(imports_never_leak),
        scene_test(a_spike_at_each_epoch_is_one),
        scene_test(the_peak_of_each_step_is_none),
        scene_test(a_line_that_recopies_itself_leaks_though_it_slows),
        scene_test(advice_goes_by_the_container_and_not_its_items),
        scene_test(a_leak_outweighs_a_little_fragmentation),
        scene_test(an_inferred_site_gives_no_line_but_its_holder_may),
        scene_test(the_holder_is_what_grows_and_not_what_is_large),
        scene_test(one_kept_graph_is_one_leak),
        scene_test(memory_that_changes_lines_does_not_leak),
        scene_test(what_is_loaded_before_the_first_forward_pass_does_not_leak),
        scene_test(only_the_kernels_counter_makes_an_oom_kill),
        scene_test(a_cache_that_fills_the_card_is_neither_tight_nor_fragmented),
        scene_test(a_small_job_on_a_full_machine_is_not_warned),
        scene_test(stranded_blocks_name_their_pin_and_respect_the_settings),
        scene_test(hidden_drift_is_a_warning),
        scene_test(a_hidden_spike_is_not_drift),
        scene_test(a_driver_that_is_read_late_hides_nothing),
        scene_test(a_full_shm_concerns_a_job_that_filled_it_or_failed),
        scene_test(workers_of_different_epochs_are_not_added_up),
        scene_test(three_equal_steps_of_one_line_leak),
        scene_test(three_things_that_one_line_loads_do_not),
        scene_test(graphs_that_are_kept_past_their_loop_leak),
        scene_test(graphs_that_one_backward_pass_frees_do_not),
        scene_test(plain_data_that_stops_growing_is_warm_up),
        scene_test(tall_teeth_on_a_rising_floor_leak_though_all_is_freed_at_the_end),
        scene_test(a_temporary_in_an_early_census_is_not_the_holder),
        scene_test(an_old_count_says_when_it_was_made),
        scene_test(scattered_arenas_are_one_leak_of_the_line_that_fills),
        scene_test(what_is_held_for_most_of_a_short_job_is_no_spike),
        scene_test(an_array_that_is_filled_late_is_not_hidden),
        scene_test(resident_growth_beyond_all_allocations_is),
        scene_test(growth_that_ends_with_training_leaks),
        scene_test(growth_that_training_outlasts_does_not),
        scene_test(hidden_drift_that_stops_after_taking_much_is_a_warning),
        scene_test(on_a_large_card_it_may_be_warm_up),
        scene_test(a_leak_that_is_released_is_not_also_a_spike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
