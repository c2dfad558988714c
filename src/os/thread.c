#include "os/thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "os/bare.h"

/* A plain sleep costs a tenth less than a futex, which counts when wakings are this frequent. */
#define NAP (10 * FM_MILLISECOND)

int fm_thread_start(pthread_t *out, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(out, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) {
        errno = cause;
        return fm_fail_errno(FM_ENOMEM, "cannot start the thread %s", name);
    }
    pthread_setname_np(*out, name);
    return 0;
}

void fm_thread_be_prompt(void)
{
    /* struct sched_attr, which only recent C libraries declare. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } now = {0};
    if (syscall(SYS_sched_getattr, 0, &now, sizeof now, 0) < 0 || now.policy != SCHED_OTHER)
        return;
    now.runtime = FM_MILLISECOND / 10; /* the shortest slice that the kernel gives */
    syscall(SYS_sched_setattr, 0, &now, 0);
}

/* Sleeps while `word` has `value`. False once the deadline has come. */
static bool await_change(atomic_uint *word, unsigned value, int64_t deadline)
{
    struct timespec until = fm_clock_timespec(FM_MAX(deadline, 0));
    int saved = errno;
    bool in_time =
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
                deadline == FM_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) == 0 ||
        errno != ETIMEDOUT;
    errno = saved;
    return in_time;
}

static void wake_all(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool fm_monitor_wait(fm_monitor *monitor, int64_t deadline)
{
    monitor->waiters++;
    unsigned seen = monitor->wakings;
    fm_monitor_unlock(monitor);
    bool in_time = await_change(&monitor->wakings, seen, deadline);
    monitor->waiters--;
    fm_monitor_lock(monitor);
    return in_time;
}

void fm_monitor_wake(fm_monitor *monitor)
{
    monitor->wakings++;
    if (monitor->waiters)
        wake_all(&monitor->wakings);
}

FM_HOT bool fm_latch_wait(fm_latch *latch, int64_t deadline)
{
    struct timespec until = fm_clock_timespec(deadline);
    while (!*latch) {
        if (deadline - fm_bare_steady() <= NAP)
            fm_bare_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, (long)&until, 0);
        else
            await_change(latch, 0, deadline);
        if (fm_bare_steady() >= deadline)
            break;
    }
    return *latch;
}

void fm_latch_raise(fm_latch *latch)
{
    *latch = 1;
    wake_all(latch);
}
