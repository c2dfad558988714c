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

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(lost_parts_pass_unless_the_recorder_gave_up),
        scene_test(another_tools_interrupted_session_passes_with_a_caveat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
