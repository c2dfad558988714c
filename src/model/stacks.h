/* Call stacks, stored as a tree in which each distinct stack is one index. */
#pragma once

#include "base/pool.h"
#include "base/units.h"

typedef enum fm_frame_kind {
    FM_FRAME_LOST,    /* its definition was in a damaged part of the file */
    FM_FRAME_USER,    /* Python outside installed packages and the standard library */
    FM_FRAME_LIBRARY, /* other Python */
    FM_FRAME_NATIVE,
} fm_frame_kind;

typedef struct fm_frame {
    fm_frame_kind kind;
    int line;             /* or FM_UNKNOWN */
    const char *file;     /* NULL only when lost */
    const char *function; /* or NULL */
    const char *source;   /* the line's text when it ran, or NULL */
} fm_frame;

typedef struct fm_stack {
    uint32_t frame;  /* its innermost frame; FM_NONE if lost */
    uint32_t caller; /* the stack without that frame: a lower index, or FM_NONE */
} fm_stack;

typedef struct fm_stacks {
    FM_VEC(fm_frame) frames;
    FM_VEC(fm_stack) nodes;
    fm_map frame_index, node_index;
} fm_stacks;

/* Whether a Python file is the user's or a library's, judged by its path. */
fm_frame_kind fm_frame_kind_of(const char *file);

/* Each finds or adds. A frame's strings are copied into `pool`; its `source` is not compared. */
int fm_stacks_frame(uint32_t *out, fm_stacks *stacks, fm_pool *pool, fm_frame frame);
int fm_stacks_push(uint32_t *out, fm_stacks *stacks, uint32_t caller, uint32_t frame);

/* The innermost user frame, else the innermost Python frame, else the innermost frame. NULL for
 * FM_NONE, and where a lost frame might be the answer. */
const fm_frame *fm_stacks_user_frame(const fm_stacks *stacks, uint32_t stack);

void fm_stacks_free(fm_stacks *stacks);

/* Whether a frame of the stack has `path` in its file's, and a function that starts with `function`
 * (NULL for any). */
bool fm_stacks_pass_through(const fm_stacks *stacks, uint32_t stack, const char *path,
                            const char *function);
