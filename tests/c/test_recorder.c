/* The recorder, watching this process. */
#include <unistd.h>

#include "base/clock.h"
#include "record/recorder.h"
#include "support.h"

static int refuse(void *self, const struct fm_recording *recording, bool last)
{
    (void)recording;
    return *(bool *)self && !last ? fm_fail(FM_EOUTPUT, "the pipe is closed") : 0;
}

static void a_failed_step_is_noted_with_its_cause(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        bool fails = round;
        fm_observer observer = {.see = refuse, .self = &fails};
        fm_recorder_options options = {
            .observer = &observer,
            .id = "0123abcd",
            .origin = fm_clock_steady(),
            .start_unix_ns = fm_clock_wall(),
            .presence = -1,
            .survey = {.root_pid = getpid(), .no_gpus = true, .interval_ns = 50 * FM_MILLISECOND},
        };
        fm_recorder *recorder;
        assert_ok(fm_recorder_open(&recorder, &options));
        assert_int_equal(fm_recorder_step(recorder), fails ? FM_EOUTPUT : 0);
        assert_int_equal(fm_session_noted(fm_recorder_session(recorder),
                                          "The recorder gave up: the pipe is closed."),
                         fails);
        fm_recorder_free(recorder);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failed_step_is_noted_with_its_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
