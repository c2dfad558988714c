#include "support.h"

#include <stdio.h>

#include "formats/blocks.h"
#include "formats/capture.h"
#include "formats/capture_decoder.h"
#include "formats/capture_encoder.h"
#include "os/thread.h"
#include "record/store.h"

enum {
    SITES = 40,
    PEAK_TICK = 33
};
#define TICK (50 * FM_MILLISECOND)
#define PEAK (5 * FM_GIB + 1)

/* A made-up job, written as the recorder would write it. */
typedef struct job {
    fm_session *session;
    fm_encoder *encoder;
    uint64_t seed;
    int ticks;
} job;

static int64_t used_at(int tick)
{
    uint64_t seed = (uint64_t)tick;
    return tick == PEAK_TICK ? PEAK : (int64_t)(random_next(&seed) % FM_GIB);
}

static job job_start(void)
{
    job made = {.seed = 1};
    uint32_t index, frame, stack;
    assert_ok(fm_session_create(&made.session, 256));
    fm_session *session = made.session;
    session->id = "an-id";
    assert_ok(fm_session_space(&index, session, FM_SPACE_HOST, "host"));
    for (int i = 0; i < SITES; i++) {
        fm_frame line = {FM_FRAME_USER, i + 1, "/train.py", "step", "x = f()"};
        assert_ok(fm_stacks_frame(&frame, &session->stacks, &session->pool, line));
        assert_ok(fm_stacks_push(&stack, &session->stacks, i ? stack : FM_NONE, frame));
        assert_ok(fm_session_site(&index, session, 0, stack, FM_UNKNOWN, 0));
    }
    assert_ok(fm_encoder_create(&made.encoder, session));
    return made;
}

static void job_advance(fm_buf *out, job *made, unsigned flags)
{
    for (int i = 0; i < 5; i++, made->ticks++) {
        int64_t used = used_at(made->ticks), live = (int64_t)(random_next(&made->seed) % FM_GIB);
        assert_ok(fm_encoder_level(made->encoder, fm_gauge_key(false, 0, FM_USED), used, used));
        assert_ok(
            fm_encoder_level(made->encoder, fm_gauge_key(false, 0, FM_EVERYONE), used + 1, 0));
        assert_ok(fm_encoder_site(made->encoder, (uint32_t)made->ticks % SITES, live, live));
        for (uint32_t site = 0; made->ticks == PEAK_TICK && site < SITES; site++)
            assert_ok(fm_encoder_moment(made->encoder, site, FM_AT_PEAK, 1000 + site));
        assert_ok(fm_encoder_tick(made->encoder, made->ticks * TICK));
    }
    assert_ok(fm_encoder_flush(out, made->encoder, flags | FM_FLUSH_SITES));
}

static void job_free(job *made)
{
    fm_encoder_free(made->encoder);
    fm_session_free(made->session);
}

/* A segment with no closing restatement, as a killed recorder leaves it. */
static fm_buf segment_of(int flushes)
{
    job made = job_start();
    fm_buf segment = {0};
    fm_blocks_put_header(&segment);
    for (int i = 0; i < flushes; i++)
        job_advance(&segment, &made, i ? 0 : FM_FLUSH_RESTATE);
    job_free(&made);
    return segment;
}

static int read_bytes(fm_session **out, const char *directory, const fm_buf *segment, size_t size)
{
    const char *path = scratch_path(directory, "1" FM_SEGMENT_SUFFIX);
    assert_ok(fm_file_replace(path, segment->data, size));
    return fm_capture_read(out, path, FM_DEPTH_ALL, 0);
}

static void assert_peak_is_whole(const fm_session *session)
{
    const fm_gauge *used = &session->spaces.items[0].levels[FM_USED];
    assert_int_equal(used->peak, PEAK);
    assert_int_equal(used->peak_time, PEAK_TICK * TICK);
    assert_int_equal(session->sites.count, SITES);
    for (int i = 0; i < SITES; i++) {
        const fm_site *site = &session->sites.items[i];
        assert_int_equal(site->at[FM_AT_PEAK], 1000 + i);
        assert_int_equal(fm_stacks_user_frame(&session->stacks, site->stack)->line, i + 1);
    }
}

/* How many ticks have the value that was written. No point may have any other. */
static int right_ticks(const fm_session *session)
{
    int right = 0;
    FM_EACH (point, &session->spaces.items[0].levels[FM_USED].series.points) {
        if (fm_known(point->last))
            assert_int_equal(point->last, used_at((int)(point->time / TICK)));
        if (fm_known(point->last))
            assert_int_equal(
                fm_series_at(&session->spaces.items[0].levels[FM_EVERYONE].series, point->time),
                point->last + 1);
        right += fm_known(point->last);
    }
    return right;
}

static void what_is_written_is_read_raw_and_repacked(void **state)
{
    fm_buf raw = segment_of(2000), packed = {0};
    assert_ok(fm_blocks_repack(&packed, &raw));
    assert_true(packed.size < raw.size);
    for (int i = 0; i < 2; i++) {
        fm_session *session;
        assert_ok(read_bytes(&session, *state, i ? &packed : &raw, (i ? packed : raw).size));
        assert_peak_is_whole(session);
        assert_int_equal(right_ticks(session), 10000);
        assert_int_equal(session->status, FM_INTERRUPTED);
        fm_session_free(session);
    }
    fm_buf_free(&raw);
    fm_buf_free(&packed);
}

static void a_flipped_bit_costs_one_block(void **state)
{
    fm_buf segment = segment_of(12);
    uint64_t seed = 3;
    for (size_t at = 0; at < segment.size; at += 1 + random_next(&seed) % 4) {
        unsigned char *byte = (unsigned char *)&segment.data[at], original = *byte;
        *byte ^= 1U << random_next(&seed) % 8;
        fm_session *session;
        assert_ok(read_bytes(&session, *state, &segment, segment.size));
        assert_peak_is_whole(session);
        assert_in_range(right_ticks(session), 55, 60);
        fm_session_free(session);
        *byte = original;
    }
    fm_buf_free(&segment);
}

static void a_cut_file_keeps_its_whole_blocks(void **state)
{
    fm_buf segment = segment_of(12);
    int before = 0;
    for (size_t size = 0; size <= segment.size; size += size + 7 > segment.size ? 1 : 7) {
        fm_session *session;
        int rc = read_bytes(&session, *state, &segment, size);
        assert_true(rc == 0 || (rc == FM_EINPUT && before == 0));
        int right = rc == 0 ? right_ticks(session) : 0;
        assert_true(right == before || right == before + 5);
        before = right;
        fm_session_free(session);
    }
    assert_int_equal(before, 60);
    fm_buf_free(&segment);
}

/* Checksums are left out here, so that the decoder itself meets the nonsense. */
static void scrambled_records_leave_a_sound_model(void **state)
{
    (void)state;
    fm_buf segment = segment_of(8), copy = {0};
    uint64_t seed = 5;
    for (int round = 0; round < 300; round++) {
        fm_decoder decoder = {0};
        fm_blocks blocks;
        fm_wire batch;
        assert_ok(fm_session_create(&decoder.session, 64));
        assert_ok(fm_blocks_open(&blocks, &segment, "segment"));
        while (fm_blocks_next(&batch, &blocks) > 0) {
            fm_buf_clear(&copy);
            fm_buf_add(&copy, batch.next, fm_wire_left(&batch));
            for (int i = 0; i < 3; i++)
                copy.data[random_next(&seed) % copy.size] = (char)random_next(&seed);
            assert_ok(fm_decoder_batch(&decoder, fm_wire_over(copy.data, copy.size)));
        }
        assert_ok(fm_decoder_finish(&decoder));
        const fm_session *session = decoder.session;
        FM_EACH (site, &session->sites) {
            assert_true(site->space == FM_NONE || site->space < session->spaces.count);
            const fm_frame *frame = fm_stacks_user_frame(&session->stacks, site->stack);
            assert_true(!frame || frame->file);
        }
        fm_blocks_close(&blocks);
        fm_session_free(decoder.session);
        fm_decoder_free(&decoder);
    }
    fm_buf_free(&segment);
    fm_buf_free(&copy);
}

static void pruning_keeps_the_budget_the_peak_and_a_timeline(void **state)
{
    job made = job_start();
    fm_store *store;
    fm_buf blocks = {0};
    assert_ok(fm_store_open(&store, *state, FM_MIB));
    for (int i = 0; i < 20000; i++) {
        bool begins = fm_store_wants_restatement(store, i * FM_SECOND);
        fm_buf_clear(&blocks);
        job_advance(&blocks, &made, begins ? FM_FLUSH_RESTATE : 0);
        fm_store_put(store, &blocks, begins);
        if (i % 500 == 0)
            assert_ok(fm_store_drain(store, FM_NEVER));
    }
    fm_store_free(store, FM_NEVER);

    fm_names names = {0};
    int64_t total = 0;
    assert_ok(fm_capture_segments(&names, *state));
    FM_EACH (name, &names)
        total += fm_path_size(scratch_path(*state, *name));
    assert_in_range(total, FM_MIB / 2, FM_MIB);
    assert_string_not_equal(names.items[0], "00000001" FM_SEGMENT_SUFFIX);

    fm_session *session;
    assert_ok(fm_capture_read(&session, *state, FM_DEPTH_ALL, 0));
    assert_peak_is_whole(session);
    fm_point parts[10];
    fm_series_resample(parts, 10, &session->spaces.items[0].levels[FM_USED].series, 0,
                       session->duration);
    assert_int_equal(parts[0].high, PEAK);
    for (int i = 1; i < 10; i++)
        assert_in_range(parts[i].high, FM_GIB / 10 * 9, FM_GIB);
    fm_session_free(session);
    fm_names_free(&names);
    fm_buf_free(&blocks);
    job_free(&made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_is_written_is_read_raw_and_repacked),
        scratch_test(a_flipped_bit_costs_one_block),
        scratch_test(a_cut_file_keeps_its_whole_blocks),
        cmocka_unit_test(scrambled_records_leave_a_sound_model),
        scratch_test(pruning_keeps_the_budget_the_peak_and_a_timeline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
