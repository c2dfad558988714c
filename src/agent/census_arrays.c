/* The memory behind NumPy's, PyTorch's and JAX's objects, asked of their own C types only. */
#include "agent/census.h"

enum {
    MOST_STEPS = 16384, /* of one autograd graph */
    REMEMBERED_GRAPHS = 32,
    HELD_ONCE = 2,            /* references: a view's, and the census's own */
    LEAST_VIEWED = 64 * 1024, /* a smaller block's excess may be the allocator's rounding */
};

static int64_t ask_number(const fm_node *node, fm_object *base, const char *name)
{
    return fm_object_take_number(fm_object_ask(node->object, base, name));
}

static int64_t ask_size(const fm_node *node, fm_object *base, const char *name)
{
    int64_t size = ask_number(node, base, name);
    return FM_MAX(size, 0);
}

static int64_t scaled(const fm_node *node, int64_t bytes)
{
    return (int64_t)FM_MIN((double)bytes * node->weight, (double)FM_GIB * FM_MIB);
}

/* Objects are at even addresses, so a block's key is never an object's. */
static bool is_new_block(fm_census *census, const fm_node *node, uintptr_t address)
{
    return fm_census_first_sight(census, (address ^ (uintptr_t)node->space << 56) << 1 | 1);
}

static void size_numpy(fm_census *census, fm_node *node, fm_object *base)
{
    /* From a view, the walk went on to its owner. */
    uintptr_t data = fm_word_at(node->object, FM_NUMPY_DATA);
    bool view = fm_object_at(node->object, FM_NUMPY_BASE);
    if (!view && !is_new_block(census, node, data))
        return;
    int64_t bytes = scaled(node, ask_size(node, base, "nbytes"));
    if (view) {
        node->hidden = -bytes;
        return;
    }
    fm_census_find_block(node, data);
    node->bytes += bytes;
    /* Unless every item has a view of its own, those that were not sampled may show the rest. */
    bool viewed = node->parent != FM_NONE && census->nodes[node->parent].kind == FM_KIND_NUMPY;
    node->hidden = viewed && node->object->references <= HELD_ONCE ? bytes : 0;
}

static bool find_tensor_space(fm_node *node, fm_object *base)
{
    if (ask_number(node, base, "is_cpu") > 0)
        return true;
    int64_t ordinal = ask_number(node, base, "get_device");
    fm_visit visit;
    if (ordinal < 0 || !fm_tracer_enter(&visit))
        return false;
    uint32_t space = fm_agent_gpu_space(visit.tracer, (int)ordinal, false);
    fm_tracer_leave(&visit);
    if (space == FM_NONE)
        return false;
    node->space = (uint8_t)space;
    node->bytes = 0;
    return true;
}

/* The size of the tensor that a view is of, or 0. */
static int64_t size_of_base(const fm_node *node, fm_object *type)
{
    fm_object *viewed = fm_object_ask(node->object, type, "_base");
    bool plain = viewed && viewed->type == node->object->type;
    int64_t size = plain ? fm_object_take_number(fm_object_ask(viewed, type, "nbytes")) : 0;
    fm_py.Py_DecRef(viewed);
    return FM_MAX(size, 0);
}

static void size_tensor(fm_census *census, fm_node *node, fm_object *base)
{
    /* Even the getters of one with __torch_dispatch__ may call it. */
    if (ask_number(node, base, "_python_dispatch") != 0 || !find_tensor_space(node, base))
        return;
    node->graph = ask_number(node, base, "is_leaf") == 0;
    int64_t address = ask_number(node, base, "data_ptr");
    if (address <= 0)
        return;
    int64_t offset = ask_number(node, base, "storage_offset");
    if (offset > 0)
        address -= offset * ask_size(node, base, "element_size");
    int64_t own = ask_size(node, base, "nbytes");
    node->hidden = -scaled(node, own);
    if (!is_new_block(census, node, (uintptr_t)address))
        return;
    int64_t block = fm_census_find_block(node, (uintptr_t)address);
    if (!block) /* no hook saw it made, as with a worker's batch */
        block = size_of_base(node, base);
    /* A view keeps its whole block, which the items that were not sampled may well share. */
    node->bytes += FM_MAX(block, scaled(node, block ? FM_MIN(block, own) : own));
    node->hidden += block >= LEAST_VIEWED ? FM_MAX(block, -node->hidden) : -node->hidden;
}

/* A sharded array counts with its first shard, in that one's space. */
static void size_jax(fm_census *census, fm_node *node, fm_object *base, fm_table *stacks)
{
    fm_jax_array shards[FM_JAX_SHARDS];
    size_t count = fm_jax_describe(shards, node->object, base, stacks);
    if (!count)
        return;
    node->space = (uint8_t)shards->space;
    node->stack = shards->stack;
    node->bytes = 0;
    for (const fm_jax_array *shard = shards; shard < shards + count; shard++)
        if (shard->space == node->space &&
            (!shard->address || is_new_block(census, node, shard->address)))
            node->bytes += scaled(node, shard->bytes);
}

/* Keeps __torch_function__, of subclasses and of modes, from seeing the getters. NULL if PyTorch is
 * not there, or cannot. */
static fm_object *enter_torch_guard(void)
{
    fm_object *torch = fm_module_globals("torch._C");
    fm_object *type = torch ? fm_py.PyDict_GetItemString(torch, "DisableTorchFunction") : NULL;
    fm_object *guard = type ? fm_py.PyObject_CallNoArgs(type) : NULL;
    fm_object *result = guard ? fm_py.PyObject_CallMethod(guard, "__enter__", NULL) : NULL;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(result ? result : guard);
    return result ? guard : NULL;
}

static void leave_torch_guard(fm_object *guard)
{
    if (guard)
        fm_py.Py_DecRef(fm_py.PyObject_CallMethod(guard, "__exit__", "sss", NULL, NULL, NULL));
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(guard);
}

void fm_census_size_arrays(fm_census *census)
{
    fm_object *guard = enter_torch_guard();
    fm_table stacks = {0};
    for (uint32_t i = 0, sized = 0; i < census->count; i++) {
        fm_node *node = &census->nodes[i];
        if (node->kind < FM_KIND_NUMPY || node->kind > FM_KIND_JAX)
            continue;
        if (++sized % 8 == 0 && fm_agent_clock() > census->deadline)
            break;
        fm_object *base;
        fm_census_kind(&base, census, node->type);
        if (node->kind == FM_KIND_NUMPY)
            size_numpy(census, node, base);
        else if (node->kind == FM_KIND_JAX)
            size_jax(census, node, base, &stacks);
        else if (guard)
            size_tensor(census, node, base);
    }
    fm_table_free(&stacks);
    leave_torch_guard(guard);
}

typedef struct graph {
    uint64_t name;
    int64_t census; /* its deadline, which tells it from the others */
    int64_t steps;
    int64_t newest, oldest; /* sequence numbers, which rise with each operation of a thread */
} graph;

static int64_t sequence_of(fm_object *step)
{
    return fm_object_take_number(fm_py.PyObject_CallMethod(step, "_sequence_nr", NULL));
}

/* `steps` is a list that starts with the root. Holding each step keeps its address its own. */
static graph follow(fm_census *census, fm_object *steps)
{
    graph found = {.newest = sequence_of(fm_object_items(steps)[0]), .oldest = INT64_MAX};
    fm_object *name = fm_py.Py_BuildValue("s", "next_functions");
    fm_table seen = {0};
    for (int64_t i = 0; name && i < FM_MIN(fm_object_size(steps), MOST_STEPS); i++) {
        if (i % 32 == 31 && fm_agent_clock() > census->deadline)
            break;
        fm_object *step = fm_object_items(steps)[i], *edges = fm_py.PyObject_GetAttr(step, name);
        fm_py.PyErr_Clear();
        int64_t sequence = sequence_of(step);
        found.oldest = sequence < 0 ? found.oldest : FM_MIN(found.oldest, sequence);
        found.steps++;
        for (int64_t j = 0; fm_object_is(edges, FM_PY_TUPLE) && j < fm_object_size(edges); j++) {
            fm_object *edge = fm_object_items(edges)[j];
            fm_object *next = fm_object_is(edge, FM_PY_TUPLE) && fm_object_size(edge)
                                  ? fm_object_items(edge)[0]
                                  : NULL;
            uint64_t *known = next ? fm_table_claim(&seen, (uintptr_t)next) : NULL;
            if (known && !(*known)++ && strcmp(fm_type_name(next->type), "NoneType") != 0)
                fm_py.PyList_Append(steps, next);
        }
        fm_py.Py_DecRef(edges);
    }
    /* Too large to reach its start, which no single step's graph is. */
    if (found.steps < fm_object_size(steps) && found.steps >= MOST_STEPS / 8)
        found.oldest = 0;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(name);
    fm_table_free(&seen);
    return found;
}

/* Every loss has a graph. What leaks is one that still contains its graph of an earlier census.
 * Within one census, nested calls of forward() each have an `x`, and the inner contains the outer.
 */
int64_t fm_census_graph_growth(fm_census *census, const fm_node *tensor, const char *name)
{
    static graph earlier[REMEMBERED_GRAPHS];
    static size_t remembered;
    fm_object *base, *guard = enter_torch_guard();
    fm_census_kind(&base, census, tensor->type);
    fm_object *root = guard ? fm_object_ask(tensor->object, base, "grad_fn") : NULL;
    fm_object *steps = root ? fm_py.Py_BuildValue("[N]", root) : NULL;
    graph now = steps ? follow(census, steps) : (graph){0};
    fm_py.Py_DecRef(steps);
    leave_torch_guard(guard);

    now.name = fm_table_text_key(name, strlen(name));
    now.census = census->deadline;
    int64_t newest = INT64_MIN; /* of that name, in earlier censuses */
    for (const graph *before = earlier; before < earlier + REMEMBERED_GRAPHS; before++)
        if (before->name == now.name && before->census != now.census)
            newest = FM_MAX(newest, before->newest);
    bool grew = now.newest > newest && now.oldest <= newest && newest > INT64_MIN;
    earlier[remembered++ % REMEMBERED_GRAPHS] = now;
    return grew ? now.steps : 0;
}
