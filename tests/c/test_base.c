#include "support.h"

#include "base/pool.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

static void map_agrees_with_an_array(void **state)
{
    (void)state;
    enum {
        KEYS = 500
    };
    uint32_t expected[KEYS];
    for (int i = 0; i < KEYS; i++)
        expected[i] = FM_NONE;
    fm_map map = {0};
    uint64_t seed = 1;
    for (uint32_t step = 0; step < 50000; step++) {
        uint64_t key = random_next(&seed) % KEYS;
        expected[key] = random_next(&seed) % 2 ? step : FM_NONE;
        if (expected[key] == FM_NONE)
            fm_map_remove(&map, key << 32);
        else
            assert_ok(fm_map_put(&map, key << 32, step));
        key = random_next(&seed) % KEYS;
        assert_int_equal(fm_map_get(&map, key << 32), expected[key]);
    }
    fm_map_free(&map);
}

static void short_texts_and_small_seeds_give_distinct_keys(void **state)
{
    (void)state;
    fm_map seen = {0};
    for (uint32_t rank = 0; rank < 4000; rank++) {
        char host[16];
        int length = snprintf(host, sizeof host, "n%u", rank / 8);
        assert_ok(fm_map_put(&seen, fm_map_hash(host, (size_t)length, rank), rank));
    }
    assert_int_equal(seen.count, 4000);
    fm_map_free(&seen);
}

static void pool_keeps_one_copy(void **state)
{
    (void)state;
    fm_pool pool = {0};
    const char *a, *b, *c;
    assert_ok(fm_pool_keep(&a, &pool, "train"));
    assert_ok(fm_pool_keep_sized(&b, &pool, "train.py", 5));
    assert_ok(fm_pool_keep(&c, &pool, "train.py"));
    assert_ptr_equal(a, b);
    assert_string_equal(c, "train.py");
    fm_pool_free(&pool);
}

static void labels_round_into_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(fm_bytes_label(FM_UNKNOWN).text, "unknown");
    assert_string_equal(fm_bytes_label(0).text, "0 B");
    assert_string_equal(fm_bytes_label(FM_GIB - 1).text, "1.0 GiB");
    assert_string_equal(fm_bytes_label(INT64_MAX).text, "8.0 EiB");
    assert_string_equal(fm_duration_label(3725 * FM_SECOND).text, "1 h 02 min");
}

static void printable_text_cannot_act_on_a_terminal(void **state)
{
    (void)state;
    char out[16];
    fm_text_printable(out, sizeof out, "a\x1b[2J\xc2\x9b\xff\n\xc3\xa9");
    assert_string_equal(out, "a?[2J?? \xc3\xa9");
    fm_text_printable(out, 3, "a\xc3\xa9");
    assert_string_equal(out, "a");
}

static void numbers_are_whole_or_unknown(void **state)
{
    (void)state;
    assert_int_equal(fm_text_number("9223372036854775807"), INT64_MAX);
    assert_int_equal(fm_text_number("9223372036854775808"), FM_UNKNOWN);
    assert_int_equal(fm_text_number("12 "), FM_UNKNOWN);
}

static void a_file_over_the_limit_is_refused(void **state)
{
    const char *path = scratch_path(*state, "file");
    fm_buf content = {0};
    assert_ok(fm_file_replace(path, "12345", 5));
    assert_ok(fm_file_read(&content, path, 5));
    assert_string_equal(content.data, "12345");
    assert_int_equal(fm_file_read(&content, path, 4), FM_EINPUT);
    assert_int_equal(fm_directory_create(path), FM_EOUTPUT);
    fm_buf_free(&content);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(short_texts_and_small_seeds_give_distinct_keys),
        cmocka_unit_test(pool_keeps_one_copy),
        cmocka_unit_test(labels_round_into_the_next_unit),
        cmocka_unit_test(printable_text_cannot_act_on_a_terminal),
        cmocka_unit_test(numbers_are_whole_or_unknown),
        scratch_test(a_file_over_the_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
