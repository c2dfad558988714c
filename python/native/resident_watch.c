#include "resident_watch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "os/thread.h"
#include "releases.h"
#include "track/meter.h"

/* Starting a thread costs more than the rest of a block, so it stays a little for the next. */
enum {
    LINGERING_TICKS = 10
};

static fm_monitor monitor; /* guards the rest */
static fm_high_mark *marks;
static fm_meter meter; /* zeroed while nothing needs it */
static pthread_t thread;
static bool looking, joinable;
static int ticks_left;

/* Hands the highest reading since the last call to every open mark. */
static void settle(void)
{
    fm_reading now = FM_NO_READING, high = FM_NO_READING;
    if (meter.read || fm_meter_resident(&meter) == 0)
        meter.read(&now, &high, meter.self, true);
    int64_t released = fm_releases_take_high(), sampled = FM_MAX(now.allocated, high.allocated);
    fm_high_marks_raise(marks, (fm_totals){FM_MAX(released, sampled), FM_UNKNOWN});
}

static void close_meter(void)
{
    if (meter.close)
        meter.close(meter.self);
    meter = (fm_meter){0};
}

static void *look_out(void *unused)
{
    fm_thread_be_prompt();
    fm_monitor_lock(&monitor);
    while (marks || ticks_left-- > 0) {
        if (marks)
            settle();
        fm_monitor_wait(&monitor, fm_clock_steady() + FM_MILLISECOND);
    }
    close_meter();
    looking = false;
    fm_monitor_wake(&monitor);
    fm_monitor_unlock(&monitor);
    return unused;
}

static void join_if_ended(void)
{
    if (joinable && !looking) {
        pthread_join(thread, NULL);
        joinable = false;
    }
}

/* Python warns a job that forks with more than one thread. */
static void before_fork(void)
{
    fm_monitor_lock(&monitor);
    while (looking && !marks) {
        ticks_left = 0;
        fm_monitor_wake(&monitor);
        fm_monitor_wait(&monitor, fm_clock_steady() + FM_MILLISECOND);
    }
    join_if_ended();
}

static void in_parent(void)
{
    fm_monitor_unlock(&monitor);
}

/* The meter reads the parent. A worker that was forked inside a block may never leave it, and
 * should not pay for it. */
static void in_child(void)
{
    monitor = (fm_monitor){0};
    looking = joinable = false;
    fm_releases_listen(false);
    close_meter();
    for (; marks; marks = marks->next)
        marks->link = NULL;
}

static void prepare(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

int fm_resident_watch_open(fm_high_mark **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    fm_releases_attach();
    if (!(*out = malloc(sizeof **out)))
        return fm_fail_memory();
    fm_monitor_lock(&monitor);
    settle(); /* what came before is not this mark's */
    fm_high_marks_add(&marks, *out, (fm_totals){FM_UNKNOWN, FM_UNKNOWN});
    fm_releases_listen(true);
    join_if_ended();
    /* A process that is out of threads still has the other two sources. */
    if (!looking)
        looking = joinable = fm_thread_start(&thread, "fm-lookout", look_out, NULL) == 0;
    fm_monitor_unlock(&monitor);
    return 0;
}

fm_totals fm_resident_watch_high(fm_high_mark *watch)
{
    fm_monitor_lock(&monitor);
    if (watch->link)
        settle();
    fm_totals high = watch->high;
    fm_monitor_unlock(&monitor);
    return high;
}

void fm_resident_watch_free(fm_high_mark *watch)
{
    fm_monitor_lock(&monitor);
    if (watch->link)
        fm_high_marks_remove(watch);
    fm_releases_listen(marks);
    ticks_left = LINGERING_TICKS;
    if (!marks && !looking)
        close_meter();
    fm_monitor_unlock(&monitor);
    free(watch);
}
