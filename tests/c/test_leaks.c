/* The `leak` finding: which growth counts, and which line and holder may be named. */
#include "scene.h"

static void a_level_alone_gives_the_rate_and_the_time_left(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    add_ramp(*state, FM_USED, 1000, 10);
    const fm_finding *leak = only(*state, "leak", FM_WARNING);
    assert_null(leak->place.file);
    assert_says(leak->message, "grows 100.");
    assert_true(strstr(leak->message, "60 s away") || strstr(leak->message, "59 s away"));
}

/* A line that grows until `stop`, and lets go of everything at `release`. */
static const char *leak_until(scene *s, int64_t stop, int64_t release)
{
    uint32_t site;
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t mib = tick < release ? 10 * FM_MIN(tick, stop) : 0;
        read_at(s, FM_ALLOCATED, tick, mib);
        read_at(s, FM_USED, tick, mib + 100);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, mib * FM_MIB, 0));
    }
    return only(s, "leak", FM_WARNING)->message;
}

static void a_leak_that_is_freed_as_the_job_ends_did_not_stop(void **state)
{
    assert_says(leak_until(*state, TICKS, TICKS - 2), "At the end, the limit was about");
}

static void a_leak_that_the_job_outlives_stopped(void **state)
{
    assert_says(leak_until(*state, TICKS - 30, TICKS - 30), "When it stopped, the limit was about");
}

static void a_run_without_lines_is_not_told_to_use_run(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 10000);
    add_ramp(s, FM_USED, 1000, 10);
    assert_says(only(s, "leak", FM_WARNING)->advice, "A line needs the probe");
    s->session->origin = "mprof";
    assert_says(only(s, "leak", FM_WARNING)->advice, "Record the job with floodmark run");
}

static void the_leak_in_the_space_that_ran_out_comes_first(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 100000);
    add_ramp(s, FM_USED, 1000, 20);
    add_space(s, FM_SPACE_GPU, 4050);
    add_ramp(s, FM_ALLOCATED, 1000, 10);
    fm_event refusal = fm_event_blank(FM_EVENT_REFUSAL);
    refusal.space = s->space;
    refusal.time = TICKS * TENTH;
    assert_ok(FM_PUSH(&s->session->events, refusal));
    s->session->exit_code = 1;
    assert_int_equal(analyze(s), 3);
    assert_string_equal(s->findings.list.items[1].kind, "leak");
    assert_int_equal(s->findings.list.items[1].space, s->space);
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

static void what_one_early_census_saw_is_no_holder(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_site(s, 7, FM_UNKNOWN, 0, 2);
    add_holder(s, "buffer", 10, 12, stack_at(s, 7), 0);
    assert_null(only(s, "leak", FM_WARNING)->holder);
}

static void add_library_leak(scene *s, const char *path, int64_t mib_a_tick)
{
    add_space(s, FM_SPACE_HOST, 10000);
    add_ramp(s, FM_ALLOCATED, 0, mib_a_tick);
    fm_site *site = add_site(s, 7, FM_UNKNOWN, 0, mib_a_tick);
    site->at[FM_AT_PEAK] = site->high;
    assert_says(only(s, "leak", FM_WARNING)->advice, "list, dict or cache");
    uint32_t frame;
    fm_frame call = {FM_FRAME_LIBRARY, 1, path, "f", NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, call));
    assert_ok(fm_stacks_push(&site->stack, &s->session->stacks, site->stack, frame));
}

static void a_library_that_keeps_the_memory_gives_the_advice(void **state)
{
    add_library_leak(*state, "/site-packages/jax/_src/interpreters/mlir.py", 2);
    assert_says(only(*state, "leak", FM_WARNING)->advice, "jax.jit");
}

static void a_few_figures_leak_only_if_something_keeps_them(void **state)
{
    scene *s = *state;
    add_library_leak(s, "/site-packages/matplotlib/figure.py", 1);
    assert_says(only(s, "leak", FM_WARNING)->advice, "plt.close");
    s->session->duration = 200 * TENTH;
    assert_int_equal(analyze(s), 0);
    assert_true(s->findings.unjudged);
    add_holder(s, "Gcf.figs", 150, 1, FM_NONE, 0);
    s->session->holders.items->description = "OrderedDict of 150 FigureManagerBase objects";
    assert_string_equal(only(s, "leak", FM_WARNING)->holder, "Gcf.figs");
    assert_says(only(s, "leak", FM_WARNING)->advice, "plt.close");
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

static void a_leak_that_is_released_is_not_also_a_spike(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(*state, FM_ALLOCATED, tick, 100 + (tick < 220 ? 5 * tick : 0));
    only(*state, "leak", FM_WARNING);
}

static void imports_that_come_and_go_are_no_spike(void **state)
{
    scene *s = *state;
    uint32_t site;
    add_space(s, FM_SPACE_HOST, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 1), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t mib = tick / 20 == 7 ? 600 : 100;
        read_at(s, FM_ALLOCATED, tick, mib);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, mib * FM_MIB, 0));
    }
    s->session->sites.items->at[FM_AT_PEAK] = 600 * FM_MIB;
    only(s, "spike", FM_INFO);
    s->session->sites.items->flags = FM_SITE_IMPORT;
    assert_int_equal(analyze(s), 0);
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

/* Pages are touched steadily, in room that one line takes in steps `percent` of the one before. */
static size_t judge_pool(scene *s, int64_t first_mib, int64_t percent, int64_t last_tick)
{
    uint32_t site;
    add_space(s, FM_SPACE_HOST, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (int64_t tick = 0, pool = 0, step = first_mib; tick <= TICKS; tick++) {
        int64_t touched = 2 * FM_MIN(tick, last_tick);
        for (; pool <= touched; step = step * percent / 100)
            pool += step;
        read_at(s, FM_ALLOCATED, tick, pool);
        read_at(s, FM_USED, tick, 200 + touched);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, pool * FM_MIB, 0));
    }
    return analyze(s);
}

static void a_pool_that_doubles_leaks_at_the_pace_of_its_pages(void **state)
{
    judge_pool(*state, 2, 200, TICKS);
    const fm_finding *leak = only(*state, "leak", FM_WARNING);
    assert_in_range(leak->bytes, 570 * FM_MIB, 600 * FM_MIB);
    assert_null(leak->place.file);
    assert_says(leak->message, "pool or buffer that last grew at train.py:7");
}

static void a_pool_that_doubles_only_in_warm_up_does_not(void **state)
{
    assert_int_equal(judge_pool(*state, 2, 200, TICKS / 2), 0);
}

static void room_that_is_taken_once_and_filled_slowly_does_not(void **state)
{
    assert_int_equal(judge_pool(*state, 700, 100, TICKS), 0);
}

/* Three processes run one after another. In each, a line grows for `ticks` of its 100. */
static void add_runs(scene *s, const char *command, int64_t ticks)
{
    uint32_t site, share;
    add_space(s, FM_SPACE_GPU, 10000);
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 7), FM_UNKNOWN, 0));
    for (uint32_t run = 0; run < 3; run++) {
        fm_process process = fm_process_blank();
        process.command = command;
        process.start = 100 * run * TENTH;
        process.end = process.done = process.start + 98 * TENTH;
        assert_ok(FM_PUSH(&s->session->processes, process));
        assert_ok(fm_session_share(&share, s->session, run, s->space));
        for (int64_t tick = 0; tick < 100; tick++) {
            int64_t mib = tick < 99 ? 500 * FM_MIN(tick, ticks) / ticks : 0;
            int64_t time = process.start + tick * TENTH;
            read_at(s, FM_ALLOCATED, time / TENTH, mib);
            assert_ok(fm_share_sample(s->session, share, FM_ALLOCATED, time, mib * FM_MIB, 0));
            assert_ok(fm_site_sample(s->session, site, time, mib * FM_MIB, 0));
        }
    }
}

static void a_program_that_leaks_each_time_it_is_run_is_one_leak(void **state)
{
    scene *s = *state;
    add_runs(s, "python train.py", 100);
    add_holder(s, "first", 90, 450, stack_at(s, 7), 0);
    add_holder(s, "second", 198, 490, stack_at(s, 7), 0);
    s->session->holders.items[0].process = 0;
    s->session->holders.items[1].process = 1;
    const fm_finding *leak = only(s, "leak", FM_WARNING);
    assert_int_equal(leak->place.line, 7);
    assert_in_range(leak->bytes, 470 * FM_MIB, 500 * FM_MIB);
    assert_in_range(leak->to, 90 * TENTH, 100 * TENTH);
    assert_string_equal(leak->holder, "first");
}

static void the_holder_in_a_late_process_is_named_near_the_limit(void **state)
{
    scene *s = *state;
    add_runs(s, "python train.py", 30);
    s->session->spaces.items[s->space].limit = 520 * FM_MIB;
    s->session->sites.items->at[FM_AT_PEAK] = 500 * FM_MIB;
    add_holder(s, "model", 150, 500, stack_at(s, 7), 0);
    s->session->holders.items->process = 1;
    assert_string_equal(only(s, "near_limit", FM_WARNING)->holder, "model");
}

static void a_program_that_warms_up_each_time_does_not_leak(void **state)
{
    add_runs(*state, "python train.py", 30);
    assert_int_equal(analyze(*state), 0);
}

static void workers_that_a_pool_replaces_do_not_leak(void **state)
{
    scene *s = *state;
    add_runs(s, "python -c from multiprocessing.spawn import spawn_main", 100);
    analyze(s);
    assert_null(fm_findings_about(&s->findings, "leak", s->session, s->space));
}

static void add_leak(scene *s)
{
    add_space(s, FM_SPACE_GPU, 10000);
    add_ramp(s, FM_ALLOCATED, 0, 2);
    add_site(s, 7, FM_UNKNOWN, 0, 2);
}

static void a_buffer_that_has_filled_is_not_the_holder(void **state)
{
    scene *s = *state;
    add_leak(s);
    for (int64_t tick = 50; tick <= TICKS; tick += 50) {
        add_holder(s, "log", tick, tick * 2 / 3, stack_at(s, 7), 0);
        add_holder(s, "replay", tick, 4 * FM_MIN(tick, 100), stack_at(s, 7), 0);
        s->session->holders.items[s->session->holders.count - 1].items = FM_MIN(tick, 100);
    }
    assert_string_equal(only(s, "leak", FM_WARNING)->holder, "log");
    assert_says(only(s, "leak", FM_WARNING)->message, "A census found 200.0 MiB of it there.");
}

static void a_holder_in_each_worker_is_said_to_be(void **state)
{
    scene *s = *state;
    add_leak(s);
    for (uint32_t i = 0; i < 3; i++) {
        assert_ok(FM_PUSH(&s->session->processes, fm_process_blank()));
        add_holder(s, "seen", TICKS, 200, stack_at(s, 7), 0);
        s->session->holders.items[i].process = i;
    }
    assert_says(only(s, "leak", FM_WARNING)->message, "3 processes each have such a holder.");
}

static void a_leak_that_speeds_up_has_its_later_rate(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_ALLOCATED, tick, 2 * tick + 10 * FM_MAX(tick - 180, 0));
    const char *message = only(s, "leak", FM_WARNING)->message;
    assert_in_range(strtol(strstr(message, "grows ") + strlen("grows "), NULL, 10), 115, 125);
}

static void an_array_that_is_made_anew_only_follows_its_input(void **state)
{
    scene *s = *state;
    add_leak(s);
    for (int64_t tick = 100; tick <= TICKS; tick += 100) {
        add_holder(s, "out", tick, 2 * tick, stack_at(s, 7), 0);
        fm_holder *holder = &s->session->holders.items[s->session->holders.count - 1];
        holder->items = 1;
        holder->description = "tensor";
    }
    const char *const growing[] = {"out = torch.cat([old, new])", "out = model(x, out)",
                                   "out = model(", "outer = model(x)"};
    for (size_t i = 0; i < FM_COUNT(growing); i++) {
        s->session->stacks.frames.items->source = growing[i];
        only(s, "leak", FM_WARNING);
    }
    s->session->stacks.frames.items->source = "out = model(x)";
    assert_int_equal(analyze(s), 0);
}

static void a_late_load_that_is_over_is_no_speeding_up(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_ALLOCATED, tick, 2 * tick + 12 * FM_MIN(FM_MAX(tick - 213, 0), 57));
    const char *message = only(s, "leak", FM_WARNING)->message;
    assert_in_range(strtol(strstr(message, "grows ") + strlen("grows "), NULL, 10), 19, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(a_level_alone_gives_the_rate_and_the_time_left),
        scene_test(a_leak_that_is_freed_as_the_job_ends_did_not_stop),
        scene_test(a_leak_that_the_job_outlives_stopped),
        scene_test(a_run_without_lines_is_not_told_to_use_run),
        scene_test(the_leak_in_the_space_that_ran_out_comes_first),
        scene_test(imports_never_leak),
        scene_test(an_inferred_site_gives_no_line_but_its_holder_may),
        scene_test(the_holder_is_what_grows_and_not_what_is_large),
        scene_test(what_one_early_census_saw_is_no_holder),
        scene_test(a_library_that_keeps_the_memory_gives_the_advice),
        scene_test(a_few_figures_leak_only_if_something_keeps_them),
        scene_test(one_kept_graph_is_one_leak),
        scene_test(memory_that_changes_lines_does_not_leak),
        scene_test(what_is_loaded_before_the_first_forward_pass_does_not_leak),
        scene_test(three_equal_steps_of_one_line_leak),
        scene_test(three_things_that_one_line_loads_do_not),
        scene_test(graphs_that_are_kept_past_their_loop_leak),
        scene_test(graphs_that_one_backward_pass_frees_do_not),
        scene_test(plain_data_that_stops_growing_is_warm_up),
        scene_test(tall_teeth_on_a_rising_floor_leak_though_all_is_freed_at_the_end),
        scene_test(a_temporary_in_an_early_census_is_not_the_holder),
        scene_test(an_old_count_says_when_it_was_made),
        scene_test(scattered_arenas_are_one_leak_of_the_line_that_fills),
        scene_test(growth_that_ends_with_training_leaks),
        scene_test(growth_that_training_outlasts_does_not),
        scene_test(a_leak_that_is_released_is_not_also_a_spike),
        scene_test(imports_that_come_and_go_are_no_spike),
        scene_test(a_line_that_recopies_itself_leaks_though_it_slows),
        scene_test(advice_goes_by_the_container_and_not_its_items),
        scene_test(a_pool_that_doubles_leaks_at_the_pace_of_its_pages),
        scene_test(a_pool_that_doubles_only_in_warm_up_does_not),
        scene_test(room_that_is_taken_once_and_filled_slowly_does_not),
        scene_test(a_program_that_leaks_each_time_it_is_run_is_one_leak),
        scene_test(the_holder_in_a_late_process_is_named_near_the_limit),
        scene_test(a_program_that_warms_up_each_time_does_not_leak),
        scene_test(workers_that_a_pool_replaces_do_not_leak),
        scene_test(a_buffer_that_has_filled_is_not_the_holder),
        scene_test(a_holder_in_each_worker_is_said_to_be),
        scene_test(a_leak_that_speeds_up_has_its_later_rate),
        scene_test(an_array_that_is_made_anew_only_follows_its_input),
        scene_test(a_late_load_that_is_over_is_no_speeding_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
