/* The table of live blocks, and the sampling that decides what goes in it. */
#include "ledger/table.h"
#include "probe/sampling.h"
#include "support.h"

static void table_agrees_with_an_array(void **state)
{
    (void)state;
    static uint64_t naive[3000];
    fm_table table = {0};
    uint64_t seed = 1;
    size_t count = 0;
    for (uint64_t step = 1; step <= 300000; step++) {
        size_t index = random_next(&seed) % 3000;
        uint64_t key = (index + 1) << 12, value = 0, *slot = fm_table_find(&table, key);
        assert_int_equal(slot ? *slot : 0, naive[index]);
        count -= naive[index] != 0;
        if (random_next(&seed) % 3) {
            slot = fm_table_claim(&table, key);
            assert_int_equal(*slot, naive[index]);
            *slot = naive[index] = step;
            count++;
        } else {
            assert_int_equal(fm_table_take(&value, &table, key), naive[index] != 0);
            assert_int_equal(value, naive[index]);
            naive[index] = 0;
        }
        assert_int_equal(table.count, count);
    }
    fm_table_free(&table);
}

static void table_takes_ten_million_blocks_and_then_stops(void **state)
{
    (void)state;
    fm_table table = {0};
    uint64_t key = 16, value;
    while (fm_table_claim(&table, key))
        key += 16;
    assert_in_range(table.count, 10000000, 16000000);
    assert_true(fm_table_take(&value, &table, 16));
    assert_non_null(fm_table_claim(&table, key));
    fm_table_free(&table);
}

static void sampling_is_unbiased_at_every_size(void **state)
{
    (void)state;
    const size_t sizes[] = {4000, 20000, FM_EXACT_BYTES - 1};
    uint64_t random = 1;
    for (int i = 0; i < 3; i++) {
        int64_t size = (int64_t)sizes[i], truth = 0, estimate = 0;
        for (int sample = 0; sample < 1000000; sample++) {
            truth += (fm_sample_gap(&random) / size + 1) * size;
            estimate += fm_sample_weight(sizes[i]);
        }
        assert_in_range(estimate, truth - truth / 250, truth + truth / 250);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_agrees_with_an_array),
        cmocka_unit_test(table_takes_ten_million_blocks_and_then_stops),
        cmocka_unit_test(sampling_is_unbiased_at_every_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
