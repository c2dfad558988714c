#include "probe/access.h"

#include <string.h>
#include <unistd.h>

#include "probe/tracer.h"

static fm_c10_gauge gauges[FM_GAUGES];

void fm_access_note(fm_c10_device device, fm_totals totals)
{
    fm_c10_gauge *gauge = &gauges[device.index];
    uint64_t sequence = gauge->sequence | 1;
    FM_SHARED_STORE(gauge->sequence, sequence);
    FM_SHARED_STORE(gauge->now.allocated, totals.allocated);
    FM_SHARED_STORE(gauge->now.reserved, totals.reserved);
    FM_SHARED_STORE(gauge->sequence, sequence + 1);
    if (totals.allocated > FM_SHARED_LOAD(gauge->high.allocated))
        FM_SHARED_STORE(gauge->high.allocated, totals.allocated);
    if (totals.reserved > FM_SHARED_LOAD(gauge->high.reserved))
        FM_SHARED_STORE(gauge->high.reserved, totals.reserved);
}

static bool copy_parts(fm_writer *to, const fm_writer *from)
{
    const fm_shared_header *header = from->header;
    const size_t sizes[FM_PARTS] = {sizeof *header, header->site_count * sizeof(fm_shared_site),
                                    header->node_count * sizeof(fm_shared_node),
                                    header->name_bytes};
    for (int i = 0; i < FM_PARTS; i++) {
        if (!fm_window_reach(&to->parts[i], sizes[i]))
            return false;
        memcpy(to->parts[i].data, from->parts[i].data, sizes[i]);
    }
    return true;
}

static int copy_ledger(void)
{
    fm_writer copy;
    int fd = fm_writer_open(&copy, &(fm_shared_process){0}, SIZE_MAX);
    if (fd < 0)
        return -1;
    fm_visit visit;
    bool copied = fm_tracer_enter(&visit);
    if (copied) {
        copied = copy_parts(&copy, &visit.tracer->writer);
        fm_tracer_leave(&visit);
    }
    fm_writer_close(&copy);
    if (copied)
        return fd;
    close(fd);
    return -1;
}

const fm_access fm_own_access = {FM_LEDGER_MAGIC, gauges, fm_tracer_is_ours, copy_ledger};
