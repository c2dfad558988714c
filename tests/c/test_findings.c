/* The findings other than `leak`, on what no job can be made to do here, such as a cgroup's OOM
 * kill. */
#include <signal.h>

#include "scene.h"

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

static void a_card_filled_outside_the_pool_is_fullest_when_the_driver_says(void **state)
{
    add_space(*state, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        read_at(*state, FM_ALLOCATED, tick, tick == 100 ? 1010 : 1000);
        read_at(*state, FM_RESERVED, tick, 1100);
        read_at(*state, FM_USED, tick, tick == 105 ? 9800 : 9700);
    }
    analyze(*state);
    const scene *s = *state;
    const fm_finding *near = fm_findings_about(&s->findings, "near_limit", s->session, s->space);
    assert_int_equal(near ? near->time : FM_UNKNOWN, 105 * TENTH);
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

static fm_cache_state *add_cache_state(scene *s, int64_t tick, int64_t allocated_mib)
{
    uint32_t outer = stack_at(s, 5);
    fm_cache_state pool = {
        .space = s->space,
        .process = FM_NONE,
        .time = tick * TENTH,
        .allocated = allocated_mib * FM_MIB,
        .reserved = 6000 * FM_MIB,
        .stranded = 4000 * FM_MIB,
        .pins = {{stack_at(s, 9), 1600 * FM_MIB},
                 {outer, 1400 * FM_MIB},
                 {called_from(s, outer, "/p/torch/nn/functional.py", "gelu"), 1000 * FM_MIB}},
    };
    assert_ok(FM_PUSH(&s->session->cache_states, pool));
    return &s->session->cache_states.items[s->session->cache_states.count - 1];
}

static void listed_pins_are_summed_by_line_and_never_overstated(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    read_at(s, FM_ALLOCATED, 0, 2000);
    read_at(s, FM_RESERVED, 0, 6000);
    fm_pin *pins = add_cache_state(s, 1, 2000)->pins;
    assert_says(only(s, "fragmentation", FM_INFO)->message, "train.py:5 pin 2.3 GiB of it.");
    pins[2].bytes = 0;
    assert_says(only(s, "fragmentation", FM_INFO)->message, "train.py:9 pin at least 1.6 GiB");
    pins[0].bytes = 2700 * FM_MIB;
    assert_null(only(s, "fragmentation", FM_INFO)->place.file);
    pins[0].bytes = pins[1].bytes = 900 * FM_MIB;
    assert_null(only(s, "fragmentation", FM_INFO)->place.file);
}

static const fm_finding *fragmentation_beside_an_oom(scene *s)
{
    assert_int_equal(analyze(s), 2);
    assert_string_equal(s->findings.list.items[1].kind, "fragmentation");
    return &s->findings.list.items[1];
}

static void only_a_pool_like_that_at_the_refusal_gives_its_pins(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 6500);
    read_at(s, FM_ALLOCATED, 0, 2000);
    read_at(s, FM_RESERVED, 0, 6000);
    fm_event refusal = fm_event_blank(FM_EVENT_REFUSAL);
    refusal.space = s->space;
    refusal.time = 10 * TENTH;
    refusal.bytes = 1000 * FM_MIB;
    refusal.levels[FM_ALLOCATED] = 2000 * FM_MIB;
    refusal.levels[FM_RESERVED] = 6000 * FM_MIB;
    assert_ok(FM_PUSH(&s->session->events, refusal));
    s->session->exit_code = 1;
    add_cache_state(s, 9, 2000);
    add_cache_state(s, 11, 500);
    fm_cache_state *released = add_cache_state(s, 11, 1900);
    released->stranded = released->pins[0].bytes;
    released->pins[1].bytes = released->pins[2].bytes = 0;
    assert_null(fragmentation_beside_an_oom(s)->place.file);
    add_cache_state(s, 12, 1900);
    assert_says(fragmentation_beside_an_oom(s)->message,
                "Afterwards, blocks from train.py:5 pinned 2.3 GiB.");
    add_cache_state(s, 13, 2000);
    assert_says(fragmentation_beside_an_oom(s)->message,
                "Blocks from train.py:5 pin 2.3 GiB of it.");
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

static void the_jobs_other_task_on_a_card_is_no_stranger(void **state)
{
    scene *s = *state;
    for (int task = 0; task < 2; task++) {
        if (task)
            add_session(s);
        s->session->host = "node";
        s->session->job_id = "7";
        s->session->start_unix_ns = 1700000000 * FM_SECOND;
        add_space(s, FM_SPACE_GPU, 10000);
        add_ramp(s, FM_RESERVED, 2000, 0);
        add_ramp(s, FM_USED, 2400, 0);
        add_ramp(s, FM_EVERYONE, 4800, 0);
    }
    assert_int_equal(analyze(s), 0);
    s->session->job_id = "8";
    assert_int_not_equal(analyze(s), 0);
    assert_says(s->findings.list.items->message, "other processes held 2.3 GiB");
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

static void nor_does_one_that_is_late_to_see_the_pool_grow(void **state)
{
    add_space(*state, FM_SPACE_GPU, 8000);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t pool = 1000 + tick / 20 * 300;
        read_at(*state, FM_RESERVED, tick, pool);
        read_at(*state, FM_USED, tick, pool + (tick >= 20 && tick % 20 < 14 ? 200 : 500));
    }
    analyze(*state);
    FM_EACH (finding, &((scene *)*state)->findings.list)
        assert_string_not_equal(finding->kind, "hidden_memory");
}

static void nor_a_pool_that_is_polled_late(void **state)
{
    add_space(*state, FM_SPACE_GPU, 8000);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        read_at(*state, FM_RESERVED, tick, tick < TICKS ? 1000 : 3000);
        read_at(*state, FM_USED, tick, tick < TICKS - 2 ? 1400 : 3400);
    }
    assert_int_equal(analyze(*state), 0);
}

static void nor_one_that_mostly_says_less_than_the_pool(void **state)
{
    add_space(*state, FM_SPACE_GPU, 8000);
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        read_at(*state, FM_RESERVED, tick, 1000);
        assert_ok(fm_space_sample(((scene *)*state)->session, 0, FM_USED, tick * TENTH,
                                  (tick < TICKS ? 600 : 1500) * FM_MIB, 1500 * FM_MIB));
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

static void a_line_that_held_some_before_took_only_the_rise(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 5), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t mib = tick == 200 ? 1800 : tick < 203 ? 900 : 0;
        read_at(s, FM_ALLOCATED, tick, mib);
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, mib * FM_MIB, 0));
    }
    s->session->sites.items[site].at[FM_AT_PEAK] = 1800 * FM_MIB;
    assert_says(only(s, "spike", FM_INFO)->message, "train.py:5 took 900.0 MiB");
}

static void a_timed_block_has_its_whole_size(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 5), FM_UNKNOWN, 0));
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_ALLOCATED, tick, tick == 200 ? 1300 : 600);
    s->session->sites.items[site].at[FM_AT_PEAK] = 1200 * FM_MIB;
    fm_event block = fm_event_blank(FM_EVENT_SPIKE);
    block.space = s->space;
    block.stack = stack_at(s, 5);
    block.time = 200 * TENTH;
    block.duration = TENTH;
    block.bytes = 1200 * FM_MIB;
    assert_ok(FM_PUSH(&s->session->events, block));
    assert_says(only(s, "spike", FM_INFO)->message,
                "took 1.2 GiB on gpu0 for 100 ms, on top of 100.0 MiB.");
}

static void a_spike_of_two_ranks_is_neithers(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 10000);
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, FM_ALLOCATED, tick, tick == 200 ? 500 : 100);
    for (int rank = 0; rank < 2; rank++) {
        uint32_t site;
        assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, 5), rank, 0));
        s->session->sites.items[site].at[FM_AT_PEAK] = 200 * FM_MIB;
        assert_int_equal(only(s, "spike", FM_INFO)->rank, rank ? FM_UNKNOWN : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(only_the_kernels_counter_makes_an_oom_kill),
        scene_test(a_leak_outweighs_a_little_fragmentation),
        scene_test(a_cache_that_fills_the_card_is_neither_tight_nor_fragmented),
        scene_test(a_card_filled_outside_the_pool_is_fullest_when_the_driver_says),
        scene_test(a_small_job_on_a_full_machine_is_not_warned),
        scene_test(stranded_blocks_name_their_pin_and_respect_the_settings),
        scene_test(listed_pins_are_summed_by_line_and_never_overstated),
        scene_test(only_a_pool_like_that_at_the_refusal_gives_its_pins),
        scene_test(hidden_drift_is_a_warning),
        scene_test(a_hidden_spike_is_not_drift),
        scene_test(the_jobs_other_task_on_a_card_is_no_stranger),
        scene_test(a_driver_that_is_read_late_hides_nothing),
        scene_test(nor_a_pool_that_is_polled_late),
        scene_test(nor_one_that_mostly_says_less_than_the_pool),
        scene_test(nor_does_one_that_is_late_to_see_the_pool_grow),
        scene_test(a_full_shm_concerns_a_job_that_filled_it_or_failed),
        scene_test(workers_of_different_epochs_are_not_added_up),
        scene_test(what_is_held_for_most_of_a_short_job_is_no_spike),
        scene_test(an_array_that_is_filled_late_is_not_hidden),
        scene_test(resident_growth_beyond_all_allocations_is),
        scene_test(hidden_drift_that_stops_after_taking_much_is_a_warning),
        scene_test(on_a_large_card_it_may_be_warm_up),
        scene_test(a_spike_at_each_epoch_is_one),
        scene_test(the_peak_of_each_step_is_none),
        scene_test(a_line_that_held_some_before_took_only_the_rise),
        scene_test(a_timed_block_has_its_whole_size),
        scene_test(a_spike_of_two_ranks_is_neithers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
