#include "support.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "base/units.h"
#include "os/bare.h"
#include "os/thread.h"

enum {
    THREADS = 4,
    ROUNDS = 5000
};

typedef struct table {
    fm_monitor monitor;
    int seats, turn;
} table;

/* Each waits for its own turn, so one lost waking stops them all. */
static void *take_turns(void *argument)
{
    table *shared = argument;
    fm_monitor_lock(&shared->monitor);
    int seat = shared->seats++;
    fm_monitor_unlock(&shared->monitor);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t deadline = fm_clock_steady() + 60 * FM_SECOND;
        fm_monitor_lock(&shared->monitor);
        bool in_time = true;
        while (in_time && shared->turn % THREADS != seat)
            in_time = fm_monitor_wait(&shared->monitor, deadline);
        shared->turn += in_time;
        fm_monitor_unlock(&shared->monitor);
        fm_monitor_wake(&shared->monitor);
        if (!in_time)
            break;
    }
    return NULL;
}

static void *count_up(void *argument)
{
    table *shared = argument;
    for (int round = 0; round < ROUNDS; round++) {
        fm_monitor_lock(&shared->monitor);
        int before = shared->turn;
        if (round % 500 == 0) /* so that the others find it held */
            nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
        shared->turn = before + 1;
        fm_monitor_unlock(&shared->monitor);
    }
    return NULL;
}

static int turns_after(void *(*run)(void *))
{
    table shared = {0};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_ok(fm_thread_start(&threads[i], "test", run, &shared));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return shared.turn;
}

static void a_lock_admits_one_thread(void **state)
{
    (void)state;
    assert_int_equal(turns_after(count_up), THREADS * ROUNDS);
}

static void no_waking_is_lost(void **state)
{
    (void)state;
    assert_int_equal(turns_after(take_turns), THREADS * ROUNDS);
}

static void a_wait_ends_at_its_deadline_locked_and_with_errno_kept(void **state)
{
    (void)state;
    const int64_t deadlines[] = {-1, 0, fm_clock_steady() + 2 * FM_MILLISECOND};
    fm_monitor monitor = {0};
    fm_monitor_lock(&monitor);
    for (size_t i = 0; i < FM_COUNT(deadlines); i++) {
        errno = ENOSPC;
        assert_false(fm_monitor_wait(&monitor, deadlines[i]));
        assert_int_equal(errno, ENOSPC);
        assert_true(fm_clock_steady() >= deadlines[i]);
        assert_false(fm_lock_try(&monitor.lock));
    }
    assert_int_equal(fm_lock_contend(&monitor.lock, &(struct timespec){.tv_nsec = 1}), ETIMEDOUT);
}

static void bare_calls_agree_with_the_library(void **state)
{
    (void)state;
    for (int prepared = 0; prepared < 2; prepared++) {
        int64_t before = fm_clock_read(CLOCK_BOOTTIME), now = fm_bare_clock(CLOCK_BOOTTIME);
        assert_in_range(now, before, fm_clock_read(CLOCK_BOOTTIME));
        assert_int_equal(fm_bare_page_size(), sysconf(_SC_PAGESIZE));
        fm_bare_prepare();
    }
#ifdef __SANITIZE_ADDRESS__ /* it replaces the library's clock */
    assert_true(fm_bare.read_clock == NULL);
#endif
    assert_int_equal(fm_bare_call(SYS_getpid, 0, 0, 0, 0), getpid());
    assert_int_equal(fm_bare_call(SYS_pread64, -1, 0, 0, 0), -1);
    assert_int_equal(errno, EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lock_admits_one_thread),
        cmocka_unit_test(no_waking_is_lost),
        cmocka_unit_test(a_wait_ends_at_its_deadline_locked_and_with_errno_kept),
        cmocka_unit_test(bare_calls_agree_with_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
