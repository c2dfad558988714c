#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "formats/blocks.h"
#include "formats/capture.h"
#include "formats/capture_decoder.h"
#include "formats/capture_encoder.h"
#include "formats/capture_summary.h"
#include "os/presence.h"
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
    fm_blocks_put_header(&packed);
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

/* As a kill leaves it while a restatement of many blocks is being written. */
static void a_cut_in_a_new_segment_costs_nothing_before_it(void **state)
{
    job made = job_start();
    fm_stacks *stacks = &made.session->stacks;
    uint32_t stack = FM_NONE;
    for (uint32_t i = 0; i < 30000; i++)
        assert_ok(fm_stacks_push(&stack, stacks, stack, i % SITES));
    fm_buf first = {0}, second = {0};
    fm_blocks_put_header(&first);
    for (int i = 0; i < 12; i++)
        job_advance(&first, &made, i ? 0 : FM_FLUSH_RESTATE);
    assert_ok(fm_file_replace(scratch_path(*state, "1" FM_SEGMENT_SUFFIX), first.data, first.size));
    fm_blocks_put_header(&second);
    assert_ok(fm_encoder_flush(&second, made.encoder, FM_FLUSH_RESTATE));

    /* Every length within the header and the first block's prefix, and then a hundred more. */
    for (size_t size = 0; size < second.size; size += size < 32 ? 1 : second.size / 100) {
        assert_ok(fm_file_replace(scratch_path(*state, "2" FM_SEGMENT_SUFFIX), second.data, size));
        for (fm_depth depth = 0; depth <= FM_DEPTH_ALL; depth++) {
            fm_session *session;
            assert_ok(fm_capture_read(&session, *state, depth, 0));
            assert_string_equal(session->id, "an-id");
            if (depth != FM_DEPTH_IDENTITY) {
                assert_int_equal(session->status, FM_INTERRUPTED);
                assert_int_equal(session->stacks.nodes.count, stacks->nodes.count);
                assert_peak_is_whole(session);
                assert_int_equal(session->duration, (made.ticks - 1) * TICK);
                assert_in_range(right_ticks(session), made.ticks, made.ticks + 1);
            }
            fm_session_free(session);
        }
    }
    fm_buf_free(&first);
    fm_buf_free(&second);
    job_free(&made);
}

/* Checksums are left out here, so that the decoder itself meets the nonsense. */
static void scrambled_records_leave_a_sound_model(void **state)
{
    (void)state;
    fm_buf plain = segment_of(8), longer = segment_of(3000), summary = {0}, copy = {0};
    fm_blocks_put_header(&summary);
    assert_ok(fm_summary_put(&summary, &longer));
    uint64_t seed = 5;
    for (int round = 0; round < 300; round++) {
        fm_decoder decoder = {0};
        fm_blocks blocks;
        fm_wire batch;
        assert_ok(fm_session_create(&decoder.session, 64));
        assert_ok(fm_blocks_open(&blocks, round % 3 ? &plain : &summary, "segment"));
        while (fm_blocks_next(&batch, &blocks) > 0) {
            fm_buf_clear(&copy);
            fm_buf_add(&copy, batch.next, fm_wire_left(&batch));
            for (int i = 0; i < 3; i++)
                copy.data[random_next(&seed) % copy.size] = (char)random_next(&seed);
            assert_ok(fm_decoder_summary(&decoder, fm_wire_over(copy.data, copy.size)));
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
    fm_buf_free(&plain);
    fm_buf_free(&longer);
    fm_buf_free(&summary);
    fm_buf_free(&copy);
}

static void pruning_keeps_the_budget_the_peak_and_a_timeline(void **state)
{
    job made = job_start();
    fm_store *store;
    fm_buf blocks = {0};
    assert_ok(fm_store_open(&store, *state, FM_MIB, -1));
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

static _Atomic size_t stalls_from = SIZE_MAX; /* the size of write that hangs */

/* Takes the place of libc's, for the store's thread. */
ssize_t write(int fd, const void *data, size_t size)
{
    while (size >= stalls_from && gettid() != getpid())
        usleep(1000);
    return syscall(SYS_write, fd, data, size);
}

/* Records through a stall of `flushes`, and a little on each side. Returns the ticks written. */
static int stall_for(const char *directory, int flushes, bool overflows)
{
    job made = job_start();
    fm_store *store;
    fm_buf blocks = {0};
    assert_ok(fm_store_open(&store, directory, 256 * FM_MIB, -1));
    for (int i = -20; i < flushes + 20; i++) {
        if (i == flushes)
            assert_int_equal(fm_store_status(store) < 0, overflows);
        bool stalled = i >= 0 && i < flushes;
        stalls_from = stalled ? 0 : SIZE_MAX;
        bool begins = fm_store_wants_restatement(store, made.ticks * TICK);
        fm_buf_clear(&blocks);
        job_advance(&blocks, &made, begins ? FM_FLUSH_RESTATE : 0);
        fm_store_put(store, &blocks, begins);
        if (!stalled)
            fm_store_drain(store, FM_NEVER);
    }
    assert_ok(fm_store_status(store));
    fm_store_free(store, FM_NEVER);
    fm_buf_free(&blocks);
    job_free(&made);
    return made.ticks;
}

static void a_short_stall_loses_nothing_and_a_long_one_is_stated(void **state)
{
    for (int overflows = 0; overflows < 2; overflows++) {
        char directory[PATH_MAX];
        assert_ok(fm_path_format(directory, "%s/%d", (char *)*state, overflows));
        int ticks = stall_for(directory, overflows ? 70000 : 2000, overflows);
        fm_session *session;
        assert_ok(fm_capture_read(&session, directory, FM_DEPTH_ALL, 0));
        assert_peak_is_whole(session);
        assert_int_equal(session->duration, (ticks - 1) * TICK);
        int lost = ticks - right_ticks(session);
        assert_int_equal(lost > 0, overflows);
        char stated[96];
        snprintf(stated, sizeof stated, "%s of the timeline is missing",
                 fm_duration_label(lost * TICK).text);
        assert_int_equal(strstr(session->notes.items[0].text, stated) != NULL, overflows);
        fm_session_free(session);
    }
}

static bool grows_past(const char *path, int64_t size)
{
    for (int i = 0; i < 20000 && fm_path_size(path) <= size; i++)
        usleep(1000);
    return fm_path_size(path) > size;
}

static void a_new_segment_does_not_wait_for_the_last_to_be_compressed(void **state)
{
    job made = job_start();
    fm_store *store;
    fm_buf blocks = {0};
    assert_ok(fm_store_open(&store, *state, 256 * FM_MIB, -1));
    while (blocks.size < 512 * FM_KIB)
        job_advance(&blocks, &made, blocks.size ? 0 : FM_FLUSH_RESTATE);
    fm_store_put(store, &blocks, true);
    assert_ok(fm_store_drain(store, FM_NEVER));

    stalls_from = 64 * FM_KIB;
    fm_buf_clear(&blocks);
    job_advance(&blocks, &made, FM_FLUSH_RESTATE);
    fm_store_put(store, &blocks, true);
    const char *next = scratch_path(*state, "00000002" FM_SEGMENT_SUFFIX);
    bool written = grows_past(next, 0);
    int64_t size = FM_SEGMENT_HEADER + (int64_t)blocks.size;
    fm_buf_clear(&blocks);
    job_advance(&blocks, &made, 0);
    fm_store_put(store, &blocks, false);
    bool continued = grows_past(next, size);
    stalls_from = SIZE_MAX;
    fm_store_free(store, FM_NEVER);
    assert_true(written);
    assert_true(continued);
    assert_true(fm_path_size(scratch_path(*state, "00000001" FM_SEGMENT_SUFFIX)) < 512 * FM_KIB);
    fm_buf_free(&blocks);
    job_free(&made);
}

static void assert_as_if_read_whole(const fm_session *followed)
{
    fm_session *whole;
    assert_ok(fm_capture_read(&whole, followed->path, FM_DEPTH_ALL, 0));
    assert_int_equal(followed->status, whole->status);
    assert_int_equal(followed->duration, whole->duration);
    assert_int_equal(right_ticks(followed), right_ticks(whole));
    assert_int_equal(followed->notes.count, whole->notes.count);
    assert_int_equal(followed->sites.count, whole->sites.count);
    for (size_t i = 0; i < whole->sites.count; i++)
        assert_memory_equal(followed->sites.items[i].at, whole->sites.items[i].at,
                            sizeof whole->sites.items[i].at);
    fm_session_free(whole);
}

static void write_at(const char *path, const void *data, size_t size, size_t offset)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, data, size, (off_t)offset), size);
    fm_file_close(&fd);
}

enum {
    SEGMENTS = 6,
    SEGMENT_FLUSHES = 3000,
    COARSE = 2048 /* a resolution at which their summaries are enough */
};

static const char *segment_path(const char *directory, const char *session, int number)
{
    char name[32];
    snprintf(name, sizeof name, "%s/%d" FM_SEGMENT_SUFFIX, session, number);
    return scratch_path(directory, name);
}

/* One job as "plain" and as "summarised". Its `reserved` is lost just as segment 3 begins. */
static void write_twins(const char *directory)
{
    job made = job_start();
    assert_ok(fm_directory_create(scratch_path(directory, "plain")));
    assert_ok(fm_directory_create(scratch_path(directory, "summarised")));
    for (int number = 0; number < SEGMENTS; number++) {
        fm_buf raw = {0}, packed = {0};
        fm_blocks_put_header(&raw);
        assert_ok(fm_encoder_level(made.encoder, fm_gauge_key(false, 0, FM_RESERVED),
                                   number == 3 ? FM_UNKNOWN : FM_GIB, 0));
        for (int i = 0; i < SEGMENT_FLUSHES; i++)
            job_advance(&raw, &made, i ? 0 : FM_FLUSH_RESTATE);
        fm_blocks_put_header(&packed);
        assert_ok(fm_summary_put(&packed, &raw));
        assert_ok(fm_blocks_repack(&packed, &raw));
        assert_ok(fm_file_replace(segment_path(directory, "plain", number), raw.data, raw.size));
        assert_ok(fm_file_replace(segment_path(directory, "summarised", number), packed.data,
                                  packed.size));
        fm_buf_free(&raw);
        fm_buf_free(&packed);
    }
    job_free(&made);
}

/* A merged point may begin earlier, at a segment's restatement. */
static void assert_alike(const fm_series *a, const fm_series *b, int64_t duration)
{
    assert_int_equal(a->step, b->step);
    assert_int_equal(a->points.count, b->points.count);
    for (size_t i = 0; i < a->points.count; i++) {
        const fm_point *one = &a->points.items[i], *other = &b->points.items[i];
        assert_true(llabs(one->time - other->time) <= a->step && one->time <= duration);
        assert_int_equal(one->last, other->last);
        assert_int_equal(one->high, other->high);
        assert_int_equal(one->low, other->low);
    }
}

/* Returns how many more notes the summarised twin has. */
static size_t compare_twins(const char *directory, size_t resolution)
{
    fm_session *plain, *brief;
    assert_ok(fm_capture_read(&plain, scratch_path(directory, "plain"), FM_DEPTH_ALL, resolution));
    assert_ok(
        fm_capture_read(&brief, scratch_path(directory, "summarised"), FM_DEPTH_ALL, resolution));
    assert_peak_is_whole(brief);
    assert_int_equal(brief->duration, plain->duration);
    for (fm_level level = 0; level < FM_LEVELS; level++)
        assert_alike(&plain->spaces.items[0].levels[level].series,
                     &brief->spaces.items[0].levels[level].series, plain->duration);
    for (int i = 0; i < SITES; i++) {
        const fm_site *one = &plain->sites.items[i], *other = &brief->sites.items[i];
        assert_alike(&one->series, &other->series, plain->duration);
        assert_memory_equal(one->at, other->at, sizeof one->at);
        assert_int_equal(one->high, other->high);
    }
    size_t more = brief->notes.count - plain->notes.count;
    fm_session_free(plain);
    fm_session_free(brief);
    return more;
}

static void a_summary_stands_for_its_segment(void **state)
{
    write_twins(*state);
    assert_int_equal(compare_twins(*state, COARSE), 0);
    assert_int_equal(compare_twins(*state, 0), 0);

    /* Only a reader that wants more than a summary has meets the damage behind it. */
    const char *path = segment_path(*state, "summarised", 2);
    write_at(path, "harm", 4, (size_t)fm_path_size(path) - 4);
    assert_int_equal(compare_twins(*state, COARSE), 0);
    fm_session *fine;
    assert_ok(fm_capture_read(&fine, scratch_path(*state, "summarised"), FM_DEPTH_ALL, 16384));
    assert_non_null(strstr(fine->notes.items[0].text, "damaged"));
    fm_session_free(fine);
}

static void summaries_survive_damage_gaps_and_pruning(void **state)
{
    write_twins(*state);
    write_at(segment_path(*state, "summarised", 1), "harm", 4, 100);
    assert_int_equal(compare_twins(*state, COARSE), 1);
    for (int number = 0; number <= 4; number += 4) {
        assert_int_equal(unlink(segment_path(*state, "plain", number)), 0);
        assert_int_equal(unlink(segment_path(*state, "summarised", number)), 0);
        assert_int_equal(compare_twins(*state, COARSE), 1);
    }
}

static void a_follower_keeps_up_with_writes_of_any_size(void **state)
{
    fm_buf segment = segment_of(40);
    char path[PATH_MAX];
    assert_ok(fm_path_format(path, "%s/1" FM_SEGMENT_SUFFIX, (char *)*state));
    int presence = fm_presence_mark(*state);
    fm_follower *follower = NULL;
    fm_session *session = NULL;
    uint64_t seed = 7;
    for (size_t at = 0, size; at < segment.size; at += size) {
        size = 1 + random_next(&seed) % 90;
        size = FM_MIN(size, segment.size - at);
        write_at(path, segment.data + at, size, at);
        if (follower)
            assert_int_equal(fm_follower_update(follower), 1);
        else if (fm_follower_open(&follower, &session, *state, 0) < 0)
            continue;
        assert_int_equal(session->status, FM_RUNNING);
        assert_as_if_read_whole(session);
        assert_int_equal(fm_follower_update(follower), 0);
    }
    fm_file_close(&presence);
    if (!session) {
        fail_msg("it never opened");
        return;
    }
    assert_int_equal(fm_follower_update(follower), 1);
    assert_int_equal(session->status, FM_INTERRUPTED);
    assert_as_if_read_whole(session);
    assert_peak_is_whole(session);
    fm_follower_free(follower);
    fm_session_free(session);
    fm_buf_free(&segment);
}

static void a_follower_reads_no_byte_twice(void **state)
{
    fm_buf first = segment_of(10), longer = segment_of(20);
    const char *path = scratch_path(*state, "1" FM_SEGMENT_SUFFIX);
    fm_follower *follower;
    fm_session *session;
    write_at(path, first.data, first.size, 0);
    assert_ok(fm_follower_open(&follower, &session, path, 0));
    memset(longer.data, 0, first.size); /* it would be reported as damage */
    write_at(path, longer.data, longer.size, 0);
    assert_int_equal(fm_follower_update(follower), 1);
    assert_int_equal(right_ticks(session), 100);
    FM_EACH (note, &session->notes)
        assert_null(strstr(note->text, "damaged"));
    fm_follower_free(follower);
    fm_session_free(session);
    fm_buf_free(&first);
    fm_buf_free(&longer);
}

static void a_follower_outlives_rolling_compressing_and_pruning(void **state)
{
    job made = job_start();
    fm_store *store;
    fm_follower *follower = NULL;
    fm_session *session = NULL;
    fm_buf blocks = {0};
    assert_ok(fm_store_open(&store, *state, 2 * FM_MIB, -1));
    for (int i = 0; i <= 24000; i++) {
        bool begins = fm_store_wants_restatement(store, i * FM_SECOND);
        fm_buf_clear(&blocks);
        job_advance(&blocks, &made, begins ? FM_FLUSH_RESTATE : 0);
        fm_store_put(store, &blocks, begins);
        if (i % 500)
            continue;
        assert_ok(fm_store_drain(store, FM_NEVER));
        assert_ok(follower ? fm_follower_update(follower)
                           : fm_follower_open(&follower, &session, *state, 0));
    }
    assert_ok(fm_store_settle(store));
    assert_false(fm_known(fm_path_size(scratch_path(*state, "00000001" FM_SEGMENT_SUFFIX))));
    assert_ok(fm_follower_update(follower));
    assert_int_equal(right_ticks(session), made.ticks);
    assert_int_equal(session->notes.count, 0);
    fm_store_free(store, FM_NEVER);
    fm_follower_free(follower);
    fm_session_free(session);
    fm_buf_free(&blocks);
    job_free(&made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_is_written_is_read_raw_and_repacked),
        scratch_test(a_flipped_bit_costs_one_block),
        scratch_test(a_cut_file_keeps_its_whole_blocks),
        scratch_test(a_cut_in_a_new_segment_costs_nothing_before_it),
        cmocka_unit_test(scrambled_records_leave_a_sound_model),
        scratch_test(pruning_keeps_the_budget_the_peak_and_a_timeline),
        scratch_test(a_short_stall_loses_nothing_and_a_long_one_is_stated),
        scratch_test(a_new_segment_does_not_wait_for_the_last_to_be_compressed),
        scratch_test(a_summary_stands_for_its_segment),
        scratch_test(summaries_survive_damage_gaps_and_pruning),
        scratch_test(a_follower_keeps_up_with_writes_of_any_size),
        scratch_test(a_follower_reads_no_byte_twice),
        scratch_test(a_follower_outlives_rolling_compressing_and_pruning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
