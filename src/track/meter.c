#include "track/meter.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collect/statm.h"
#include "os/bare.h"
#include "os/file.h"

/* The kernel's counters are batched for each CPU, so two of its files can differ by this much. */
#define NOISE FM_MIB
/* Nanoseconds. No page fault or unmapping of note fits in this, so boundaries that come together,
 * as one phase's exit and the next one's entry do, share a reading. */
#define INSTANT 5000

typedef struct resident {
    int statm, status;
    int64_t high_water;
    int64_t size, read_at;
    long activity[2]; /* at the last boundary, and at the last tick */
    long max_rss;     /* KiB */
    fm_buf text;
} resident;

/* The high-water mark if it has risen, else FM_UNKNOWN. Its file costs several times what statm
 * does, and it cannot rise without page faults. */
FM_HOT static int64_t risen_high(resident *meter, bool tick)
{
    struct rusage usage = {0};
    /* ru_maxrss is the same mark, unless a larger program ran here before an exec. Only then is it
     * worth summing the faults of every thread. */
    bool same =
        fm_known(meter->high_water) && llabs(meter->max_rss * FM_KIB - meter->high_water) < NOISE;
    getrusage(tick && !same ? RUSAGE_SELF : RUSAGE_THREAD, &usage);
    long activity = usage.ru_maxrss + usage.ru_minflt + usage.ru_majflt;
    if (activity == meter->activity[tick])
        return FM_UNKNOWN;
    meter->activity[tick] = activity;
    int64_t before = meter->high_water;
    bool still = usage.ru_maxrss == meter->max_rss;
    meter->max_rss = usage.ru_maxrss;
    if (still && same)
        return FM_UNKNOWN;
    if (fm_pseudo_read(&meter->text, &meter->status, "/proc/self/status") == 0)
        meter->high_water = fm_pseudo_field(&meter->text, "VmHWM");
    return fm_known(before) && meter->high_water > before ? meter->high_water : FM_UNKNOWN;
}

FM_HOT static int read_resident(fm_reading *now, fm_reading *high, void *self, bool tick)
{
    resident *meter = self;
    if (!tick && fm_bare_steady() - meter->read_at < INSTANT) {
        now->allocated = now->reserved = now->used = meter->size;
        return 0;
    }
    int64_t highest = risen_high(meter, tick);
    int64_t size = fm_statm_read(&meter->statm).resident;
    if (!fm_known(size))
        return fm_fail_errno(FM_EINPUT, "cannot read " FM_STATM);
    now->allocated = now->reserved = now->used = meter->size = size;
    meter->read_at = fm_bare_steady();
    if (highest > now->allocated + NOISE)
        high->allocated = high->reserved = highest;
    return 0;
}

FM_HOT static bool glance_at_resident(fm_reading *now, void *self)
{
    resident *meter = self;
    if (fm_statm_read(&meter->statm).resident != meter->size)
        return false;
    now->allocated = now->reserved = now->used = meter->size;
    return true;
}

static void close_resident(void *self)
{
    resident *meter = self;
    fm_file_close(&meter->statm);
    fm_file_close(&meter->status);
    fm_buf_free(&meter->text);
    free(meter);
}

int fm_meter_resident(fm_meter *out)
{
    resident *meter = malloc(sizeof *meter);
    if (!meter)
        return fm_fail_memory();
    *meter = (resident){.statm = -1, .status = -1, .high_water = FM_UNKNOWN};
    *out = (fm_meter){.read = read_resident,
                      .glance = glance_at_resident,
                      .close = close_resident,
                      .self = meter};
    return 0;
}
