#include "record/naps.h"

#include "base/clock.h"
#include "base/units.h"
#include "collect/proc.h"

#define LEAST_NAP (300 * FM_MILLISECOND)
#define WATCH (4 * FM_SECOND)

void fm_naps_update(fm_naps *naps, int pid, bool allocated, int64_t now)
{
    if (allocated)
        naps->allocated = now;
    int64_t cpu = allocated || now - naps->allocated > WATCH ? FM_UNKNOWN : fm_proc_cpu_time(pid);
    if (!fm_known(cpu) || cpu != naps->cpu) {
        naps->cpu = cpu;
        naps->still = now;
    } else if (now - naps->still >= LEAST_NAP) {
        naps->from = naps->still;
        naps->to = now;
    }
}

int64_t fm_naps_last(const fm_naps *naps, int64_t now)
{
    return naps->to && now - naps->to <= LEAST_NAP ? naps->from : FM_UNKNOWN;
}
