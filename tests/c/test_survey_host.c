#include <sched.h>

#include "collect/smaps.h"
#include "survey_support.h"

/* The real processes' block, and what their stacks, libraries and the kernel's batching may add. */
#define BLOCK (64 * FM_MIB)
#define SLACK (20 * FM_MIB)

static char *block, *segment;

static char *map(int flags)
{
    return mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

static int order_write(void)
{
    for (int64_t at = 0; at < BLOCK; at += 4096)
        ((volatile char *)block)[at] = 1;
    return 0;
}

static int order_allocate(void)
{
    block = map(MAP_PRIVATE);
    return order_write();
}

static int order_free(void)
{
    return munmap(block, BLOCK);
}

static int order_spike(void)
{
    return munmap(map(MAP_PRIVATE | MAP_POPULATE), BLOCK);
}

static int order_touch_segment(void)
{
    for (int64_t at = 0; at < BLOCK; at += 4096)
        ((volatile char *)segment)[at] = 1;
    return 0;
}

static int order_touch_and_drop_segment(void)
{
    order_touch_segment();
    return munmap(segment, BLOCK);
}

static int wait_in_borrowed_space(void *unused)
{
    (void)unused;
    for (;;)
        pause();
    return 0;
}

/* As vfork, but the parent runs on, as its other threads would. */
static int order_borrow(void)
{
    return clone(wait_in_borrowed_space, map(MAP_PRIVATE) + BLOCK, CLONE_VM | SIGCHLD, NULL);
}

static int64_t summed_pss(const fm_survey_view *view)
{
    fm_roots roots;
    fm_buf scratch = {0};
    int64_t sum = 0;
    assert_ok(fm_roots_init(&roots, "/proc", NULL, NULL));
    for (size_t i = 0; i < view->process_count; i++) {
        fm_smaps smaps = {0};
        assert_ok(fm_smaps_read(&smaps, &scratch, &roots, view->processes[i].pid));
        sum += smaps.proportional[FM_PAGES_ANON] + smaps.proportional[FM_PAGES_SHMEM];
    }
    fm_buf_free(&scratch);
    return sum;
}

/* Ticks until `used` is this many blocks above `base`. No tick may be above `most` blocks. */
static const fm_survey_view *settle(fm_survey *survey, int64_t base, int blocks, int most)
{
    const fm_survey_view *view;
    tick_until(view, survey,
               view->host.used_high > base + most * BLOCK + SLACK ||
                   llabs(view->host.used - base - blocks * BLOCK) < SLACK);
    assert_in_range(view->host.used_high, 1, base + most * BLOCK + SLACK);
    return view;
}

static void counts_forked_workers_once(void **state)
{
    (void)state;
    segment = map(MAP_SHARED);
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t base = tick(survey)->host.used;
    ask(job.root, order_allocate);
    const fm_survey_view *view = tick(survey);
    assert_int_equal(view->host.used, view->processes[0].resident);

    int workers[3];
    for (int i = 0; i < 3; i++)
        workers[i] = ask(job.root, order_fork);
    assert_int_equal(settle(survey, base, 1, 1)->process_count, 4);

    ask(workers[0], order_write); /* copy-on-write: no RSS moves */
    settle(survey, base, 2, 2);
    for (int i = 0; i < 3; i++) {
        ask(workers[i], order_touch_segment);
        settle(survey, base, 3, 3);
    }
    ask(job.root, order_touch_and_drop_segment);
    settle(survey, base, 3, 3);

    /* The workers still hold what the parent frees, and go on when it dies. */
    ask(job.root, order_free);
    settle(survey, base, 3, 3);
    kill_child(job.root);
    view = settle(survey, base, 3, 3);
    assert_true(llabs(view->host.used - summed_pss(view)) < SLACK + base);
    int64_t sum = 0;
    for (size_t i = 0; i < view->process_count; i++)
        sum += view->processes[i].used;
    assert_int_equal(sum, view->host.used);
    end_job(survey);
    munmap(segment, BLOCK);
}

static void finds_what_children_grew_before_they_were_seen(void **state)
{
    (void)state;
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t base = tick(survey)->host.used;
    ask(ask(job.root, order_fork), order_allocate);
    ask(ask(job.root, order_fork), order_allocate);
    settle(survey, base, 2, 2);

    fm_survey *late;
    assert_ok(fm_survey_open(&late, &(fm_survey_options){.root_pid = job.root, .no_gpus = true}));
    settle(late, base, 2, 2);
    fm_survey_free(late);
    end_job(survey);
}

static void counts_a_borrowed_address_space_once(void **state)
{
    (void)state;
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t base = tick(survey)->host.used;
    ask(job.root, order_allocate);
    int borrower = ask(job.root, order_borrow);
    tick_afresh(survey);
    ask(job.root, order_allocate);
    ask(ask(job.root, order_fork), order_write); /* shows only once a correction has run */
    assert_int_equal(process_of(settle(survey, base, 3, 3), borrower)->used, 0);
    assert_int_equal(kill(borrower, SIGKILL), 0);
    end_job(survey);
}

static void shows_a_spike_between_ticks_once(void **state)
{
    (void)state;
    fm_survey *survey = start_job((fm_survey_options){.reaper_pid = getpid()});
    int64_t base = tick(survey)->host.used;
    ask(job.root, order_spike);
    const fm_survey_view *view = tick(survey);
    assert_true(view->host.used < base + SLACK);
    assert_in_range(view->host.used_high, base + BLOCK - SLACK, base + BLOCK + SLACK);
    ask(job.root, order_fork);
    assert_true(tick(survey)->host.used_high < base + SLACK);

    /* For a survey that comes later, the mark is history. */
    fm_survey *late;
    assert_ok(fm_survey_open(&late, &(fm_survey_options){.root_pid = job.root, .no_gpus = true}));
    assert_true(tick(late)->host.used_high < base + SLACK);
    fm_survey_free(late);
    end_job(survey);
}

/* Sizes are KiB. The thread may be reading it, so it is replaced whole. */
static void write_rollup(const char *root, fake_process fake, const int *pss, int private_clean)
{
    const char *content =
        text("0-1 ---p 0 00:00 0 [rollup]\nRss: %d kB\nPss: %d kB\nPss_Anon: %d kB\nPss_File: %d "
             "kB\nPss_Shmem: %d kB\nPrivate_Clean: %d kB\nAnonymous: %d kB\n",
             (fake.anon + fake.file + fake.shmem) << 10, pss[0] + pss[1] + pss[2], pss[0], pss[1],
             pss[2], private_clean, fake.anon << 10);
    assert_ok(fm_file_replace(scratch_path(root, text("proc/%d/smaps_rollup", fake.pid)), content,
                              strlen(content)));
}

static void counts_libraries_once_and_in_full(void **state)
{
    /* Both map 100 MiB that eight strangers map too, and the second has 30 MiB to itself. */
    fake_process first = {.pid = 10, .anon = 50, .file = 140};
    fake_process second = {.pid = 11, .parent = 10, .anon = 20, .file = 130};
    write_process(*state, first);
    write_process(*state, second);
    write_rollup(*state, first, (int[]){50 << 10, 50 << 10, 0}, 40 << 10);
    write_rollup(*state, second, (int[]){20 << 10, 40 << 10, 0}, 30 << 10);
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10, .no_gpus = true});
    const fm_survey_view *view = tick(survey);
    assert_int_equal(view->host.used, (70 + 140) * FM_MIB);
    tick_until(view, survey, view->host.used != (70 + 140) * FM_MIB);
    assert_int_equal(view->host.used, (70 + 170) * FM_MIB);
    fm_survey_free(survey);
}

static void does_not_add_spikes_or_inherited_marks(void **state)
{
    fake_process first = {.pid = 10, .anon = 100}, second = {.pid = 11, .parent = 10, .anon = 10};
    write_process(*state, first);
    write_process(*state, second);
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10, .no_gpus = true});
    tick(survey);
    first.high_water = 400;
    second.high_water = 210;
    write_process(*state, first);
    write_process(*state, second);
    write_process(*state, (fake_process){.pid = 12,
                                         .parent = 10,
                                         .image = 10,
                                         .forked = true,
                                         .anon = 100,
                                         .faults = 100,
                                         .high_water = 900});
    const fm_survey_view *view = tick_afresh(survey);
    assert_int_equal(view->host.used, 110 * FM_MIB);
    assert_int_equal(view->host.used_high, 410 * FM_MIB);

    /* Exec starts a new mark, though it is lower. */
    write_process(*state, (fake_process){.pid = 12, .parent = 10, .anon = 5, .high_water = 55});
    view = tick(survey);
    assert_int_equal(view->host.used, 115 * FM_MIB);
    assert_int_equal(view->host.used_high, 165 * FM_MIB);
    fm_survey_free(survey);
}

static void does_not_correct_on_top_of_a_newcomer(void **state)
{
    fake_process parent = {.pid = 10, .image = 1, .anon = 100, .faults = 100};
    fake_process child = parent;
    child.pid = 11, child.parent = 10, child.forked = true;
    write_process(*state, parent);
    write_process(*state, child);
    write_rollup(*state, parent, (int[]){50 << 10, 0, 0}, 0);
    write_rollup(*state, child, (int[]){50 << 10, 0, 0}, 0);
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10, .no_gpus = true});
    tick(survey);

    /* While that round is out, the parent forks again and frees everything. */
    child.pid = 12, child.anon = 101;
    parent.anon = 0, parent.high_water = 100;
    write_process(*state, child);
    write_process(*state, parent);
    for (int i = 0; i < 20; i++, usleep(2000))
        assert_int_equal(tick_afresh(survey)->host.used, 101 * FM_MIB);
    fm_survey_free(survey);
}

static void says_when_it_cannot_correct(void **state)
{
    write_process(*state, (fake_process){.pid = 10, .anon = 100, .file = 20});
    write_process(*state, (fake_process){.pid = 11, .parent = 10, .anon = 10});
    scratch_write(*state, "proc/11/smaps_rollup", "nonsense\n");
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10, .no_gpus = true});
    for (int i = 0; i < 20; i++, usleep(2000)) /* they share nothing, so none is tried */
        assert_int_equal(count_notes(tick(survey), "may be too low"), 0);

    write_process(*state, (fake_process){.pid = 11, .parent = 10, .anon = 10, .file = 20});
    const fm_survey_view *view;
    tick_until(view, survey, count_notes(view, "may be too low"));
    assert_int_equal(view->host.used, 130 * FM_MIB);
    assert_int_equal(tick(survey)->note_count, 0);
    fm_survey_free(survey);
}

/* A model of a job, in which each slot of a process holds a page of 1 MiB, by its number. */
enum {
    PROCESSES = 6,
    SLOTS = 24,
    STEPS = 150,
};

typedef struct model {
    fake_process fakes[PROCESSES];
    int pages[PROCESSES][FM_PAGE_KINDS][SLOTS];
    int next_pid, next_page;
} model;

static void change_model(model *job_model, const char *root, uint64_t *seed)
{
    size_t who = random_next(seed) % PROCESSES, other = random_next(seed) % PROCESSES;
    int kind = (int)(random_next(seed) % FM_PAGE_KINDS), action = (int)(random_next(seed) % 10);
    size_t from = random_next(seed) % SLOTS, to = from + random_next(seed) % (SLOTS - from + 1);
    fake_process *fake = &job_model->fakes[who];
    int *slots = job_model->pages[who][kind];
    if (!fake->pid) {
        if (!job_model->fakes[other].pid)
            return;
        *fake = (fake_process){.pid = job_model->next_pid++,
                               .parent = job_model->fakes[other].pid,
                               .image = job_model->fakes[other].image,
                               .faults = 100,
                               .forked = true};
        memcpy(job_model->pages[who][0], job_model->pages[other][0], sizeof(int[SLOTS]));
    } else if (action == 0 && who) {
        fake->zombie = true;
        write_process(root, *fake);
        *fake = (fake_process){0};
        memset(job_model->pages[who], 0, sizeof job_model->pages[who]);
    } else if (action == 1 && who) {
        fake->forked = false;
        fake->image = job_model->next_page++;
        fake->high_water = 0;
        memset(job_model->pages[who], 0, sizeof job_model->pages[who]);
    } else {
        /* Writing gives a fresh anonymous page; the other kinds have one page for each slot. */
        for (size_t slot = from; slot < to; slot++) {
            slots[slot] = action < 5 ? 0 : kind ? (int)slot + 1 : job_model->next_page++;
            fake->faults += action < 5 ? 1 : 256;
        }
    }
}

/* Returns the MiB that the job uses. */
static int write_model(model *job_model, const char *root)
{
    double used = 0;
    for (int who = 0; who < PROCESSES; who++) {
        int resident[FM_PAGE_KINDS] = {0}, pss[FM_PAGE_KINDS] = {0};
        for (int i = 0; i < FM_PAGE_KINDS * SLOTS; i++) {
            int kind = i / SLOTS, page = job_model->pages[who][kind][i % SLOTS], sharers = 0;
            for (int other = 0; other < PROCESSES; other++)
                sharers += job_model->pages[other][kind][i % SLOTS] == page;
            if (page && sharers) {
                resident[kind]++;
                pss[kind] += 1024 / sharers;
                used += 1.0 / sharers;
            }
        }
        fake_process *fake = &job_model->fakes[who];
        fake->anon = resident[0], fake->file = resident[1], fake->shmem = resident[2];
        fake->high_water = FM_MAX(fake->high_water, fake->anon + fake->file + fake->shmem);
        if (fake->pid) {
            write_process(root, *fake);
            write_rollup(root, *fake, pss, 0);
        }
    }
    return (int)(used + 0.001);
}

static void never_counts_a_page_twice(void **state)
{
    for (uint64_t run = 1; run <= 6; run++) {
        char root[PATH_MAX];
        assert_ok(fm_path_format(root, "%s/%d", (const char *)*state, (int)run));
        model job_model = {.fakes = {{.pid = 10, .image = 1}}, .next_pid = 11, .next_page = 100};
        uint64_t seed = run;
        int before = write_model(&job_model, root);
        fm_survey *survey = open_fixture(root, (fm_survey_options){.root_pid = 10, .no_gpus = 1});
        for (int step = 0; step < STEPS; step++) {
            change_model(&job_model, root, &seed);
            int used = write_model(&job_model, root);
            const fm_survey_view *view = tick_afresh(survey);
            assert_in_range(view->host.used, 0, used * FM_MIB);
            assert_in_range(view->host.used_high, 0, FM_MAX(used, before) * FM_MIB);
            before = used;
        }
        fm_survey_free(survey);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_forked_workers_once),
        cmocka_unit_test(finds_what_children_grew_before_they_were_seen),
        cmocka_unit_test(counts_a_borrowed_address_space_once),
        cmocka_unit_test(shows_a_spike_between_ticks_once),
        scratch_test(counts_libraries_once_and_in_full),
        scratch_test(does_not_add_spikes_or_inherited_marks),
        scratch_test(does_not_correct_on_top_of_a_newcomer),
        scratch_test(says_when_it_cannot_correct),
        scratch_test(never_counts_a_page_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
