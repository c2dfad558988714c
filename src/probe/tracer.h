/* The process's ledger, the lock around it, and the choice of an allocation's site. */
#pragma once

#include <errno.h>

#include "base/lock.h"
#include "ledger/phases.h"
#include "probe/backward.h"
#include "probe/ranges.h"
#include "probe/thread.h"

/* The kernel zeroes it in any child that does not share our memory, however that was made. Such a
 * child finds the lock free and the tracer closed. */
typedef struct fm_tracer {
    fm_lock lock;
    bool open;
    int pid;
    fm_writer writer;
    fm_table host_blocks, gpu_blocks;
    fm_ranges ranges;
    fm_phase_writer phases;
    uint16_t devices[FM_LEDGER_SPACES]; /* the c10::Device of each GPU's space */
    int64_t waste_asked;                /* of a pool, when the agent was last asked about one */
    struct fm_native_caller {
        uintptr_t page;
        uint32_t node;
    } callers[256];
    fm_frames frames;
    fm_backward backward;
    fm_stacks stacks;
} fm_tracer;

/* Starts an empty ledger, forgetting any that a parent had, and passes it to `deliver`, which does
 * not keep the descriptor. No other thread may be inside the tracer. */
bool fm_tracer_start(const fm_shared_process *process, bool (*deliver)(int fd));

/* Ends the stack walks, waiting for one under way, and freezes `at_end`. */
void fm_tracer_end(void);

/* Whether this very process has a ledger, as the child of a vfork does not. */
bool fm_tracer_is_ours(void);

typedef struct fm_visit {
    fm_tracer *tracer;
    int saved_errno;
    bool saw_frames;
    uintptr_t waker;         /* the allocation's caller, if an errand waits */
    const char *python_path; /* a libpython that was loaded after us */
} fm_visit;

/* Takes the lock. False, with nothing to undo, if there is no ledger or the thread is already
 * inside. Until fm_tracer_leave(), which restores errno, nothing may allocate or wait. */
bool fm_tracer_enter(fm_visit *out);
void fm_tracer_leave(fm_visit *visit);

typedef struct fm_origin {
    uint32_t space, flags;
    uintptr_t caller; /* names the site if there are no Python frames */
    int pass;         /* from fm_backward_pass(), or 0 */
} fm_origin;

/* The site of what the calling thread is allocating. Never call it for a free: a greenlet frees
 * memory while its thread's frames are invalid. */
uint32_t fm_tracer_site(fm_visit *visit, fm_origin origin);

/* Two devices may use one address. The low bits of a block's address are always zero. */
static inline uint64_t fm_gpu_block_key(uintptr_t address, uint32_t space)
{
    return address ^ space;
}

/* A recorded block as the tables hold it, in one word. */
#define FM_BLOCK_BYTES_MAX (INT64_MAX >> FM_LEDGER_SITE_BITS)

static inline uint64_t fm_block_pack(uint32_t site, int64_t bytes)
{
    return (uint64_t)bytes << FM_LEDGER_SITE_BITS | site;
}

static inline uint32_t fm_block_site(uint64_t block)
{
    return block & ((1U << FM_LEDGER_SITE_BITS) - 1);
}

static inline int64_t fm_block_bytes(uint64_t block)
{
    return (int64_t)(block >> FM_LEDGER_SITE_BITS);
}

/* The stack that allocated it, or FM_NONE where that is only inferred or found no room. */
static inline uint32_t fm_block_stack(const fm_tracer *tracer, uint64_t block)
{
    const fm_shared_site *site = fm_writer_site_at(&tracer->writer, fm_block_site(block));
    return site->flags & FM_LEDGER_SITE_INFERRED ? FM_NONE : site->stack;
}
