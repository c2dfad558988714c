/* Python stacks: reading a thread's frames, and turning them into the ledger's nodes. */
#pragma once

#include "probe/code.h"

/* A deeper stack keeps its innermost frames, then the innermost of each other file, and its
 * outermost: so the user's line and importlib survive any recursion up to FM_STACK_WALKED. */
enum {
    FM_STACK_INNERMOST = 192,
    FM_STACK_KEPT = 320,
    FM_STACK_WALKED = 65536
};

typedef struct fm_frame {
    uintptr_t code, position;
} fm_frame;

/* Innermost first. */
typedef struct fm_frames {
    size_t count;
    fm_frame items[FM_STACK_KEPT];
} fm_frames;

typedef struct fm_stack {
    uint32_t node;  /* FM_NONE if it is empty */
    uint32_t flags; /* for its site */
} fm_stack;

#define FM_NO_STACK ((fm_stack){FM_NONE, 0})

/* Caches are valid when zeroed, and only until the next death of a known code object. */
typedef struct fm_stacks {
    fm_codes codes;
    uint8_t thread_count;
    /* A thread's previous stack, outermost first. Most of the next one is the same. */
    struct fm_previous_stack {
        uint32_t deaths, count;
        fm_stack base;
        struct {
            fm_frame frame;
            fm_stack stack;
        } items[FM_STACK_KEPT];
    } previous[8];
    /* What a frame adds to a caller's node, which saves decoding its line. */
    struct fm_call {
        fm_frame frame;
        uint32_t caller, deaths;
        fm_stack stack;
    } calls[8192];
} fm_stacks;

/* The innermost frame of a thread, given its PyThreadState. False if it has none. */
bool fm_stack_peek_top(fm_frame *out, uintptr_t thread);

/* `foreign` marks any thread but the caller. Its frames may be torn: read twice and compare. */
void fm_stack_read(fm_frames *out, fm_stacks *stacks, fm_writer *writer, uintptr_t thread,
                   bool foreign);

/* Whether any of the calling thread's frames is importlib's. Makes no nodes. */
bool fm_stack_imports(fm_stacks *stacks, fm_writer *writer, const fm_frames *frames);

/* `base`, continued by `frames`. */
fm_stack fm_stack_resolve(fm_stacks *stacks, fm_writer *writer, fm_stack base,
                          const fm_frames *frames, bool foreign);
