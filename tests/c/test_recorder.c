/* The recorder, watching this process. */
#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/blocks.h"
#include "formats/capture.h"
#include "record/recorder.h"
#include "support.h"

static fm_recorder *open_recorder(fm_recorder_options options)
{
    options.id = "0123abcd";
    options.origin = fm_clock_steady();
    options.start_unix_ns = fm_clock_wall();
    options.presence = -1;
    options.survey =
        (fm_survey_options){.root_pid = getpid(), .no_gpus = true, .interval_ns = FM_MILLISECOND};
    fm_recorder *recorder;
    assert_ok(fm_recorder_open(&recorder, &options));
    return recorder;
}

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
        fm_recorder *recorder = open_recorder((fm_recorder_options){.observer = &observer});
        assert_int_equal(fm_recorder_step(recorder), fails ? FM_EOUTPUT : 0);
        assert_int_equal(fm_session_noted(fm_recorder_session(recorder),
                                          "The recorder gave up: the pipe is closed."),
                         fails);
        fm_recorder_free(recorder);
    }
}

static void a_flood_of_notes_crowds_out_no_other_kind(void **state)
{
    fm_recorder *recorder =
        open_recorder((fm_recorder_options){.directory = *state, .max_bytes = FM_MIB});
    fm_session *session = fm_recorder_session(recorder);
    for (int i = 0; i < 2 * FM_NOTES_MAX; i++) {
        char relayed[64];
        snprintf(relayed, sizeof relayed, "gpu%d was lost.", i);
        assert_ok(fm_session_note(session, true, "No lines for tool%d: it is static.", i));
        assert_ok(fm_session_note(session, true, "%s", relayed));
    }
    assert_ok(fm_session_note(session, true, "%s", "The GPU driver stopped answering."));
    assert_ok(fm_session_note(session, true, FM_NOTE_UNSAVED "%s.", "the disk is full"));
    assert_ok(fm_session_note(session, true, FM_NOTE_GAVE_UP "%s.", "out of memory"));
    fm_outcome outcome = {FM_INTERRUPTED, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN};
    assert_ok(fm_recorder_finish(recorder, outcome));
    assert_true(session->notes.count <= FM_NOTES_MAX);
    fm_recorder_free(recorder);

    assert_ok(fm_capture_read(&session, *state, FM_DEPTH_ALL, 0));
    const char *leads[] = {"No lines for tool0",      "gpu0 was lost", "The GPU driver stopped",
                           FM_NOTE_UNSAVED,           FM_NOTE_GAVE_UP, "The recording stops",
                           "There are too many notes"};
    for (size_t i = 0; i < FM_COUNT(leads); i++)
        assert_true(fm_session_noted(session, leads[i]));
    fm_session_free(session);
}

/* In microseconds. */
static uint64_t time_of_first_batch(const char *path)
{
    fm_buf segment = {0};
    fm_blocks blocks;
    fm_wire batch;
    assert_ok(fm_file_read(&segment, path, FM_SEGMENT_LIMIT));
    assert_ok(fm_blocks_open(&blocks, &segment, path));
    assert_int_equal(fm_blocks_next(&batch, &blocks), 1);
    fm_wire_get(&batch);
    uint64_t time = fm_wire_get(&batch);
    fm_blocks_close(&blocks);
    fm_buf_free(&segment);
    return time;
}

/* So a kill during a long restatement loses none, and cannot part a peak from its lines. */
static void every_reading_is_written_before_a_restatement(void **state)
{
    fm_recorder *recorder =
        open_recorder((fm_recorder_options){.directory = *state, .max_bytes = 32 * FM_KIB});
    char first[PATH_MAX], second[PATH_MAX];
    assert_ok(fm_path_format(first, "%s/00000001" FM_SEGMENT_SUFFIX, (char *)*state));
    assert_ok(fm_path_format(second, "%s/00000002" FM_SEGMENT_SUFFIX, (char *)*state));
    while (!fm_known(fm_path_size(second))) {
        assert_ok(fm_recorder_step(recorder));
        usleep(1000);
    }
    fm_recorder_free(recorder);
    fm_session *session;
    assert_ok(fm_capture_read(&session, first, FM_DEPTH_ALL, 0));
    assert_int_equal(session->duration / 1000, time_of_first_batch(second));
    fm_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_step_is_noted_with_its_cause),
        scratch_test(a_flood_of_notes_crowds_out_no_other_kind),
        scratch_test(every_reading_is_written_before_a_restatement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
