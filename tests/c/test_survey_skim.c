#include "collect/pagemap.h"
#include "record/survey_skim.h"
#include "survey_support.h"

/* The workers' sizes add up to more than a correction gets to begin with. */
#define HEAP (256 * FM_MIB)
#define SLICE (16 * FM_MIB)
#define SLACK (12 * FM_MIB)

#ifdef __SANITIZE_ADDRESS__
#define SKIMMABLE false /* terabytes of shadow memory make the address space too sparse */
#else
#define SKIMMABLE true
#endif

enum {
    WORKERS = 4
};

static char *heap;
static int slices[WORKERS], worker; /* which each one copies, as bits */
static bool own_segments;

static void write_pages(char *from, int64_t size)
{
    for (int64_t at = 0; at < size; at += 4096)
        ((volatile char *)from)[at] = 1;
}

static char *map_written(int64_t size, int flags)
{
    char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    madvise(block, size, MADV_NOHUGEPAGE);
    write_pages(block, size);
    return block;
}

static int order_allocate(void)
{
    heap = map_written(HEAP, MAP_PRIVATE);
    return 0;
}

static int order_next_worker(void)
{
    int pid = order_fork();
    worker++;
    return pid;
}

static int order_work(void)
{
    for (int i = 0; i < HEAP / SLICE; i++)
        if (slices[worker] >> i & 1)
            write_pages(heap + i * SLICE, SLICE);
    if (own_segments)
        map_written(SLICE, MAP_SHARED);
    return 0;
}

/* Checks that `used` comes to so many slices above the heap, and no more.
 * Returns whether the parent is then charged in full, as only a skim leaves it. */
static bool is_skimmed(int found)
{
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t base = tick(survey)->host.used + HEAP;
    ask(job.root, order_allocate);
    tick(survey);
    int pids[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        ask(pids[i] = ask(job.root, order_next_worker), order_work);
    const fm_survey_view *view;
    tick_until(view, survey, view->host.used_high > base + found * SLICE - SLACK);
    assert_in_range(view->host.used, base + found * SLICE - SLACK, base + found * SLICE + SLACK);
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal((process_of(view, pids[i])->copied + SLICE / 2) / SLICE,
                         __builtin_popcount((unsigned)slices[i]));
    bool skimmed = process_of(view, job.root)->used >= HEAP;
    end_job(survey);
    return skimmed;
}

static void copy(int first, int second, int third, int fourth)
{
    memcpy(slices, (int[]){first, second, third, fourth}, sizeof slices);
    own_segments = false;
}

static void finds_what_workers_copy_alike(void **state)
{
    (void)state;
    copy(1, 1, 1, 1);
    assert_int_equal(is_skimmed(4), SKIMMABLE);
}

static void does_not_take_one_worker_for_all(void **state)
{
    (void)state;
    copy(1, 0, 1, 0);
    assert_int_equal(is_skimmed(2), SKIMMABLE);
}

static void gives_way_to_a_correction_for_many_copies(void **state)
{
    (void)state;
    copy(07, 070, 0700, 0);
    assert_false(is_skimmed(9));
}

static void gives_way_to_a_correction_for_shared_memory(void **state)
{
    (void)state;
    copy(0, 0, 0, 0);
    own_segments = true;
    assert_false(is_skimmed(4));
}

/* A parent with pid 1 and its workers, each of which was found to have a slice to itself. */
static void make_family(fm_tree *tree, fm_rollup_round *round)
{
    for (int pid = 1; pid <= 1 + WORKERS; pid++) {
        fm_member member = {.pid = pid, .living = true, .shown = true};
        member.stat = (fm_proc_stat){.parent = pid > 1, .forked = pid > 1};
        member.memory.pages[FM_PAGES_ANON] = HEAP + (pid > 1) * SLICE;
        fm_rollup_item item = {.pid = pid};
        if (pid > 1)
            item.skim = (fm_skim_item){1, .own.anon = SLICE, .anon = HEAP + SLICE, .read = pid > 2};
        assert_ok(fm_map_put(&tree->by_pid, (uint64_t)pid, (uint32_t)tree->members.count));
        assert_ok(FM_PUSH(&tree->members, member));
        assert_ok(FM_PUSH(&round->items, item));
    }
}

static void free_family(fm_tree *tree, fm_rollup_round *round)
{
    FM_RELEASE(&tree->members);
    fm_map_free(&tree->by_pid);
    FM_RELEASE(&round->items);
}

static void does_not_keep_a_temporary_that_no_tick_saw(void **state)
{
    (void)state;
    fm_tree tree = {0};
    fm_rollup_round round = {0};
    make_family(&tree, &round);
    fm_tree_find(&tree, 3)->memory.pages[FM_PAGES_ANON] = HEAP;
    fm_skim_apply(&tree, &round);
    assert_int_equal(fm_tree_find(&tree, 3)->charge.pages[FM_PAGES_ANON], 0);
    assert_int_equal(fm_tree_find(&tree, 4)->charge.pages[FM_PAGES_ANON], SLICE);
    free_family(&tree, &round);
}

static void leaves_a_workers_own_files_to_a_correction(void **state)
{
    (void)state;
    const int64_t mapped[] = {3 * SLICE, 2 * SLICE, SLICE, 20 * SLICE};
    fm_tree tree = {0};
    fm_rollup_round round = {0};
    make_family(&tree, &round);
    for (int i = 0; i < 4; i++)
        tree.members.items[i].charge.shareable_asked = mapped[i];
    fm_skim_apply(&tree, &round);
    assert_int_equal(fm_tree_find(&tree, 3)->charge.shareable_asked, SLICE);
    assert_int_equal(fm_tree_find(&tree, 4)->charge.shareable_asked, 2 * SLICE);
    free_family(&tree, &round);
}

static void lists_each_page_once_and_leaves_out_what_is_not_resident(void **state)
{
    const char *maps = "10000-30000 r--p 00000000 08:01 7 /lib/a.so\n"
                       "30000-40000 rw-p 00000000 00:00 0 \n"
                       "30000-50000 rw-p 00000000 00:00 0 \n"
                       "50000-900000 ---p 00000000 00:00 0 \n"
                       "a00000-c00000 rw-p 00000000 00:0f 9 /anon_hugepage (deleted)\n"
                       "nonsense\n"
                       "d00000-d10000 rw-p 00000000 00:00 0 [stack]\n";
    scratch_write(*state, "proc/10/maps", maps);
    fm_roots roots;
    fm_page_runs runs = {0};
    fm_buf scratch = {0};
    assert_ok(fm_roots_init(&roots, scratch_path(*state, "proc"), NULL, NULL));
    assert_ok(fm_pagemap_mappings(&runs, &scratch, &roots, 10));
    assert_int_equal(runs.count, 2);
    assert_int_equal(fm_pagemap_span(&runs), 0x40000);
    fm_exclusive own;
    assert_int_equal(fm_pagemap_count(&own, NULL, &runs, &roots, 10), FM_EINPUT);
    FM_RELEASE(&runs);
    fm_buf_free(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_what_workers_copy_alike),
        cmocka_unit_test(does_not_take_one_worker_for_all),
        cmocka_unit_test(gives_way_to_a_correction_for_many_copies),
        cmocka_unit_test(gives_way_to_a_correction_for_shared_memory),
        cmocka_unit_test(does_not_keep_a_temporary_that_no_tick_saw),
        cmocka_unit_test(leaves_a_workers_own_files_to_a_correction),
        scratch_test(lists_each_page_once_and_leaves_out_what_is_not_resident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
