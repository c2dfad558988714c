/* Whether a list of tensors with autograd graphs is why a card filled at once. */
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

/* The forward pass takes all in the last tick, while `losses` has `items` tensors from `origin`. */
static const fm_finding *refuse(scene *s, int64_t stranded_mib, int64_t items, uint32_t origin)
{
    sample(s, forward(s), TICKS, HELD * FM_MIB);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
