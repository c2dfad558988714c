/* One ledger, and what its indices mean in the session. */
#pragma once

#include "ledger/desk.h"
#include "ledger/reader.h"
#include "record/naps.h"
#include "record/recording.h"

/* How a space's floor, less what imports hold, has been rising. */
typedef struct fm_rise {
    int64_t imported;
    bool has_floor;
    int64_t floor, window_start;  /* the lowest in this window */
    int64_t recent, recent_start; /* the highest floor of late */
    int64_t record, mark;         /* the highest floor, now and at the last census */
    int64_t count, last;          /* records since that census, and when the last was set */
    uint32_t refusals, warnings;  /* that have had their census */
} fm_rise;

/* The recorder's dealings with one agent. */
typedef struct fm_errands {
    int censuses, refusal_censuses;
    int64_t gap, next_census, next_pools;
    int64_t heard_until; /* since then it may have pools that no hook hears */
    bool growing, has_framework;
    fm_rise unseen; /* memory that no hook sees; its `mark` is where it began to rise */
    int unseen_censuses;
    int64_t next_unseen; /* the growth that earns the next of them */
    uint32_t names_read, settings_sequence, settings_set;
    uint64_t holders_seen, holders_read, states_read;
    FM_VEC(uint32_t) cell_frames; /* the session's frames whose text is yet to be asked for */
    uint32_t queried[FM_QUERIES], queries_out; /* each query's frame, and a bit for each in use */
} fm_errands;

/* A ledger's space. */
typedef struct fm_slot {
    uint32_t space;   /* in the session; FM_NONE until it is active or has refused a request */
    uint32_t account; /* FM_NONE until the space is active */
    int64_t allocated, reserved; /* at the previous tick */
    int64_t held, least; /* what it counts for in the job's sum: at this tick, and all through it */
    int64_t steady;      /* `least` by its own ledger alone, kept for the next tick */
    int gpu;             /* in the survey, or -1 */
    uint32_t refusals;
    int64_t since_refusal; /* allocated after the last, as of the previous tick */
    bool measured;         /* the last refusal's event has the space's levels */
    uint32_t event;        /* of the last refusal, or FM_NONE */
    fm_ledger_event crest; /* the block of the latest peak, until it is freed */
    fm_rise rise;
} fm_slot;

/* A ledger's site. */
typedef struct fm_tenant_site {
    uint32_t site; /* in the session, plus one; 0 until it is needed */
    int64_t live;  /* as counted in the job's totals */
} fm_tenant_site;

/* A ledger's phase, as counted in the session. */
typedef struct fm_tenant_phase {
    uint32_t phase, slots;
    uint64_t sequence;
    int64_t entries, time, open;
    FM_VEC(int64_t) high; /* allocated and reserved for each slot as last read, plus one */
} fm_tenant_phase;

/* An open stay that has a span in the session. */
typedef struct fm_tenant_stay {
    uint64_t serial; /* or 0 */
    uint32_t span;
} fm_tenant_stay;

typedef struct fm_tenant {
    fm_ledger *ledger;
    const fm_ledger_view *view;
    int pid;
    uint32_t flags;   /* of its process, so far explained */
    int killed_child; /* the latest that it has reported */
    bool successor;   /* it follows another by exec */
    uint64_t serial;  /* its process in the survey, or 0 if that never saw it */
    uint32_t process; /* in the session, or FM_NONE */
    bool fresh;       /* it arrived since the previous tick */
    bool gone;        /* this tick is its last */
    bool vanished;    /* since the survey, so the next tick is its last */
    bool replaced;    /* it has gone by exec */
    bool ending;      /* it ended, or vanished, on this tick */
    bool ended;       /* on this tick or before */
    fm_slot slots[FM_LEDGER_SPACES];
    uint32_t slot_count; /* those from here on have no account */
    FM_VEC(fm_tenant_site) sites;
    FM_VEC(uint32_t) stacks; /* by ledger node: the session's stack plus one, or 0 */
    FM_VEC(fm_tenant_phase) phases;
    FM_VEC(fm_tenant_stay) stays;
    uint64_t closed_stays;
    fm_errands errands;
    fm_naps naps;
} fm_tenant;

/* Takes the ledger, and frees it on failure. */
int fm_tenant_create(fm_tenant **out, fm_ledger *ledger);
void fm_tenant_free(fm_tenant *tenant);

int fm_tenant_poll(fm_tenant *tenant);

/* Gives its process an entry in the session, if the survey never saw it. */
int fm_tenant_enter_process(fm_tenant *tenant, fm_recording *recording);

/* The session's stack for a ledger's node, or FM_NONE. */
int fm_tenant_stack(uint32_t *out, fm_tenant *tenant, fm_recording *recording, uint32_t node);

/* The session's site, in `space`, for a ledger's site. */
int fm_tenant_site_of(uint32_t *out, fm_tenant *tenant, fm_recording *recording, uint32_t index,
                      uint32_t space);
