/* The bytes of a ledger: a header, three append-only parts and an annex, in one sparse memory file.
 *
 * One thread at a time writes it, and one reader in another process copies from it without a lock.
 * The reader writes only the fields that say so. Both come from one build: this is no file format.
 */
#pragma once

#include "base/map.h"
#include "base/units.h"
#include "ledger/desk.h"
#include "ledger/reader.h"

/* Change it with the layout. */
#define FM_LEDGER_MAGIC UINT64_C(0x38524744454c4d46)

enum {
    FM_LEDGER_PAGE = 64 * 1024, /* the largest page size in use; every part is a multiple */
    FM_LEDGER_SITE_BITS = 18,
    FM_LEDGER_NAME_MAX = 4096, /* with the NUL */
    FM_LEDGER_LOG = 8192,
    FM_LEDGER_EVENTS = 256,
    FM_LEDGER_EVENT_BYTES = 1 << 20, /* the least that makes an event */
    FM_LEDGER_MAX_HALVINGS = 7,
};

/* Freezing every site's value takes one step: it advances the ledger's `epoch`. A site whose own
 * epoch is older than the freeze has not changed since, so `live` is its frozen value. Before it
 * changes, it saves that value. */
typedef struct fm_shared_site {
    uint32_t space, stack, flags, unused;
    uint64_t epoch;
    int64_t live;
    int64_t high; /* the reader resets it */
    int64_t at_peak, at_refusal, at_end;
} fm_shared_site;

typedef struct fm_shared_node {
    uint32_t caller;
    uint32_t file, function; /* offsets among the names; `function` is FM_NONE if native */
    int32_t line;
} fm_shared_node;

typedef struct fm_shared_space {
    int64_t allocated, reserved;
    int64_t allocated_high, reserved_high; /* the reader resets them */
    int64_t allocated_low;                 /* and this, to FM_BYTES_MAX */
    int64_t watch;                         /* the reader's request plus one; the writer resets it */
    uint64_t watch_epoch;                  /* the reader's: the `peak_epoch` it had seen by then */
    int64_t phase_allocated_high, phase_reserved_high; /* since a phase was last entered or left */
    int64_t peak, peak_ns, at_end;
    uint64_t peak_epoch, refusal_epoch;
    int64_t allocated_since_refusal;
    int64_t refused_bytes, refused_allocated, refused_reserved, refused_ns;
    uint32_t refusals, refused_site, refused_unsure;
    uint32_t active;
    int32_t ordinal;
    char uuid[64], pci[16];
} fm_shared_space;

typedef struct fm_shared_process {
    int32_t pid, parent; /* in the writer's namespace */
    int32_t rank;
    uint32_t forked, python_version, flags;
    int64_t created_ns, loaded_wall_ns, exit_rss_high;
    char command[256], directory[1024];
} fm_shared_process;

typedef struct fm_shared_header {
    uint64_t magic;
    uint64_t sequence; /* odd during an update */
    uint64_t epoch, end_epoch;
    uint64_t log_count, event_count; /* ever written; the rings keep the latest */
    uint32_t space_count, site_count, node_count, name_bytes;
    uint32_t has_annex;
    fm_shared_process process;
    fm_shared_space spaces[FM_LEDGER_SPACES];
    fm_ledger_event events[FM_LEDGER_EVENTS];
    uint32_t log[FM_LEDGER_LOG]; /* each site that changed; a reader it laps rereads them all */
    fm_shared_desk desk;
} fm_shared_header;

_Static_assert(sizeof(fm_shared_header) <= FM_LEDGER_PAGE, "the header outgrew its part");

enum {
    FM_PART_HEADER,
    FM_PART_SITES,
    FM_PART_NODES,
    FM_PART_NAMES,
    FM_PART_ANNEX,
    FM_PARTS
};

/* A ledger is halved until it fits the writer's RLIMIT_FSIZE. */
static inline size_t fm_part_size(int part, unsigned halvings)
{
    static const size_t full[FM_PARTS] = {0, sizeof(fm_shared_site) << FM_LEDGER_SITE_BITS,
                                          sizeof(fm_shared_node) << 20, 8 << 20, 8 << 20};
    return part == FM_PART_HEADER ? FM_LEDGER_PAGE : full[part] >> halvings;
}

/* The offset of FM_PARTS is the size of the file. */
static inline size_t fm_part_offset(int part, unsigned halvings)
{
    size_t offset = 0;
    for (int i = 0; i < part; i++)
        offset += fm_part_size(i, halvings);
    return offset;
}

/* For fields that the other side may use at the same moment. */
#define FM_SHARED_LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define FM_SHARED_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)
#define FM_SHARED_SWAP(field, value) __atomic_exchange_n(&(field), (value), __ATOMIC_ACQ_REL)
/* For those that a sequence number orders: this only keeps the value in one piece. */
#define FM_SHARED_SET(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)
