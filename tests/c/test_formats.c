/* The parts that readers share: input, CSV, numbers, dates and OOM messages. */
#include "support.h"

#include <string.h>

#include "base/oom_message.h"
#include "formats/csv.h"
#include "formats/dates.h"
#include "os/file.h"

static fm_input *input_of(const char *directory, const fm_buf *content)
{
    fm_input *input;
    const char *path = scratch_path(directory, "input");
    assert_ok(fm_file_replace(path, content->data, content->size));
    assert_ok(fm_input_open(&input, path));
    return input;
}

static void add_utf16(fm_buf *out, const char *text)
{
    for (; *text; text++)
        fm_buf_add(out, (char[]){*text, 0}, 2);
}

/* Long enough for endings and surrogate pairs to straddle the reads. */
static void lines_survive_every_boundary(void **state)
{
    enum {
        LINES = 200000
    };
    uint64_t seed = 1;
    fm_buf content = {0};
    fm_buf_text(&content, "\xff\xfe");
    for (int i = 0; i < LINES; i++) {
        add_utf16(&content, &"abc"[random_next(&seed) % 4]);
        fm_buf_add(&content, "\x3d\xd8\x00\xde", 4);
        add_utf16(&content, i % 3 ? "\r\n" : "\n");
    }
    fm_input *input = input_of(*state, &content);
    fm_input_line line;
    seed = 1;
    for (int i = 1; i <= LINES; i++) {
        assert_int_equal(fm_input_next_line(&line, input), 1);
        assert_int_equal(line.number, i);
        assert_string_equal(line.text, &"abc\xf0\x9f\x98\x80"[random_next(&seed) % 4]);
    }
    assert_int_equal(fm_input_next_line(&line, input), 0);
    fm_input_free(input);
    fm_buf_free(&content);
}

static const char *random_cell(uint64_t *seed)
{
    static const char *const cells[] = {"x", "a,b", "a;b", "\"", " a ", "two\nlines", "", "\t"};
    return cells[random_next(seed) % FM_COUNT(cells)];
}

static void any_cells_survive_quoting(void **state)
{
    for (uint64_t round = 1; round <= 40; round++) {
        uint64_t seed = round;
        char delimiter = ",;\t|"[round % 4];
        fm_buf content = {0};
        fm_buf_printf(&content, "A title\n\nName%cb%cc\n", delimiter, delimiter);
        for (int i = 0; i < 60; i++) {
            fm_buf_text(&content, i % 2 ? "\"" : "row");
            fm_buf_printf(&content, i % 2 ? "" : "%c\"", delimiter);
            for (const char *c = random_cell(&seed); *c; c++)
                fm_buf_printf(&content, *c == '"' ? "\"\"" : "%c", *c);
            fm_buf_printf(&content, "\"%c", i % 2 ? '\n' : delimiter);
        }
        fm_input *input = input_of(*state, &content);
        fm_csv csv = fm_csv_start(input);
        assert_ok(fm_csv_header(&csv, "name"));
        seed = round;
        for (int row = 0; row < 30; row++) {
            assert_int_equal(fm_csv_next(&csv), 1);
            assert_string_equal(fm_csv_cell(&csv, 1), random_cell(&seed));
            assert_string_equal(fm_csv_cell(&csv, 2), random_cell(&seed));
        }
        assert_int_equal(fm_csv_next(&csv), 0);
        assert_null(fm_input_first_warning(input));
        fm_csv_free(&csv);
        fm_input_free(input);
        fm_buf_free(&content);
    }
}

static void numbers_are_read_however_they_are_spelt(void **state)
{
    (void)state;
    static const char *const same[] = {"1234567.5",   "1234567,5",    "1,234,567.5",
                                       "1.234.567,5", "1 234 567,50", "1.2345675E+06"};
    fm_number number;
    for (size_t i = 0; i < FM_COUNT(same); i++) {
        assert_true(fm_number_read(&number, same[i]));
        assert_int_equal(fm_number_bytes(number.value, 2), 2469135);
        assert_false(number.doubtful || *number.rest);
    }
    assert_true(fm_number_read(&number, "1798166587123456789"));
    assert_int_equal((int64_t)number.value, 1798166587123456789);
    assert_true(fm_number_read(&number, "1,234 MiB"));
    assert_int_equal(number.doubtful, ',');
    assert_int_equal(fm_number_unit(&number.rest), FM_MIB);
    assert_false(fm_number_read(&number, "[N/A]"));
}

static void a_doubtful_date_gives_its_span_but_no_start(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"01/02/2026 23:59:59", "02/02/2026 00:00:01"},
        {"1/2/26 11:59:59 PM", "1/3/26 12:00:01 AM"},
    };
    for (size_t i = 0; i < FM_COUNT(pairs); i++) {
        fm_dates dates = {0};
        int64_t time;
        assert_non_null(fm_dates_read(&time, &dates, pairs[i][0]));
        assert_non_null(fm_dates_read(&time, &dates, pairs[i][1]));
        assert_int_equal(time, 2 * FM_SECOND);
        assert_int_equal(fm_dates_start(&dates), FM_UNKNOWN);
    }
    fm_dates dates = {0};
    int64_t time;
    assert_non_null(fm_dates_read(&time, &dates, "2025-10-09T10:53:20.5+02:00"));
    assert_int_equal(fm_dates_start(&dates), 1760000000500000000);
}

static void a_message_reads_the_same_wherever_it_is_wrapped(void **state)
{
    (void)state;
    static const char original[] =
        "HIP out of memory. Tried to allocate 1.50 GiB. GPU 5 has a total capacity of 24.00 GiB of "
        "which 0 bytes is free. Process 77 has 3.00 GiB memory in use. 20.00 GiB allowed; Of the "
        "allocated memory 19.00 GiB is allocated by PyTorch, with 2.00 MiB allocated in private "
        "pools (e.g., CUDA Graphs), and 512.00 KiB is reserved by PyTorch but unallocated.";
    for (uint64_t round = 1; round <= 100; round++) {
        char text[sizeof original];
        uint64_t seed = round;
        for (size_t i = 0; i < sizeof text; i++)
            text[i] =
                (char)(original[i] == ' ' && random_next(&seed) % 4 == 0 ? '\n' : original[i]);
        fm_oom_message m;
        assert_true(fm_oom_message_parse(&m, text));
        assert_string_equal(fm_oom_backend_name(m.backend), "hip");
        const int64_t found[] = {m.device, m.tried,    m.capacity,      m.free,
                                 m.limit,  m.reserved, m.private_pools, m.processes[0].bytes};
        const int64_t right[] = {5,          1536 * FM_MIB, 24 * FM_GIB,
                                 0,          20 * FM_GIB,   19 * FM_GIB + 512 * FM_KIB,
                                 2 * FM_MIB, 3 * FM_GIB};
        assert_memory_equal(found, right, sizeof right);
    }
}

static void only_real_failures_are_fatal(void **state)
{
    (void)state;
    fm_oom_message m;
    assert_false(fm_oom_message_parse(&m, "except MemoryError:"));
    assert_false(fm_oom_message_parse(&m, "the zoom room is out of bounds"));
    assert_true(fm_oom_message_parse(&m, "memory allocation failed with OOM on device 0"));
    assert_false(m.fatal);
    assert_true(fm_oom_message_parse(&m, "Unable to allocate 745. GiB for an array with shape"));
    assert_true(m.fatal && m.on_host && m.tried == 745 * FM_GIB);
    assert_true(fm_oom_message_parse(&m, "RESOURCE_EXHAUSTED: Out of memory allocating 80 bytes."));
    assert_true(m.backend == FM_OOM_XLA && m.on_host && m.tried == 80);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(lines_survive_every_boundary),
        scratch_test(any_cells_survive_quoting),
        cmocka_unit_test(numbers_are_read_however_they_are_spelt),
        cmocka_unit_test(a_doubtful_date_gives_its_span_but_no_start),
        cmocka_unit_test(a_message_reads_the_same_wherever_it_is_wrapped),
        cmocka_unit_test(only_real_failures_are_fatal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
