/* Whether a list of tensors with autograd graphs is why a card filled. */
#include "scene.h"

enum {
    HELD = 1800 /* MiB */
};

static void sample(scene *s, uint32_t stack, int64_t tick, int64_t bytes)
{
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack, FM_UNKNOWN, 0));
    assert_ok(fm_site_sample(s->session, site, tick * TENTH, bytes, 0));
    s->session->sites.items[site].at[FM_AT_OOM] = bytes;
}

static uint32_t forward(scene *s)
{
    return called_from(s, stack_at(s, 8), "/p/torch/nn/modules/module.py", "_call_impl");
}

static void run_backward(scene *s)
{
    sample(s, called_from(s, stack_at(s, 9), "/p/torch/autograd/__init__.py", "backward"), 1,
           FM_MIB);
}

/* The card is full in the last tick, while `losses` has `items` tensors from `origin`. */
static const fm_finding *run_out(scene *s, int64_t stranded_mib, int64_t items, uint32_t origin)
{
    add_holder(s, "losses", TICKS, 1, origin, FM_HOLDER_GRAPH);
    s->session->holders.items->items = items;
    fm_event refusal = fm_event_blank(FM_EVENT_REFUSAL);
    refusal.space = s->space;
    refusal.time = TICKS * TENTH;
    refusal.bytes = 10 * FM_MIB;
    refusal.free = 0;
    refusal.levels[FM_ALLOCATED] = HELD * FM_MIB;
    refusal.levels[FM_RESERVED] = (HELD + stranded_mib) * FM_MIB;
    s->session->spaces.items[s->space].limit = refusal.levels[FM_RESERVED];
    assert_ok(FM_PUSH(&s->session->events, refusal));
    analyze(s);
    const fm_finding *oom = fm_findings_about(&s->findings, "oom", s->session, s->space);
    assert_non_null(oom);
    return oom;
}

/* The same, with the forward pass taking all in that tick. */
static const fm_finding *refuse(scene *s, int64_t stranded_mib, int64_t items, uint32_t origin)
{
    sample(s, forward(s), TICKS, HELD * FM_MIB);
    return run_out(s, stranded_mib, items, origin);
}

static int on_a_card(void **state)
{
    begin(state);
    add_space(*state, FM_SPACE_GPU, HELD);
    return 0;
}

static void kept_graphs_outweigh_a_little_fragmentation(void **state)
{
    scene *s = *state;
    run_backward(s);
    sample(s, stack_at(s, 10), TICKS, FM_MIB);
    const fm_finding *oom = refuse(s, 170, 100, stack_at(s, 10));
    assert_says(oom->message, "Kept graphs filled the card; only 170.0 MiB was stranded");
    assert_says(oom->message, "kept by losses");
    assert_says(oom->advice, "Use torch.no_grad()");
}

static void but_not_much(void **state)
{
    assert_says(refuse(*state, 600, 100, FM_NONE)->message, "The cause was fragmentation.");
}

static void nor_do_a_steps_few_outputs(void **state)
{
    assert_says(refuse(*state, 170, 4, FM_NONE)->message, "The cause was fragmentation.");
}

static void assert_spent(const fm_finding *oom)
{
    assert_null(oom->holder);
    assert_null(strstr(oom->message, "losses"));
    assert_says(oom->advice, "Activations are most of it");
}

static void losses_that_were_gathered_while_the_line_held_nothing_are_spent(void **state)
{
    scene *s = *state;
    run_backward(s);
    sample(s, stack_at(s, 10), TICKS / 2, FM_MIB);
    assert_spent(refuse(s, 0, 100, stack_at(s, 10)));
}

static void so_are_those_of_a_line_that_gave_its_memory_back(void **state)
{
    scene *s = *state;
    run_backward(s);
    sample(s, forward(s), 10, 200 * FM_MIB);
    sample(s, forward(s), 11, 0);
    assert_spent(refuse(s, 0, 100, FM_NONE));
}

static void but_none_are_without_a_backward_pass(void **state)
{
    scene *s = *state;
    sample(s, forward(s), 10, 200 * FM_MIB);
    sample(s, forward(s), 11, 0);
    assert_says(refuse(s, 0, 100, FM_NONE)->message, "kept by losses");
}

/* Line 10 makes a loss at each of these ticks. */
static uint32_t gather(scene *s, int64_t from, int64_t to)
{
    for (int64_t tick = from; tick <= to; tick++)
        sample(s, stack_at(s, 10), tick, (tick - from + 1) * 512);
    return stack_at(s, 10);
}

static void a_buffer_is_not_kept_by_losses_whenever_it_was_made(void **state)
{
    const int64_t made[] = {1, 100, 130, 250, TICKS};
    for (size_t i = 0; i < 4 * FM_COUNT(made); i++) {
        end(state);
        on_a_card(state);
        scene *s = *state;
        if (i & 1)
            run_backward(s);
        sample(s, stack_at(s, 2), made[i / 4], HELD * FM_MIB);
        const fm_finding *oom = run_out(s, 0, 100, i & 2 ? FM_NONE : gather(s, 100, TICKS));
        assert_null(oom->holder);
        assert_says(oom->advice, "Hold less at once");
    }
}

static void nor_at_the_peak(void **state)
{
    scene *s = *state;
    add_ramp(s, FM_ALLOCATED, HELD, 0);
    add_ramp(s, FM_USED, HELD, 0);
    sample(s, stack_at(s, 2), 1, HELD * FM_MIB);
    s->session->sites.items->at[FM_AT_PEAK] = HELD * FM_MIB;
    add_holder(s, "losses", TICKS, 1, gather(s, 100, TICKS), FM_HOLDER_GRAPH);
    assert_int_equal(analyze(s), 1);
    assert_says(s->findings.list.items->message, "train.py:2 held 1.8 GiB.");
}

static void what_piles_up_with_them_is_kept_though_no_module_made_it(void **state)
{
    for (int dated = 0; dated < 2; dated++) {
        end(state);
        on_a_card(state);
        scene *s = *state;
        run_backward(s);
        for (int64_t step = 1; step <= 3; step++)
            sample(s, stack_at(s, 2), TICKS - 3 + step, HELD / 3 * step * FM_MIB);
        uint32_t origin = dated ? gather(s, TICKS - 2, TICKS) : FM_NONE;
        assert_says(run_out(s, 0, 100, origin)->message, "kept by losses");
    }
}

/* The holder of a leak of `stack`'s, with losses that gather until a tick. */
static const char *leak_holder(scene *s, uint32_t stack, int64_t until, bool training)
{
    uint32_t backward = called_from(s, stack_at(s, 9), "/p/torch/autograd/__init__.py", "backward");
    for (int64_t tick = 0; tick <= TICKS; tick++) {
        int64_t mib = 4 * FM_MAX(tick - 50, 0);
        read_at(s, FM_ALLOCATED, tick, mib);
        sample(s, stack, tick, mib * FM_MIB);
        if (training || tick < 50)
            sample(s, backward, tick, tick % 2 * FM_MIB);
    }
    add_holder(s, "losses", 200, 1, gather(s, 1, until), FM_HOLDER_GRAPH);
    return only(s, "leak", FM_WARNING)->holder;
}

static void losses_that_had_gathered_before_a_leak_do_not_keep_it(void **state)
{
    assert_null(leak_holder(*state, forward(*state), 30, false));
}

static void nor_do_those_of_training_keep_what_leaks_beside_it(void **state)
{
    assert_null(leak_holder(*state, stack_at(*state, 2), TICKS, true));
}

static void unless_that_is_a_forward_pass(void **state)
{
    assert_non_null(leak_holder(*state, forward(*state), TICKS, true));
}

static void or_training_is_over(void **state)
{
    assert_non_null(leak_holder(*state, stack_at(*state, 2), TICKS, false));
}

#define card_test(f) cmocka_unit_test_setup_teardown(f, on_a_card, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        card_test(kept_graphs_outweigh_a_little_fragmentation),
        card_test(but_not_much),
        card_test(nor_do_a_steps_few_outputs),
        card_test(losses_that_were_gathered_while_the_line_held_nothing_are_spent),
        card_test(so_are_those_of_a_line_that_gave_its_memory_back),
        card_test(but_none_are_without_a_backward_pass),
        card_test(a_buffer_is_not_kept_by_losses_whenever_it_was_made),
        card_test(nor_at_the_peak),
        card_test(what_piles_up_with_them_is_kept_though_no_module_made_it),
        card_test(losses_that_had_gathered_before_a_leak_do_not_keep_it),
        card_test(nor_do_those_of_training_keep_what_leaks_beside_it),
        card_test(unless_that_is_a_forward_pass),
        card_test(or_training_is_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
