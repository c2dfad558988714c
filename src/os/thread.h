/* Threads of our own, and a lock with a timed wait on the steady clock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/lock.h"

/* Starts a thread with every signal blocked, so that it never takes one meant for the program.
 * `name` shows in ps and has at most 15 bytes. Join or detach it with the pthread calls. */
int fm_thread_start(pthread_t *out, const char *name, void *(*run)(void *), void *argument);

/* Asks that this thread, which works in short bursts, run as soon as it wakes and not after a busy
 * neighbour's slice. Its share of the CPU stays the same. Linux before 6.12 ignores the request. */
void fm_thread_be_prompt(void);

/* A deadline that never comes. */
#define FM_NEVER INT64_MAX

/* A zeroed one is free, and none needs freeing. */
typedef struct fm_monitor {
    fm_lock lock;
    atomic_uint wakings, waiters;
} fm_monitor;

static inline void fm_monitor_lock(fm_monitor *monitor)
{
    fm_lock_take(&monitor->lock);
}

static inline void fm_monitor_unlock(fm_monitor *monitor)
{
    fm_lock_release(&monitor->lock);
}

/* Call it locked, in a loop: it may return early. False once fm_clock_steady() has reached
 * `deadline`. */
bool fm_monitor_wait(fm_monitor *monitor, int64_t deadline);

/* Wakes every waiter. It may be called after unlocking. */
void fm_monitor_wake(fm_monitor *monitor);

/* A flag that is raised once, for good. A zeroed one is down. */
typedef atomic_uint fm_latch;

/* True once it is raised; false once fm_clock_steady() has reached `deadline`. A wait of up to
 * 10 ms is not cut short. */
bool fm_latch_wait(fm_latch *latch, int64_t deadline);
void fm_latch_raise(fm_latch *latch);
