/* The part of a ledger that most processes never use: phases, and what the agent has found.
 * Either side maps it on first use, all at once, and it never moves afterwards. */
#pragma once

#include "ledger/writer.h"

enum {
    FM_ANNEX_PHASES = 1024, /* the last stands for all that found the table full */
    FM_ANNEX_OPEN = 256,
    FM_ANNEX_CLOSED = 1024,
    FM_ANNEX_HOLDERS = 512,
    FM_ANNEX_CACHE_STATES = 64,
    FM_SHARED_PINS = 8,
    FM_PHASE_NAME_MAX = 160, /* with the NUL */
};

#define FM_OTHER_PHASE "<other>"

typedef struct fm_shared_tally {
    int64_t entries, open;
    int64_t closed_ns;    /* spent in the stays that have ended */
    uint64_t open_starts; /* the sum of the others' starts, which may wrap */
    int64_t opened_ns;    /* since when `open` has been above 0 */
} fm_shared_tally;

typedef struct fm_shared_phase {
    uint64_t sequence; /* odd during an update */
    fm_shared_tally tally;
    uint32_t parent; /* a lower index, or FM_NONE */
    char name[FM_PHASE_NAME_MAX];
    /* Up to the last entry or exit of any phase. Each space's `phase_high` covers the rest.
     * The reader resets them. */
    fm_totals high[FM_LEDGER_SPACES];
} fm_shared_phase;

typedef struct fm_shared_span {
    uint64_t serial; /* from 1; 0 while the entry is free or being written */
    int64_t thread, start_ns, end_ns;
    uint32_t phase;
    uint32_t slot; /* where it was while open, or FM_NONE */
} fm_shared_span;

enum {
    FM_SHARED_HOLDER_GRAPH = 1 << 0,
    FM_SHARED_HOLDER_CYCLE = 1 << 1,
    FM_SHARED_HOLDER_ESTIMATED = 1 << 2,
    FM_SHARED_HOLDER_FILLED = 1 << 3,
    FM_SHARED_HOLDER_VIEWS = 1 << 4,
};

typedef struct fm_shared_holder {
    uint32_t space, stack, flags;
    int64_t time_ns, bytes, items;
    char name[120], description[80];
} fm_shared_holder;

typedef struct fm_shared_pin {
    uint32_t stack;
    int64_t bytes; /* 0 if unused */
} fm_shared_pin;

typedef struct fm_shared_cache_state {
    uint32_t space;
    int64_t time_ns, allocated, reserved, stranded, largest_free, cap;
    fm_shared_pin pins[FM_SHARED_PINS];
} fm_shared_cache_state;

typedef struct fm_annex {
    uint32_t phase_count;
    uint32_t slot_count; /* the open spans from here on were never used */
    uint64_t closed_count, holder_count,
        cache_state_count; /* ever written; rings keep the latest */
    fm_shared_cache_state cache_states[FM_ANNEX_CACHE_STATES];
    fm_shared_holder holders[FM_ANNEX_HOLDERS];
    fm_shared_span open[FM_ANNEX_OPEN], closed[FM_ANNEX_CLOSED];
    fm_shared_phase phases[FM_ANNEX_PHASES];
} fm_annex;

_Static_assert(sizeof(fm_annex) <= 1 << 20, "the annex outgrew its window");

/* NULL if the ledger is too small for one, or address space has run out. */
static inline fm_annex *fm_writer_annex(fm_writer *writer)
{
    fm_window *window = &writer->parts[FM_PART_ANNEX];
    bool mapped = fm_window_reach(window, sizeof(fm_annex));
    if (!mapped)
        fm_writer_flag(writer, FM_LEDGER_NO_ANNEX);
    else if (!writer->header->has_annex)
        FM_SHARED_STORE(writer->header->has_annex, true);
    return mapped ? window->data : NULL;
}

/* For the reader, who must check whatever it copies from them. The annex is NULL until used. */
fm_shared_header *fm_ledger_header(fm_ledger *ledger);
fm_annex *fm_ledger_annex(fm_ledger *ledger);

/* Copies, and ends the copy with a NUL. */
void fm_shared_text(char *out, const char *shared, size_t size);

/* Brings a size, count or time into the model's range. */
static inline int64_t fm_shared_amount(int64_t value)
{
    return FM_MIN(FM_MAX(value, FM_UNKNOWN), FM_BYTES_MAX);
}
