#include "probe/c10.h"

#include "probe/access.h"
#include "probe/device.h"
#include "probe/tracer.h"

#define LEAST_WASTE (64 * FM_MIB)

/* From c10::DeviceType. */
enum {
    CUDA = 1,
    HIP = 6,
    XPU = 12
};

static bool is_gpu(fm_c10_device device)
{
    return (device.type == CUDA || device.type == HIP || device.type == XPU) && device.index >= 0;
}

static uint16_t key_of(fm_c10_device device)
{
    return (uint16_t)(device.type << 8 | device.index);
}

static uint32_t find_space(const fm_tracer *tracer, fm_c10_device device)
{
    for (uint32_t i = FM_LEDGER_FIRST_GPU; i < FM_LEDGER_SPACES && tracer->devices[i]; i++)
        if (tracer->devices[i] == key_of(device))
            return i;
    return FM_NONE;
}

/* Steps outside the tracer to ask the driver. Ends inside it only if it returns a space. */
static FM_OUTLINE uint32_t add_space(fm_visit *visit, fm_c10_device device)
{
    bool full = visit->tracer->devices[FM_LEDGER_SPACES - 1] != 0;
    if (full)
        fm_writer_flag(&visit->tracer->writer, FM_LEDGER_BLOCKS_FULL);
    fm_tracer_leave(visit);
    if (full)
        return FM_NONE;
    fm_device_identity identity = {0};
    if (device.type != XPU)
        fm_device_identify(&identity, device.index);
    errno = visit->saved_errno;
    if (!fm_tracer_enter(visit))
        return FM_NONE;

    uint32_t space = find_space(visit->tracer, device);
    if (space == FM_NONE)
        space = fm_writer_gpu(&visit->tracer->writer, device.index, identity.uuid, identity.pci);
    if (space == FM_NONE)
        fm_tracer_leave(visit);
    else
        visit->tracer->devices[space] = key_of(device);
    return space;
}

/* The device's space, or FM_NONE without having entered. */
static uint32_t enter_space(fm_visit *visit, fm_c10_device device)
{
    if (!fm_tracer_enter(visit))
        return FM_NONE;
    uint32_t space = find_space(visit->tracer, device);
    return space != FM_NONE ? space : add_space(visit, device);
}

/* A pool that grows far beyond all that was ever in use may have stranded blocks. The recorder
 * would ask too late for a job that allocates nothing more. */
static void ask_about_waste(fm_tracer *tracer, uint32_t space, fm_totals totals)
{
    fm_shared_header *header = tracer->writer.header;
    if (totals.reserved <= header->spaces[space].reserved || !FM_SHARED_LOAD(header->desk.allowed))
        return;
    int64_t waste = totals.reserved - FM_MAX(header->spaces[space].peak, totals.allocated);
    if (waste < FM_MAX(LEAST_WASTE, totals.reserved / 6) || waste / 5 * 4 < tracer->waste_asked)
        return;
    tracer->waste_asked = waste;
    __atomic_fetch_or(&header->desk.errands, FM_ERRAND_CACHE_STATE, __ATOMIC_RELEASE);
}

static void record_allocation(void *block, int64_t bytes, fm_totals totals, fm_c10_device device,
                              uintptr_t caller)
{
    fm_visit visit;
    fm_origin origin = {.caller = caller, .pass = fm_backward_pass()};
    if ((origin.space = enter_space(&visit, device)) == FM_NONE)
        return;
    fm_writer *writer = &visit.tracer->writer;
    ask_about_waste(visit.tracer, origin.space, totals);
    uint32_t site = fm_tracer_site(&visit, origin);
    uint64_t *slot = bytes <= FM_BLOCK_BYTES_MAX
                         ? fm_table_claim(&visit.tracer->gpu_blocks,
                                          fm_gpu_block_key((uintptr_t)block, origin.space))
                         : NULL;
    if (!slot) {
        fm_writer_flag(writer, FM_LEDGER_BLOCKS_FULL);
        site = FM_NONE;
    } else {
        if (*slot) /* its free went unreported */
            fm_writer_report(writer, origin.space, fm_block_site(*slot), -fm_block_bytes(*slot),
                             (uintptr_t)block,
                             (fm_totals){totals.allocated - bytes, totals.reserved});
        *slot = fm_block_pack(site, bytes);
    }
    fm_writer_report(writer, origin.space, site, bytes, (uintptr_t)block, totals);
    fm_tracer_leave(&visit);
}

static void record_free(void *block, fm_totals totals, fm_c10_device device)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return;
    /* A forked child that frees its parent's tensor has no space, and must not call the driver. */
    uint32_t space = find_space(visit.tracer, device);
    if (space != FM_NONE) {
        uint64_t held = 0;
        bool known = fm_table_take(&held, &visit.tracer->gpu_blocks,
                                   fm_gpu_block_key((uintptr_t)block, space));
        fm_writer_report(&visit.tracer->writer, space, known ? fm_block_site(held) : FM_NONE,
                         -fm_block_bytes(held), (uintptr_t)block, totals);
    }
    fm_tracer_leave(&visit);
}

void fm_c10_change(void *block, int64_t bytes, fm_totals totals, fm_c10_device device,
                   uintptr_t caller)
{
    if (!is_gpu(device))
        return;
    if (device.type != XPU)
        fm_access_note(device, totals);
    if (bytes > 0)
        record_allocation(block, bytes, totals, device, caller);
    else
        record_free(block, totals, device);
}

void fm_c10_refuse(int64_t bytes, fm_totals totals, fm_c10_device device, uintptr_t caller)
{
    if (!is_gpu(device))
        return;
    if (device.type != XPU)
        fm_access_note(device, totals);
    fm_visit visit;
    fm_origin origin = {.caller = caller, .pass = fm_backward_pass()};
    if ((origin.space = enter_space(&visit, device)) == FM_NONE)
        return;
    fm_writer *writer = &visit.tracer->writer;
    /* The allocator has just emptied its cache, and reports that only here. */
    fm_writer_report(writer, origin.space, FM_NONE, 0, 0, totals);
    fm_writer_refuse(writer, fm_tracer_site(&visit, origin), (uint64_t)bytes);
    fm_tracer_leave(&visit);
}
