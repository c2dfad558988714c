/* PyTorch runs a GPU's backward pass on a thread of its own, which has no Python frames or only
 * those of hooks. What it allocates belongs to the line of the thread that is waiting for it. */
#pragma once

#include "probe/stack.h"

typedef struct fm_backward {
    /* The waiting thread's stack for the latest passes: it is read once for each. */
    struct fm_pass {
        int pass;
        uint32_t misses;
        fm_stack stack;
    } passes[8];
    fm_frames frames, again;
} fm_backward;

/* A positive number for the backward pass that the calling thread runs for another, or 0. It may
 * allocate: call it only from PyTorch's own hooks, and with the tracer's lock free. */
int fm_backward_pass(void);

/* The stack of the thread that waits in `backward`, flagged as inferred if several do so from
 * different places. `pass` is 0 if it is not known. */
fm_stack fm_backward_stack(fm_backward *backward, fm_stacks *stacks, fm_writer *writer, int pass);
