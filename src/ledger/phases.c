#include "ledger/phases.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static fm_annex *annex_of(const fm_writer *writer)
{
    return writer->parts[FM_PART_ANNEX].data;
}

static uint32_t append(fm_annex *annex, uint32_t parent, const char *name, size_t size)
{
    uint32_t index = annex->phase_count;
    fm_shared_phase *phase = &annex->phases[index];
    phase->parent = parent;
    memcpy(phase->name, name, size);
    for (int i = 0; i < FM_LEDGER_SPACES; i++)
        phase->high[i] = (fm_totals){FM_UNKNOWN, FM_UNKNOWN};
    FM_SHARED_STORE(annex->phase_count, index + 1);
    return index;
}

uint32_t fm_phase_find(fm_phase_writer *phases, fm_writer *writer, uint32_t parent,
                       const char *name, size_t size)
{
    fm_annex *annex = fm_writer_annex(writer);
    if (!annex)
        return FM_NONE;
    size = fm_text_fit(name, size, FM_PHASE_NAME_MAX - 1);
    uint64_t key = fm_table_mix(fm_table_text_key(name, size) + parent) | 1;
    uint64_t *slot = fm_table_find(&phases->by_path, key);
    if (slot)
        return (uint32_t)*slot;
    if (annex->phase_count < FM_ANNEX_PHASES - 1) {
        if (!(slot = fm_table_claim(&phases->by_path, key)))
            return FM_NONE;
        *slot = append(annex, parent, name, size);
        return (uint32_t)*slot;
    }
    if (annex->phase_count < FM_ANNEX_PHASES)
        append(annex, FM_NONE, FM_OTHER_PHASE, strlen(FM_OTHER_PHASE));
    return FM_ANNEX_PHASES - 1;
}

static void raise_totals(fm_totals *high, fm_totals value)
{
    if (value.allocated > high->allocated)
        FM_SHARED_STORE(high->allocated, value.allocated);
    if (value.reserved > high->reserved)
        FM_SHARED_STORE(high->reserved, value.reserved);
}

/* Gives the open phases each space's highest since the last entry or exit, and starts anew. So an
 * allocation raises one figure, however many phases are open. */
static void settle(const fm_phase_writer *phases, fm_writer *writer)
{
    fm_shared_header *header = writer->header;
    for (uint32_t i = 0; i < header->space_count; i++) {
        fm_shared_space *space = &header->spaces[i];
        fm_totals high = {space->phase_allocated_high, space->phase_reserved_high};
        for (uint32_t j = 0; j < phases->open_count; j++)
            raise_totals(&annex_of(writer)->phases[phases->open[j]].high[i], high);
        FM_SHARED_STORE(space->phase_allocated_high, space->allocated);
        FM_SHARED_STORE(space->phase_reserved_high, space->reserved);
        writer->spaces[i].phase_began = true;
    }
}

static void put_tally(fm_shared_phase *phase, fm_shared_tally tally)
{
    FM_SHARED_STORE(phase->sequence, phase->sequence + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    phase->tally = tally;
    FM_SHARED_STORE(phase->sequence, phase->sequence + 1);
}

static void put_span(fm_shared_span *out, fm_shared_span span)
{
    uint64_t serial = span.serial;
    span.serial = 0;
    FM_SHARED_STORE(out->serial, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *out = span;
    FM_SHARED_STORE(out->serial, serial);
}

void fm_phase_enter(fm_shared_span *stay, fm_phase_writer *phases, fm_writer *writer)
{
    fm_annex *annex = annex_of(writer);
    settle(phases, writer);
    stay->serial = ++phases->stays;
    stay->start_ns = fm_clock_steady();
    stay->end_ns = FM_UNKNOWN;

    fm_shared_tally tally = annex->phases[stay->phase].tally;
    if (!tally.open++) {
        tally.opened_ns = stay->start_ns;
        phases->open[phases->open_count++] = (uint16_t)stay->phase;
    }
    tally.entries++;
    tally.open_starts += (uint64_t)stay->start_ns;
    put_tally(&annex->phases[stay->phase], tally);

    stay->slot = phases->free_count                  ? phases->free[--phases->free_count]
                 : annex->slot_count < FM_ANNEX_OPEN ? annex->slot_count
                                                     : FM_NONE;
    if (stay->slot == FM_NONE)
        return;
    put_span(&annex->open[stay->slot], *stay);
    if (stay->slot == annex->slot_count)
        FM_SHARED_STORE(annex->slot_count, stay->slot + 1);
}

void fm_phase_leave(const fm_shared_span *stay, fm_phase_writer *phases, fm_writer *writer)
{
    fm_annex *annex = annex_of(writer);
    settle(phases, writer);
    fm_shared_span span = *stay;
    span.end_ns = fm_clock_steady();

    fm_shared_tally tally = annex->phases[span.phase].tally;
    tally.open--;
    tally.closed_ns += span.end_ns - span.start_ns;
    tally.open_starts -= (uint64_t)span.start_ns;
    put_tally(&annex->phases[span.phase], tally);
    for (uint32_t i = phases->open_count; !tally.open && i--;) {
        if (phases->open[i] == span.phase) {
            phases->open[i] = phases->open[--phases->open_count];
            break;
        }
    }

    put_span(&annex->closed[annex->closed_count % FM_ANNEX_CLOSED], span);
    FM_SHARED_STORE(annex->closed_count, annex->closed_count + 1);
    if (span.slot != FM_NONE) {
        FM_SHARED_STORE(annex->open[span.slot].serial, 0);
        phases->free[phases->free_count++] = (uint16_t)span.slot;
    }
}
