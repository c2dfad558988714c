/* Whom a shortage is put down to, and whether the advice fits what the job does already. */
#include "analyze/roles.h"
#include "scene.h"

static fm_site *hold(scene *s, uint32_t stack, uint32_t flags, int64_t mib)
{
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack, FM_UNKNOWN, flags));
    s->session->sites.items[site].at[FM_AT_PEAK] = mib * FM_MIB;
    return &s->session->sites.items[site];
}

/* On a card that is nearly full. */
static void train(scene *s, int64_t weights, int64_t activations, int64_t state)
{
    int64_t all = 2 * weights + activations + state;
    add_space(s, FM_SPACE_GPU, all + all / 20);
    read_at(s, FM_ALLOCATED, 0, all);
    hold(s, called_from(s, stack_at(s, 1), "/p/torch/nn/modules/linear.py", "__init__"), 0,
         weights);
    hold(s, called_from(s, stack_at(s, 2), "/p/torch/nn/functional.py", "gelu"), 0, activations);
    hold(s, called_from(s, stack_at(s, 3), "/p/torch/autograd/__init__.py", "backward"), 0,
         weights);
    hold(s, called_from(s, stack_at(s, 4), "/p/torch/optim/adam.py", "_init_group"), 0, state);
}

static const char *advice(scene *s)
{
    return only(s, "near_limit", FM_WARNING)->advice;
}

static void checkpoints_are_not_advised_twice(void **state)
{
    scene *s = *state;
    train(s, 100, 2000, 200);
    uint32_t stack = called_from(s, stack_at(s, 2), "/p/torch/utils/checkpoint.py", "checkpoint");
    hold(s, stack, FM_SITE_IMPORT, 1);
    assert_says(advice(s), "or checkpoint them");
    hold(s, stack, 0, 1);
    assert_says(advice(s), "even with checkpoints");
}

static void the_batch_is_not_blamed_for_the_models_state(void **state)
{
    scene *s = *state;
    train(s, 1000, 100, 1800);
    assert_says(advice(s), "saves little: use an optimizer with less state, or shard it");
    hold(s, called_from(s, stack_at(s, 1), "/p/torch/distributed/fsdp/_flat_param.py", "shard"), 0,
         1);
    assert_says(advice(s), "or add ranks");
    hold(s, called_from(s, stack_at(s, 4), "/p/torch/optim/adam.py", "_multi_tensor_adam"), 0,
         1000);
    assert_says(advice(s), "fused=True");
}

static void nor_for_what_lies_outside_the_allocator(void **state)
{
    scene *s = *state;
    train(s, 100, 400, 0);
    s->session->spaces.items->limit = 2048 * FM_MIB;
    read_at(s, FM_RESERVED, 0, 600);
    read_at(s, FM_USED, 0, 2000);
    analyze(s);
    const fm_finding *near = fm_findings_about(&s->findings, "near_limit", s->session, s->space);
    assert_says(near ? near->message : "", "1.4 GiB outside its allocator");
    assert_true(near && !near->place.file);
}

static void a_holder_of_half_a_line_says_so(void **state)
{
    scene *s = *state;
    train(s, 100, 800, 0);
    add_holder(s, "hidden", 1, 400, stack_at(s, 2), 0);
    assert_says(only(s, "near_limit", FM_WARNING)->message, "which had 400.0 MiB of it.");
}

static uint32_t add_process(scene *s, int pid, int64_t last_tick)
{
    fm_process process = fm_process_blank();
    process.pid = pid;
    process.end = last_tick * TENTH;
    assert_ok(FM_PUSH(&s->session->processes, process));
    return (uint32_t)s->session->processes.count - 1;
}

static fm_event *refuse(scene *s, uint32_t process, int64_t held_mib)
{
    fm_event refusal = fm_event_blank(FM_EVENT_REFUSAL);
    refusal.space = s->space;
    refusal.process = process;
    refusal.time = 100 * TENTH;
    refusal.bytes = 100 * FM_MIB;
    refusal.levels[FM_ALLOCATED] = refusal.levels[FM_RESERVED] = held_mib * FM_MIB;
    refusal.levels[FM_USED] = refusal.levels[FM_EVERYONE] = 990 * FM_MIB;
    assert_ok(FM_PUSH(&s->session->events, refusal));
    return &s->session->events.items[s->session->events.count - 1];
}

static void a_shells_success_does_not_show_that_an_oom_was_caught(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    s->session->pid = 10;
    fm_event *refusal = refuse(s, add_process(s, 11, 105), 950);
    assert_says(only(s, "oom", FM_WARNING)->message, "Process 11 then ended, and may have died");
    refusal->flags = FM_EVENT_RESUMED;
    assert_says(only(s, "oom", FM_WARNING)->message, "caught it");
    refusal->flags = 0;
    s->session->pid = 11;
    assert_says(only(s, "oom", FM_WARNING)->message, "caught it");
}

static void a_child_that_died_of_an_oom_is_critical_if_nothing_followed(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    s->session->pid = 10;
    refuse(s, add_process(s, 11, 105), 950)->flags = FM_EVENT_FATAL | FM_EVENT_RESUMED;
    s->session->processes.items->end = 110 * TENTH;
    assert_says(only(s, "oom", FM_WARNING)->message, "Process 11 died of this");
    s->session->duration = 111 * TENTH;
    assert_says(only(s, "oom", FM_CRITICAL)->message, "Process 11 died of this");
    uint32_t retry = add_process(s, 12, 111);
    s->session->processes.items[retry].start = 110 * TENTH;
    only(s, "oom", FM_WARNING);
}

static void jaxs_pool_gets_no_advice_for_pytorch(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    fm_event *refusal = refuse(s, add_process(s, 11, TICKS), 700);
    refusal->levels[FM_RESERVED] = FM_UNKNOWN;
    fm_cache_state pool = {s->space, 0, 0, -1, -1, -1, -1, 750 * FM_MIB, {{0}}};
    assert_ok(FM_PUSH(&s->session->cache_states, pool));
    assert_says(only(s, "oom", FM_WARNING)->message, "capped at 750.0 MiB");
    assert_says(only(s, "oom", FM_WARNING)->advice, "Raise XLA_PYTHON_CLIENT_MEM_FRACTION");
    assert_ok(FM_PUSH(&s->session->settings, (fm_setting){"XLA_CLIENT_MEM_FRACTION", ".75"}));
    assert_says(only(s, "oom", FM_WARNING)->advice, "Raise XLA_CLIENT_MEM_FRACTION");
    refusal->levels[FM_ALLOCATED] = 200 * FM_MIB;
    assert_says(only(s, "oom", FM_WARNING)->message, "free. The job caught it");
}

static void a_pool_that_is_recorded_after_its_refusal_hid_nothing(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    refuse(s, add_process(s, 11, TICKS), 900)->levels[FM_RESERVED] = FM_UNKNOWN;
    read_at(s, FM_RESERVED, 0, 600);
    read_at(s, FM_USED, 0, 660);
    read_at(s, FM_USED, 99, 990);
    read_at(s, FM_RESERVED, 101, 930);
    assert_says(only(s, "oom", FM_WARNING)->message, "The card was full.");
}

static void parameters_of_ones_own_module_are_parameters(void **state)
{
    scene *s = *state;
    uint32_t stack = stack_at(s, 7);
    assert_int_equal(fm_role_of(&s->session->stacks, stack), FM_ROLE_OTHER);
    s->session->stacks.frames.items->source = "self.w = nn.Parameter(torch.empty(n, n))";
    assert_int_equal(fm_role_of(&s->session->stacks, stack), FM_ROLE_PARAMETERS);
}

static void ranks_on_one_card_are_not_strangers(void **state)
{
    scene *s = *state;
    uint32_t share;
    add_space(s, FM_SPACE_GPU, 1000);
    refuse(s, add_process(s, 11, TICKS), 450);
    assert_ok(fm_session_share(&share, s->session, add_process(s, 12, TICKS), s->space));
    assert_ok(fm_share_sample(s->session, share, FM_USED, 0, 500 * FM_MIB, 500 * FM_MIB));
    const fm_finding *oom = only(s, "oom", FM_WARNING);
    assert_says(oom->message, "The job's other processes held 500.0 MiB.");
    assert_says(oom->advice, "its own card");
}

/* Eight tasks with a recorder each, which fill a host together. */
/* Three ranks hold 50 MiB each from line 3, and rank 1, which is process 1, 144 MiB from line 7. */
static void add_ranks(scene *s)
{
    add_space(s, FM_SPACE_HOST, 1000);
    read_at(s, FM_USED, 0, 300);
    s->session->exit_code = 137;
    for (int i = 0; i < 4; i++) {
        uint32_t site, process = add_process(s, 10 + i, TICKS), stack = stack_at(s, i < 3 ? 3 : 7);
        int rank = s->session->processes.items[process].rank = i < 3 ? i : 1;
        int64_t mib = i < 3 ? 50 : 144;
        assert_ok(fm_session_site(&site, s->session, s->space, stack, rank, 0));
        s->session->sites.items[site].at[FM_AT_END] = mib * FM_MIB;
        s->session->sites.items[site].at[FM_AT_OOM] = mib * FM_MIB;
        add_holder(s, (const char *[]){"zero", "one", "two", "kept"}[i], 10, mib, stack, 0);
        s->session->holders.items[i].process = process;
    }
}

static const char *death(scene *s, fm_event_kind kind, uint32_t process)
{
    fm_event event = fm_event_blank(kind);
    event.space = s->space;
    event.process = process;
    event.time = TICKS * TENTH;
    s->session->events.count = 0;
    assert_ok(FM_PUSH(&s->session->events, event));
    analyze(s);
    return fm_findings_about(&s->findings, "killed", s->session, s->space)->message;
}

static void a_killed_ranks_line_and_holder_are_its_own(void **state)
{
    add_ranks(*state);
    assert_says(death(*state, FM_EVENT_VANISHED, 1), "train.py:7 held 144.0 MiB, kept by kept");
    assert_says(death(*state, FM_EVENT_VANISHED, 0), "train.py:3 held 50.0 MiB, kept by zero");
}

static void a_line_that_filled_a_shared_space_says_whose_it_is(void **state)
{
    scene *s = *state;
    add_ranks(s);
    assert_says(death(s, FM_EVENT_OOM_KILL, 1), "train.py:3 held 150.0 MiB across 3 ranks, kept");
    s->session->sites.items[3].at[FM_AT_OOM] = 200 * FM_MIB;
    assert_says(death(s, FM_EVENT_OOM_KILL, 1), "train.py:7 held 200.0 MiB, kept by kept");
    assert_says(death(s, FM_EVENT_OOM_KILL, 0), "train.py:7 held 200.0 MiB in rank 1, kept by");
}

static void add_tasks(scene *s, const char *job_id)
{
    for (int task = 0; task < 8; task++) {
        if (task)
            add_session(s);
        s->session->job_id = job_id;
        s->session->host = "node";
        s->session->start_unix_ns = FM_SECOND;
        add_space(s, FM_SPACE_HOST, 10000);
        add_ramp(s, FM_USED, 1150, 0);
        add_ramp(s, FM_EVERYONE, 9500, 0);
    }
}

static void tasks_that_fill_a_host_together_are_near_its_limit(void **state)
{
    scene *s = *state;
    add_tasks(s, "mpi-1");
    assert_int_equal(analyze(s), 8);
    assert_says(s->findings.list.items->message, "The job's other processes held 8.2 GiB.");
    assert_says(s->findings.list.items->advice, "fewer tasks");
    fm_event kill = fm_event_blank(FM_EVENT_OOM_KILL);
    kill.space = s->space;
    kill.time = TICKS * TENTH;
    assert_ok(FM_PUSH(&s->session->events, kill));
    s->session->signal = 9;
    analyze(s);
    assert_string_equal(s->findings.list.items->kind, "killed");
    assert_says(s->findings.list.items->advice, "fewer tasks");
}

static void unrelated_runs_are_not_added_up(void **state)
{
    add_tasks(*state, NULL);
    assert_int_equal(analyze(*state), 0);
}

static void a_holder_is_summed_over_its_lines_stacks(void **state)
{
    scene *s = *state;
    train(s, 100, 800, 0);
    add_holder(s, "hidden", 1, 300, called_from(s, stack_at(s, 2), "/p/torch/a.py", "a"), 0);
    add_holder(s, "hidden", 1, 300, called_from(s, stack_at(s, 2), "/p/torch/b.py", "b"), 0);
    add_holder(s, "hidden", 1, 100, stack_at(s, 1), 0);
    assert_says(only(s, "near_limit", FM_WARNING)->message, "which had 600.0 MiB of it.");
}

static void a_later_runs_other_holder_is_not_named(void **state)
{
    scene *s = *state;
    train(s, 100, 800, 0);
    add_holder(s, "hidden", 20, 400, stack_at(s, 2), 0);
    s->session->holders.items->process = add_process(s, 11, TICKS);
    s->session->processes.items->start = 10 * TENTH;
    assert_null(only(s, "near_limit", FM_WARNING)->holder);
}

static void untouched_pages_fill_no_host(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 1000);
    read_at(s, FM_USED, 0, 980);
    hold(s, stack_at(s, 3), 0, 9000);
    hold(s, stack_at(s, 4), 0, 900);
    assert_int_equal(only(s, "near_limit", FM_WARNING)->place.line, 4);
    s->session->sites.items[1].at[FM_AT_PEAK] = 30 * FM_MIB; /* so the large one is being filled */
    assert_int_equal(only(s, "near_limit", FM_WARNING)->place.line, 3);
}

static void a_pool_that_the_driver_has_yet_to_charge_is_not_anothers(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    read_at(s, FM_ALLOCATED, 0, 920);
    read_at(s, FM_RESERVED, 0, 920);
    read_at(s, FM_USED, 0, 0);
    read_at(s, FM_USED, 1, 980);
    read_at(s, FM_EVERYONE, 0, 980);
    assert_null(strstr(only(s, "near_limit", FM_WARNING)->message, "Other processes"));
}

static void siblings_are_not_blamed_beside_room(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    fm_event *refusal = refuse(s, add_process(s, 11, TICKS), 350);
    refusal->levels[FM_USED] = refusal->levels[FM_EVERYONE] = FM_UNKNOWN;
    read_at(s, FM_USED, 0, 400);
    read_at(s, FM_EVERYONE, 0, 800);
    assert_null(strstr(only(s, "oom", FM_WARNING)->message, "processes held"));
    read_at(s, FM_EVERYONE, 1, 950);
    assert_says(only(s, "oom", FM_WARNING)->message, "Other processes held 550.0 MiB");
}

static void a_siblings_retries_do_not_hide_the_refusal_that_ended_the_job(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    s->session->exit_code = 1;
    refuse(s, add_process(s, 11, 101), 950)->stack = stack_at(s, 7);
    fm_event *retry = refuse(s, add_process(s, 12, TICKS), 950);
    retry->stack = stack_at(s, 11);
    retry->time += FM_SECOND;
    retry->count = 44;
    assert_int_equal(only(s, "oom", FM_CRITICAL)->place.line, 7);
    assert_says(only(s, "oom", FM_CRITICAL)->message, "It was one of 45 ");
    retry->count = 2; /* a second try at a smaller size may be the fatal one */
    assert_int_equal(only(s, "oom", FM_CRITICAL)->place.line, 11);
    retry->count = 44;
    s->session->processes.items->end = TICKS * TENTH; /* the first caught its own, and waited */
    assert_int_equal(only(s, "oom", FM_CRITICAL)->place.line, 11);
    s->session->processes.items->end = 101 * TENTH;
    retry->flags = FM_EVENT_FATAL;
    assert_int_equal(only(s, "oom", FM_CRITICAL)->place.line, 11);
}

static const char *advice_beside_a_leak(scene *s, fm_event *refusal, int64_t request_mib)
{
    refusal->time = TICKS * TENTH;
    refusal->bytes = request_mib * FM_MIB;
    s->session->exit_code = 1;
    analyze(s);
    assert_non_null(fm_findings_about(&s->findings, "leak", s->session, s->space));
    return fm_findings_about(&s->findings, "oom", s->session, s->space)->advice;
}

static void a_leak_comes_first_only_if_it_took_the_room(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 100000);
    add_ramp(s, FM_ALLOCATED, 0, 1);
    add_ramp(s, FM_USED, 10, 1);
    add_site(s, 7, FM_UNKNOWN, 0, 1);
    fm_event *refusal = refuse(s, add_process(s, 11, TICKS), 300);
    assert_says(advice_beside_a_leak(s, refusal, 10), "Fix the leak first");
    assert_null(strstr(advice_beside_a_leak(s, refusal, 9000), "leak"));
}

static void ranks_that_leak_are_not_sent_to_other_cards(void **state)
{
    scene *s = *state;
    uint32_t share;
    add_space(s, FM_SPACE_GPU, 1000);
    add_ramp(s, FM_ALLOCATED, 0, 3);
    fm_event *refusal = refuse(s, add_process(s, 11, TICKS), 450);
    assert_ok(fm_session_share(&share, s->session, add_process(s, 12, TICKS), s->space));
    assert_ok(fm_share_sample(s->session, share, FM_USED, 0, 500 * FM_MIB, 500 * FM_MIB));
    assert_says(advice_beside_a_leak(s, refusal, 100), "Fix the leak first");
}

static void a_refused_temporary_of_the_optimizer_is_not_its_state(void **state)
{
    scene *s = *state;
    train(s, 1000, 100, 1800);
    FM_EACH (site, &s->session->sites)
        site->at[FM_AT_OOM] = site->at[FM_AT_PEAK];
    fm_event *refusal = refuse(s, add_process(s, 11, TICKS), 3900);
    refusal->levels[FM_USED] = refusal->levels[FM_EVERYONE] = 4050 * FM_MIB;
    s->session->exit_code = 1;
    assert_says(only(s, "oom", FM_CRITICAL)->advice, "an optimizer with less state");
    refusal->stack = called_from(s, stack_at(s, 4), "/p/torch/optim/adam.py", "_multi_tensor_adam");
    assert_says(only(s, "oom", FM_CRITICAL)->advice, "fused=True");
}

static void a_heard_refusal_is_not_told_again_as_the_parent_words_it(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_GPU, 1000);
    s->session->exit_code = 1;
    refuse(s, add_process(s, 11, 101), 950);
    assert_ok(fm_session_space(&s->space, s->session, FM_SPACE_GPU, FM_UNTOLD_GPU));
    refuse(s, add_process(s, 10, TICKS), 0)->bytes = FM_UNKNOWN;
    assert_int_equal(only(s, "oom", FM_CRITICAL)->space, 0);
    s->session->events.items->flags = FM_EVENT_RESUMED;
    assert_int_equal(analyze(s), 2);
    s->session->events.items->flags = 0;
    s->session->events.items->time += FM_SECOND;
    assert_int_equal(analyze(s), 2);
}

static void a_card_that_was_full_earlier_does_not_explain_a_user_of_another(void **state)
{
    scene *s = *state;
    uint32_t share, card, process = add_process(s, 10, TICKS);
    add_space(s, FM_SPACE_GPU, 1000);
    read_at(s, FM_EVERYONE, 0, 990);
    read_at(s, FM_EVERYONE, 10, 0);
    assert_ok(fm_session_space(&card, s->session, FM_SPACE_GPU, "gpu1"));
    assert_ok(fm_session_space(&s->space, s->session, FM_SPACE_GPU, FM_UNTOLD_GPU));
    fm_event *refusal = refuse(s, process, 0);
    refusal->bytes = refusal->levels[FM_RESERVED] = FM_UNKNOWN;
    analyze(s);
    assert_says(fm_findings_about(&s->findings, "oom", s->session, s->space)->message,
                "gpu0 was full at");
    assert_ok(fm_session_share(&share, s->session, process, card));
    analyze(s);
    assert_says(fm_findings_about(&s->findings, "oom", s->session, s->space)->message,
                "No card was seen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(checkpoints_are_not_advised_twice),
        scene_test(the_batch_is_not_blamed_for_the_models_state),
        scene_test(nor_for_what_lies_outside_the_allocator),
        scene_test(a_holder_of_half_a_line_says_so),
        scene_test(a_shells_success_does_not_show_that_an_oom_was_caught),
        scene_test(a_child_that_died_of_an_oom_is_critical_if_nothing_followed),
        scene_test(jaxs_pool_gets_no_advice_for_pytorch),
        scene_test(a_pool_that_is_recorded_after_its_refusal_hid_nothing),
        scene_test(parameters_of_ones_own_module_are_parameters),
        scene_test(ranks_on_one_card_are_not_strangers),
        scene_test(a_killed_ranks_line_and_holder_are_its_own),
        scene_test(a_line_that_filled_a_shared_space_says_whose_it_is),
        scene_test(tasks_that_fill_a_host_together_are_near_its_limit),
        scene_test(unrelated_runs_are_not_added_up),
        scene_test(a_holder_is_summed_over_its_lines_stacks),
        scene_test(a_later_runs_other_holder_is_not_named),
        scene_test(untouched_pages_fill_no_host),
        scene_test(a_pool_that_the_driver_has_yet_to_charge_is_not_anothers),
        scene_test(siblings_are_not_blamed_beside_room),
        scene_test(a_siblings_retries_do_not_hide_the_refusal_that_ended_the_job),
        scene_test(a_leak_comes_first_only_if_it_took_the_room),
        scene_test(ranks_that_leak_are_not_sent_to_other_cards),
        scene_test(a_refused_temporary_of_the_optimizer_is_not_its_state),
        scene_test(a_heard_refusal_is_not_told_again_as_the_parent_words_it),
        scene_test(a_card_that_was_full_earlier_does_not_explain_a_user_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
