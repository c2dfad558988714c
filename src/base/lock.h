/* A lock of one word. A zeroed one is free. Header-only, so that the probe can use it, and so that
 * a thread which has just woken touches no page of the C library to take it. */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef atomic_int fm_lock;

enum {
    FM_LOCK_FREE,
    FM_LOCK_HELD,
    FM_LOCK_CONTENDED
};

static inline bool fm_lock_try(fm_lock *lock)
{
    int expected = FM_LOCK_FREE;
    return atomic_compare_exchange_strong(lock, &expected, FM_LOCK_HELD);
}

/* Takes the lock and returns 0, or sleeps once and says why that ended: ETIMEDOUT after `timeout`,
 * which may be NULL; EAGAIN if the lock changed hands; or EINTR. Leaves errno as it was. */
static inline int fm_lock_contend(fm_lock *lock, const struct timespec *timeout)
{
    if (atomic_exchange(lock, FM_LOCK_CONTENDED) == FM_LOCK_FREE)
        return 0;
    int saved = errno;
    bool woken = syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, FM_LOCK_CONTENDED, timeout) == 0;
    int cause = woken ? EAGAIN : errno;
    errno = saved;
    return cause;
}

static inline void fm_lock_take(fm_lock *lock)
{
    if (!fm_lock_try(lock))
        while (fm_lock_contend(lock, NULL)) {
        }
}

static inline void fm_lock_release(fm_lock *lock)
{
    if (atomic_exchange(lock, FM_LOCK_FREE) == FM_LOCK_CONTENDED)
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}
