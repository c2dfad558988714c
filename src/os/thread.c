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

void fm_monitor_init(fm_monitor *monitor)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&monitor->mutex, NULL);
}

FM_HOT void fm_monitor_lock(fm_monitor *monitor)
{
    pthread_mutex_lock(&monitor->mutex);
}

FM_HOT void fm_monitor_unlock(fm_monitor *monitor)
{
    pthread_mutex_unlock(&monitor->mutex);
}

bool fm_monitor_wait(fm_monitor *monitor, int64_t deadline)
{
    if (deadline == FM_NEVER)
        return pthread_cond_wait(&monitor->changed, &monitor->mutex) == 0;
    struct timespec until = fm_clock_timespec(deadline);
    return pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &until) == 0;
}

void fm_monitor_wake(fm_monitor *monitor)
{
    pthread_cond_broadcast(&monitor->changed);
}

void fm_monitor_free(fm_monitor *monitor)
{
    pthread_cond_destroy(&monitor->changed);
    pthread_mutex_destroy(&monitor->mutex);
}

FM_HOT bool fm_latch_wait(fm_latch *latch, int64_t deadline)
{
    struct timespec until = fm_clock_timespec(deadline);
    while (!*latch) {
        if (deadline - fm_clock_steady() <= NAP)
            syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        else
            syscall(SYS_futex, latch, FUTEX_WAIT_BITSET_PRIVATE, 0, &until, NULL,
                    FUTEX_BITSET_MATCH_ANY);
        if (fm_clock_steady() >= deadline)
            break;
    }
    return *latch;
}

void fm_latch_raise(fm_latch *latch)
{
    *latch = 1;
    syscall(SYS_futex, latch, FUTEX_WAKE_PRIVATE, INT_MAX);
}
