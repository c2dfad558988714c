/* A census: a tree of what the job's variables keep alive, made and dropped in one hold of the GIL.
 *
 * It is C because Python code cannot keep the GIL: the job would run on while the walk held its
 * objects, and could not free them. The walk reads objects directly and calls none of their code.
 */
#pragma once

#include "agent/agent.h"

enum {
    FM_CENSUS_SAMPLE = 1024 /* the most items looked at in one variable's container */
};

typedef enum fm_kind {
    FM_KIND_UNKNOWN,
    FM_KIND_SKIPPED, /* modules and code */
    FM_KIND_ATOM,    /* refers to nothing, and is never touched after the walk */
    FM_KIND_STR,
    FM_KIND_BYTES,
    FM_KIND_BYTEARRAY,
    FM_KIND_PACKED,      /* array.array */
    FM_KIND_TEXT_STREAM, /* io.StringIO */
    FM_KIND_NUMPY,
    FM_KIND_TENSOR,
    FM_KIND_JAX,
    FM_KIND_LIST, /* the containers */
    FM_KIND_TUPLE,
    FM_KIND_DICT,
    FM_KIND_SET,
    FM_KIND_DEQUE,
    FM_KIND_CACHE,
    FM_KIND_GARBAGE, /* stands for the unreachable objects of one type */
    FM_KIND_CLASS,   /* those with named parts */
    FM_KIND_FUNCTION,
    FM_KIND_CELL,
    FM_KIND_GENERATOR, /* or a coroutine */
    FM_KIND_STREAM,    /* io.BytesIO */
    FM_KIND_OBJECT,
} fm_kind;

typedef struct fm_node {
    fm_object *object, *type;
    fm_object *name, *module; /* of a root: each a str, or NULL */
    uint32_t parent;          /* a lower index, or FM_NONE */
    uint32_t holder;          /* the node that it is reported under */
    uint32_t stack;           /* where its block was allocated, or FM_NONE */
    uint16_t sample;          /* how many of its items to look at */
    uint8_t kind, space;
    uint8_t depth, attributes; /* how many steps below its root, and how many of them are named */
    bool key, graph, garbage;
    bool open;      /* its parts may be holders */
    bool waiting;   /* it has parameters that were left for their module */
    uint8_t held;   /* its place in the report, from 1; or 0 */
    float weight;   /* how many like it this one stands for */
    int64_t bytes;  /* its own, times its weight */
    int64_t hidden; /* of `bytes`, what no view of it shows; summed for a holder */
    int64_t items;
    int64_t crowd; /* the most items in any container below it */
    int64_t total; /* of a holder */
} fm_node;

typedef struct fm_census {
    fm_node *nodes;
    uint32_t count, walked, capacity;
    uint32_t limit; /* for the walk under way */
    int64_t deadline;
    bool modules_walked;
    fm_table seen, kinds;
    fm_table garbage; /* by object: nonzero for those that only cycles keep */
} fm_census;

static inline bool fm_kind_is_container(fm_kind kind)
{
    return kind >= FM_KIND_LIST && kind <= FM_KIND_GARBAGE;
}

/* `*base`, unless NULL, becomes the type in C that gives the kind. */
fm_kind fm_census_kind(fm_object **base, fm_census *census, fm_object *type);

/* Adds an object unless it has been seen. Returns its node, or NULL. */
fm_node *fm_census_add(fm_census *census, fm_object *object, uint32_t parent);
/* Whether `key` is new, which it no longer is afterwards. */
bool fm_census_first_sight(fm_census *census, uintptr_t key);
/* Walks from the nodes that were just added, with up to half of the room that is left. */
void fm_census_walk(fm_census *census);
/* Once every variable is walked, gives the parameters that no module has to their containers. */
void fm_census_walk_parameters(fm_census *census);
/* An instance's __dict__, if it has been made. */
fm_object *fm_census_instance_dict(fm_object *object);
/* Sets the node's stack from the probe's record of a block, and returns its size if that is exact.
 */
int64_t fm_census_find_block(fm_node *node, uintptr_t address);

/* The name of the local variable that `part` is, if its parent is a generator's frame; or NULL. */
fm_object *fm_census_local_name(const fm_census *census, const fm_node *part);

/* Adds a function's globals as variables if no module has them, and keeps the walk out of them. */
void fm_census_from_function(fm_census *census, const fm_object *function);

/* The stages, in order. Until the arrays', nothing can free an object, so none is held. */
void fm_census_from_variables(fm_census *census);
void fm_census_from_cycles(fm_census *census);
void fm_census_size_arrays(fm_census *census);
void fm_census_report(fm_census *census);

/* The steps in a tensor's autograd graph if that has gone on growing since the last census, else 0.
 * `name` tells the variable. */
int64_t fm_census_graph_growth(fm_census *census, const fm_node *tensor, const char *name);

/* "trainer.outputs", and "list of 412 tensors". */
void fm_census_name(char *out, size_t size, const fm_census *census, uint32_t node);
void fm_census_describe(char *out, size_t size, const fm_census *census, uint32_t node);
