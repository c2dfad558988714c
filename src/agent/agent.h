/* The agent: the errands that need the GIL, run for the recorder on a thread inside the job. */
#pragma once

#include "agent/python.h"
#include "base/clock.h"
#include "probe/agent_entry.h"
#include "probe/tracer.h"

/* These need the GIL, and leave no exception set. */

/* Names what keeps memory alive, in the ledger. */
void fm_census_take(void);

/* Answers the recorder's queries about notebook cells. */
void fm_cells_answer(fm_shared_desk *desk);

/* Says what kind of error ended the program. If it is a refusal that no hook heard, records that
 * too and returns true. */
bool fm_fatal_record(fm_shared_desk *desk);

/* A worker's traceback, if that is what the exception carries: from the first frame of the
 * earliest cause of its error. Else NULL. It lasts as long as the exception does. */
const char *fm_relayed_text(fm_object *error);
/* What follows the frames of such a text: the error's type and message. */
void fm_relayed_error(char *out, size_t size, const char *text);
/* The same text from the error that was raised from its first, or NULL. */
const char *fm_relayed_effect(const char *text);
/* The ledger's node for its frames, or FM_NONE. */
uint32_t fm_relayed_stack(const char *text);

/* The ledger's node for code objects and their lines, innermost first; or FM_NONE. */
uint32_t fm_agent_stack(fm_object *const *codes, const int *lines, int count);

/* Calls a function of agent.py, and returns whether its result is true. */
bool fm_script_call(const char *function);

/* The ledger's space for a device number: the one that PyTorch's hook feeds unless `pooled`, or
 * else the one that pool counters do. FM_NONE if there is neither. Inside the tracer. */
uint32_t fm_agent_gpu_space(const fm_tracer *tracer, int ordinal, bool pooled);

/* Fills in a state's pins from a list of segments, each a tuple of its free bytes and then an
 * (address, size) for each live block. All are plain ints. Inside the tracer. */
void fm_pins_find(fm_shared_cache_state *state, fm_tracer *tracer, fm_object *segments);

/* A JAX array's part on one device. */
typedef struct fm_jax_array {
    int64_t bytes;
    uintptr_t address; /* 0 while it is being computed */
    uint32_t space;
    uint32_t stack; /* the ledger's node, or FM_NONE */
} fm_jax_array;

#define FM_JAX_SHARDS 32

/* Returns how many parts it has in known spaces. `type` is ArrayImpl; `stacks` remembers
 * tracebacks. */
size_t fm_jax_describe(fm_jax_array out[FM_JAX_SHARDS], fm_object *array, fm_object *type,
                       fm_table *stacks);
/* charge_arrays and place_device, for agent.py. */
fm_object *fm_jax_charge(fm_object *self, fm_object *backends);
fm_object *fm_jax_place(fm_object *self, fm_object *arguments);

/* The calling thread's CPU time. A pause is bounded by it: when the machine is too busy to run the
 * agent, it would not have run the job either. */
static inline int64_t fm_agent_clock(void)
{
    return fm_clock_read(CLOCK_THREAD_CPUTIME_ID);
}
