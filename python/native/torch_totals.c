#include "torch_totals.h"

#include <pthread.h>
#include <stdlib.h>

#include "high_marks.h"
#include "torch_hook.h"

#define NO_TOTALS ((fm_totals){FM_UNKNOWN, FM_UNKNOWN})

/* A writer that loses its CPU mid-update must not hold up a reader. */
enum {
    MAX_READS = 64
};

struct fm_torch_watch {
    int device;
    fm_high_mark mark;
};

/* The allocator never takes this lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct device {
    fm_high_mark *marks;
    bool corrected;
    uint64_t mark; /* the correction stands while the gauge's sequence is this */
    fm_totals correction;
} devices[FM_GAUGES];

static void take_mutex(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void guard_forks(void)
{
    pthread_atfork(take_mutex, unlock, unlock);
}

static void lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_mutex();
}

static bool is_heard(int device)
{
    return fm_torch_access() && device >= 0 && device < FM_GAUGES;
}

static fm_c10_gauge *gauge_of(int device)
{
    return &fm_torch_access()->gauges[device];
}

static fm_totals current(int device)
{
    const fm_c10_gauge *gauge = gauge_of(device);
    uint64_t sequence = 0;
    fm_totals now = NO_TOTALS;
    for (int i = 0; i < MAX_READS; i++) {
        sequence = FM_SHARED_LOAD(gauge->sequence);
        now.allocated = FM_SHARED_LOAD(gauge->now.allocated);
        now.reserved = FM_SHARED_LOAD(gauge->now.reserved);
        if (sequence % 2 == 0 && sequence == FM_SHARED_LOAD(gauge->sequence))
            break;
    }
    now.reserved = FM_MAX(now.reserved, now.allocated);
    if (devices[device].corrected && devices[device].mark + 1 >= sequence)
        return devices[device].correction;
    return sequence > 1 ? now : NO_TOTALS;
}

/* Hands the gauge's highest totals to every open watch, and returns the current ones. */
static fm_totals settle(int device)
{
    fm_c10_gauge *gauge = gauge_of(device);
    fm_totals high = {FM_SHARED_SWAP(gauge->high.allocated, FM_UNKNOWN),
                      FM_SHARED_SWAP(gauge->high.reserved, FM_UNKNOWN)};
    fm_totals now = current(device);
    fm_high_marks_raise(devices[device].marks, high);
    fm_high_marks_raise(devices[device].marks, now);
    return now;
}

fm_totals fm_torch_totals(int device)
{
    if (!is_heard(device))
        return NO_TOTALS;
    lock();
    fm_totals now = current(device);
    unlock();
    return now;
}

uint64_t fm_torch_mark(int device)
{
    return is_heard(device) ? FM_SHARED_LOAD(gauge_of(device)->sequence) & ~UINT64_C(1) : 0;
}

void fm_torch_correct(int device, uint64_t mark, fm_totals totals)
{
    if (!is_heard(device))
        return;
    lock();
    if (mark == fm_torch_mark(device)) {
        devices[device].corrected = true;
        devices[device].mark = mark;
        devices[device].correction = totals;
        settle(device);
    }
    unlock();
}

int fm_torch_watch_open(fm_torch_watch **out, int device)
{
    if (!is_heard(device))
        return fm_fail(FM_EABSENT, "PyTorch's reports for device %d are not being heard", device);
    fm_torch_watch *watch = *out = malloc(sizeof *watch);
    if (!watch)
        return fm_fail_memory();
    lock();
    watch->device = device;
    fm_high_marks_add(&devices[device].marks, &watch->mark, settle(device));
    unlock();
    return 0;
}

fm_totals fm_torch_watch_high(fm_torch_watch *watch, bool restart)
{
    lock();
    fm_totals now = settle(watch->device), high = watch->mark.high;
    if (restart)
        watch->mark.high = now;
    unlock();
    return high;
}

void fm_torch_watch_free(fm_torch_watch *watch)
{
    if (!watch)
        return;
    lock();
    fm_high_marks_remove(&watch->mark);
    unlock();
    free(watch);
}
