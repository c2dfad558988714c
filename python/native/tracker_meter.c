#include "tracker.h"

#include "torch_totals.h"

typedef struct torch_meter {
    int device;
    fm_torch_watch *watch;
} torch_meter;

static void peek(fm_reading *now, void *self)
{
    fm_totals totals = fm_torch_totals(((torch_meter *)self)->device);
    now->allocated = totals.allocated;
    now->reserved = totals.reserved;
}

static int read_totals(fm_reading *now, fm_reading *high, void *self, bool tick)
{
    (void)tick;
    fm_totals highest = fm_torch_watch_high(((torch_meter *)self)->watch, true);
    high->allocated = highest.allocated;
    high->reserved = highest.reserved;
    peek(now, self);
    return fm_known(now->allocated) ? 0 : fm_fail(FM_EABSENT, "PyTorch has reported no totals");
}

static void close_meter(void *self)
{
    fm_torch_watch_free(((torch_meter *)self)->watch);
    free(self);
}

int fm_meter_torch(fm_meter *out, int device)
{
    torch_meter *meter = calloc(1, sizeof *meter);
    int rc = meter ? fm_torch_watch_open(&meter->watch, device) : fm_fail_memory();
    if (rc < 0) {
        free(meter);
        return rc;
    }
    meter->device = device;
    *out = (fm_meter){.read = read_totals, .peek = peek, .close = close_meter, .self = meter};
    return 0;
}
