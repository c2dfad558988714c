/* The recorded mappings, of which any part can be unmapped. A zeroed set is empty. */
#pragma once

#include "ledger/writer.h"

typedef struct fm_range {
    uintptr_t start, end;
    uint32_t site;
} fm_range;

typedef struct fm_ranges {
    fm_range *items; /* highest first, as the kernel hands them out, so that adding moves few */
    size_t count, capacity;
} fm_ranges;

/* These two tell the ledger. A new range replaces whatever it overlaps. */
void fm_ranges_add(fm_ranges *ranges, fm_writer *writer, fm_range range);
void fm_ranges_remove(fm_ranges *ranges, fm_writer *writer, uintptr_t start, uintptr_t end);

/* The site of the range that holds `address`, or FM_NONE. */
uint32_t fm_ranges_site(const fm_ranges *ranges, uintptr_t address);
