/* Gates on recordings that no job can be made to leave. */
#include "analyze/gates.h"
#include "scene.h"

static void assert_verdict(scene *s, bool passed, const char *words)
{
    fm_gates gates = {0};
    assert_ok(fm_gate_max_peak(&gates, &s->job, "host", 100 * FM_MIB));
    assert_int_equal(fm_gates_passed(&gates), passed);
    assert_says(gates.list.items->message, words);
    fm_gates_free(&gates);
}

static void lost_parts_pass_unless_the_recorder_gave_up(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 1000);
    read_at(s, FM_USED, 0, 50);
    s->session->status = FM_INCOMPLETE;
    assert_verdict(s, true, "within 100.0 MiB.");
    /* As a capture with a full table is read. */
    while (s->session->notes.count < FM_NOTES_MAX)
        assert_ok(FM_PUSH(&s->session->notes, (fm_note){.text = "No lines."}));
    assert_ok(fm_session_note(s->session, true, "The recorder gave up: out of memory."));
    assert_verdict(s, false, "The recording stops after 30");
}

static void another_tools_interrupted_session_passes_with_a_caveat(void **state)
{
    scene *s = *state;
    add_space(s, FM_SPACE_HOST, 1000);
    read_at(s, FM_USED, 0, 50);
    s->session->status = FM_INTERRUPTED;
    s->session->origin = "Stormlog telemetry";
    assert_verdict(s, true, "The job was not recorded to its end");
}

/* A GPU whose used memory is unknown from one tick to another, or to the end. */
static void add_gap(scene *s, int64_t from, int64_t to)
{
    assert_ok(fm_space_sample(s->session, s->space, FM_USED, from * TENTH, FM_UNKNOWN, FM_UNKNOWN));
    if (to < TICKS)
        read_at(s, FM_USED, to, 50);
}

static void add_host_and_gpu(scene *s)
{
    s->session->status = FM_COMPLETED;
    add_space(s, FM_SPACE_HOST, 1000);
    read_at(s, FM_USED, 0, 50);
    add_space(s, FM_SPACE_GPU, 1000);
    read_at(s, FM_USED, 0, 50);
}

static void assert_gpu_gates(scene *s, bool passed)
{
    fm_gates gates = {0};
    fm_diff diff;
    assert_ok(fm_diff_make(&diff, &s->job, &s->job));
    assert_ok(fm_gate_max_peak(&gates, &s->job, "gpu0", 100 * FM_MIB));
    assert_ok(fm_gate_max_peak(&gates, &s->job, "gpu", 100 * FM_MIB));
    assert_ok(fm_gate_no_leak(&gates, &s->job, &s->findings));
    assert_ok(fm_gate_no_critical(&gates, &s->job, &s->findings));
    assert_ok(fm_gate_baseline(&gates, &diff, 0.1));
    assert_int_equal(gates.list.count, 6);
    FM_EACH (gate, &gates.list)
        assert_int_equal(gate->passed, passed || strncmp(gate->message, "host", 4) == 0);
    assert_verdict(s, true, "within 100.0 MiB.");
    fm_diff_free(&diff);
    fm_gates_free(&gates);
}

static void hiccups_pass_until_they_add_up(void **state)
{
    scene *s = *state;
    add_host_and_gpu(s);
    add_gap(s, 10, 30);
    assert_gpu_gates(s, true);
    add_gap(s, 100, 120);
    assert_gpu_gates(s, false);
}

static void a_hiccup_at_the_end_passes(void **state)
{
    scene *s = *state;
    add_host_and_gpu(s);
    add_gap(s, TICKS - 5, TICKS);
    assert_gpu_gates(s, true);
}

static void a_long_gap_fails_however_long_the_run(void **state)
{
    scene *s = *state;
    add_host_and_gpu(s);
    s->session->duration = 3600 * FM_SECOND;
    add_gap(s, 10, 70);
    assert_gpu_gates(s, false);
}

static void a_gap_counts_in_a_session_that_is_not_the_fullest(void **state)
{
    scene *s = *state;
    add_host_and_gpu(s);
    read_at(s, FM_USED, 1, 60);
    add_session(s);
    add_host_and_gpu(s);
    add_gap(s, 200, TICKS);
    assert_gpu_gates(s, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(lost_parts_pass_unless_the_recorder_gave_up),
        scene_test(another_tools_interrupted_session_passes_with_a_caveat),
        scene_test(hiccups_pass_until_they_add_up),
        scene_test(a_hiccup_at_the_end_passes),
        scene_test(a_long_gap_fails_however_long_the_run),
        scene_test(a_gap_counts_in_a_session_that_is_not_the_fullest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
