/* Phases in a ledger: sums for each path, the stays that are open, and the latest that closed. */
#pragma once

#include "ledger/annex.h"

/* The writer's own account. A zeroed one is empty. */
typedef struct fm_phase_writer {
    fm_table by_path;
    uint64_t stays;
    uint32_t open_count, free_count;
    uint16_t open[FM_ANNEX_PHASES]; /* the phases that somebody is in */
    uint16_t free[FM_ANNEX_OPEN];   /* slots that were used and are free again */
} fm_phase_writer;

/* Finds or adds. FM_NONE if there is no annex. */
uint32_t fm_phase_find(fm_phase_writer *phases, fm_writer *writer, uint32_t parent,
                       const char *name, size_t size);

/* Fills in `stay`, whose phase and thread are set, for the caller to keep until it leaves. */
void fm_phase_enter(fm_shared_span *stay, fm_phase_writer *phases, fm_writer *writer);
void fm_phase_leave(const fm_shared_span *stay, fm_phase_writer *phases, fm_writer *writer);
