/* The JSON parser, the event's encodings, and the sink under several threads. */
#include "support.h"

#include <pthread.h>
#include <string.h>

#include "formats/telemetry_keys.h"
#include "formats/telemetry_stream.h"
#include "record/sink.h"

enum {
    EVENTS = 300,
    THREADS = 4
};

static void assert_renders(const char *text, fm_json_dialect dialect, const char *expected)
{
    fm_json_document document = {0};
    fm_buf out = {0};
    assert_ok(fm_json_parse_all(&document, text, strlen(text), dialect));
    fm_json_render(&out, document.values.items, -1);
    assert_string_equal(out.data, expected);
    fm_buf_free(&out);
    fm_json_document_free(&document);
}

static void json_and_python_literals_parse(void **state)
{
    (void)state;
    assert_renders(" {\"a\" :[1,-2.5e3,NaN,{}],\n\"\\u00e9\\ud83d\\ude00\\ud800\":null}",
                   FM_JSON_PLAIN,
                   "{\"a\": [1, -2.5e3, NaN, {}], \"\xc3\xa9\xf0\x9f\x98\x80\\ufffd\": null}");
    assert_renders("{'it\\'s': (True, None,), 2: <a at 0x1>}", FM_JSON_PYTHON,
                   "{\"it's\": [true, null], \"2\": \"<a at 0x1>\"}");
    const char *const bad[] = {"{'a': 1}", "[1,]",   "[01]", "[1.]",
                               "\"a\nb\"", "[None]", "{} x", "[1 2]"};
    fm_json_document document = {0};
    for (size_t i = 0; i < FM_COUNT(bad); i++) {
        assert_int_equal(fm_json_parse_all(&document, bad[i], strlen(bad[i]), FM_JSON_PLAIN),
                         FM_EINPUT);
        assert_false(document.cut);
    }
    fm_json_document_free(&document);
}

/* The reader relies on this to tell the end of a chunk from damage. */
static void every_prefix_is_cut_and_not_malformed(void **state)
{
    (void)state;
    const char text[] =
        "{\"key \\\" long enough\": [true, -Infinity, -1.5e+3, \"\\u00e9\", null, {}]}";
    fm_json_document document = {0};
    for (size_t size = 1; size < strlen(text); size++) {
        char *exact = malloc(size);
        assert_non_null(exact);
        memcpy(exact, text, size); /* NOLINT(bugprone-not-null-terminated-result): for ASan */
        assert_int_equal(fm_json_parse(&document, exact, size, FM_JSON_PLAIN), FM_EINPUT);
        assert_true(document.cut);
        free(exact);
    }
    fm_json_document_free(&document);
}

static bool integer_of(int64_t *out, const char *text)
{
    fm_json_value value = {text, (uint32_t)strlen(text), 1, FM_JSON_NUMBER, false};
    return fm_json_to_integer(out, &value);
}

static void whole_numbers_are_exact(void **state)
{
    (void)state;
    int64_t n = 0;
    assert_true(integer_of(&n, "9223372036854775807") && n == INT64_MAX);
    assert_true(integer_of(&n, "1798166562294343169.0") && n == 1798166562294343169);
    assert_true(integer_of(&n, "-1.25E+2") && n == -125);
    const char *const bad[] = {"9223372036854775808", "1e19", "0.5", "NaN", "-", "1e", "1x"};
    for (size_t i = 0; i < FM_COUNT(bad); i++)
        assert_false(integer_of(&n, bad[i]));
}

static fm_telemetry_event sample(int64_t time)
{
    fm_telemetry_event event = fm_telemetry_event_blank();
    event.session_id = "one";
    event.timestamp_ns = time;
    event.event_type = "sample";
    event.collector = "stormlog.cpu_tracker";
    event.host = "node";
    event.allocated = event.reserved = event.used = 5;
    event.change = 0;
    return event;
}

static int write_line(void *out, const fm_telemetry_row *row)
{
    fm_telemetry_json(out, &row->event, FM_TELEMETRY_LINE);
    return 0;
}

static void assert_reads_as(const char *directory, const fm_buf *file, const fm_buf *expected)
{
    fm_buf seen = {0};
    fm_telemetry_catalog catalog = {0};
    fm_telemetry_visitor visitor = {write_line, &seen, .strict = true};
    scratch_write(directory, "export", file->data);
    assert_ok(fm_telemetry_stream(&catalog, scratch_path(directory, "export"), &visitor));
    assert_string_equal(seen.data, expected->data);
    assert_int_equal(fm_telemetry_catalog_default(&catalog)->event_count, EVENTS);
    fm_telemetry_catalog_free(&catalog);
    fm_buf_free(&seen);
}

static void random_events_survive_every_encoding(void **state)
{
    static const char *const pieces[] = {"=", "'", "\"", ",",   ";",        "\n", "\\",
                                         "@", "-", "\t", "a b", "\xc3\xa9", "{",  " "};
    uint64_t seed = 11;
    fm_buf expected = {0}, sorted = {0}, array = {0}, csv = {0}, context = {0};
    fm_telemetry_csv_header(&csv, "\r\n");
    for (int i = 0; i < EVENTS; i++) {
        fm_telemetry_event event = sample((int64_t)(random_next(&seed) >> 1));
        int64_t *sizes[] = {&event.allocated, &event.reserved, &event.active, &event.used,
                            &event.total};
        for (size_t k = 0; k < FM_COUNT(sizes); k++)
            *sizes[k] = random_next(&seed) % 5 ? (int64_t)(random_next(&seed) >> 8) : FM_UNKNOWN;
        event.change = (int64_t)(random_next(&seed) >> 8) - FM_BYTES_MAX / 32;
        fm_buf_clear(&context);
        for (uint64_t count = random_next(&seed) % 6 + 1; count; count--)
            fm_buf_text(&context, pieces[random_next(&seed) % FM_COUNT(pieces)]);
        event.context = context.data;
        event.metadata = i % 2 ? "{\"a\": [1, {\"b\": \"\\\"\"}]}" : NULL;
        fm_telemetry_json(&expected, &event, FM_TELEMETRY_LINE);
        fm_telemetry_json(&sorted, &event, FM_TELEMETRY_SORTED);
        fm_buf_text(&sorted, "\n");
        fm_buf_text(&array, i ? ",\n" : "[\n");
        fm_telemetry_json(&array, &event, FM_TELEMETRY_ITEM);
        fm_telemetry_csv(&csv, &event, "\r\n");
    }
    fm_buf_text(&array, "]");
    fm_buf *all[] = {&sorted, &array, &csv, &expected, &context};
    for (size_t i = 0; i < 3; i++)
        assert_reads_as(*state, all[i], &expected);
    for (size_t i = 0; i < FM_COUNT(all); i++)
        fm_buf_free(all[i]);
}

static void cells_never_become_formulas_and_unknown_needs_schema_4(void **state)
{
    (void)state;
    fm_telemetry_event event = sample(1);
    event.host = "=cmd()";
    event.context = " @x,";
    event.change = -3;
    fm_buf out = {0};
    fm_telemetry_csv(&out, &event, "\n");
    assert_string_equal(out.data,
                        "3,one,1,sample,stormlog.cpu_tracker,0,-1,'=cmd(),,0,0,1,-1,5,5,,,"
                        "-3,5,,,\"' @x,\",{}\n");
    event.used = FM_UNKNOWN;
    fm_buf_clear(&out);
    fm_telemetry_event settled = fm_telemetry_settle(&out, &event);
    assert_int_equal(settled.schema_version, 4);
    assert_non_null(strstr(settled.metadata, "\"supports_device_used\": false"));
    assert_ok(fm_telemetry_check(&settled));
    settled.used = 1;
    assert_int_equal(fm_telemetry_check(&settled), FM_EINVALID);
    fm_buf_free(&out);
}

static void *append_many(void *sink)
{
    for (int i = 0; i < EVENTS; i++) {
        fm_telemetry_event event = sample(i);
        if (fm_sink_append(sink, &event) < 0 || (i % 100 == 0 && fm_sink_flush(sink) < 0))
            return sink;
    }
    return NULL;
}

static int add_time(void *sum, const fm_telemetry_row *row)
{
    *(int64_t *)sum += row->event.timestamp_ns;
    return 0;
}

static void threads_lose_no_event(void **state)
{
    fm_sink_config config = fm_sink_defaults(*state);
    config.rollover_events = 100;
    fm_sink *sink = NULL;
    pthread_t threads[THREADS];
    assert_ok(fm_sink_open(&sink, &config));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, append_many, sink), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_ok(fm_sink_close(sink, FM_COMPLETED));
    fm_sink_free(sink);

    int64_t sum = 0;
    fm_telemetry_catalog catalog = {0};
    fm_telemetry_visitor visitor = {add_time, &sum, .strict = true};
    assert_ok(fm_telemetry_stream(&catalog, *state, &visitor));
    const fm_telemetry_entry *entry = fm_telemetry_catalog_default(&catalog);
    assert_int_equal(entry->summary.status, FM_COMPLETED);
    assert_int_equal(entry->event_count, THREADS * EVENTS);
    assert_in_range(entry->sources.count, 8, 12);
    assert_int_equal(sum, THREADS * EVENTS * (EVENTS - 1) / 2);
    fm_telemetry_catalog_free(&catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_and_python_literals_parse),
        cmocka_unit_test(every_prefix_is_cut_and_not_malformed),
        cmocka_unit_test(whole_numbers_are_exact),
        scratch_test(random_events_survive_every_encoding),
        cmocka_unit_test(cells_never_become_formulas_and_unknown_needs_schema_4),
        scratch_test(threads_lose_no_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
