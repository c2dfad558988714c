/* Breadth first, so that each object gets its shortest name. A large container is sampled. */
#include "agent/census.h"

enum {
    LEAST_SAMPLE = 8,
    MOST_PARTS = 2048,      /* of one object that is no container */
    LEAST_MALLOC = 512 + 1, /* smaller objects live in CPython's arenas */
    LOOSELY_SHARED = 3,     /* references that one item may have without standing for fewer */
    ACCUMULATING = 2,       /* a state of io.StringIO */
    DICT_ENTRY = 40,
    SET_ENTRY = 32,
    SMALL_OBJECT = 32
};

static const struct {
    const char *name;
    fm_kind kind;
} named_kinds[] = {
    {"module", FM_KIND_SKIPPED},
    {"code", FM_KIND_SKIPPED},
    {"builtin_function_or_method", FM_KIND_SKIPPED},
    {"bytearray", FM_KIND_BYTEARRAY},
    {"array.array", FM_KIND_PACKED},
    {"numpy.ndarray", FM_KIND_NUMPY},
    {"torch._C.TensorBase", FM_KIND_TENSOR},
    {"torch._C._TensorBase", FM_KIND_TENSOR},
    {"jaxlib._jax.ArrayImpl", FM_KIND_JAX},
    {"jaxlib.xla_extension.ArrayImpl", FM_KIND_JAX},
    {"set", FM_KIND_SET},
    {"frozenset", FM_KIND_SET},
    {"collections.deque", FM_KIND_DEQUE},
    {"functools._lru_cache_wrapper", FM_KIND_CACHE},
    {"function", FM_KIND_FUNCTION},
    {"cell", FM_KIND_CELL},
    {"generator", FM_KIND_GENERATOR},
    {"coroutine", FM_KIND_GENERATOR},
    {"async_generator", FM_KIND_GENERATOR},
    {"_io.BytesIO", FM_KIND_STREAM},
    {"_io.StringIO", FM_KIND_TEXT_STREAM},
};

/* A class can take any name, so a type whose fields are read must be one that only C can make. */
static fm_kind kind_by_name(const fm_object *type)
{
    for (size_t i = 0; i < FM_COUNT(named_kinds); i++) {
        fm_kind kind = named_kinds[i].kind;
        if (strcmp(fm_type_name(type), named_kinds[i].name) == 0 &&
            (kind == FM_KIND_TENSOR || kind == FM_KIND_JAX ||
             fm_type_has(type, FM_PY_IMMUTABLE_TYPE)))
            return kind;
    }
    return FM_KIND_UNKNOWN;
}

static fm_kind classify(fm_object **base, fm_object *type)
{
    static const struct {
        uintptr_t flag;
        fm_kind kind;
    } flagged[] = {{FM_PY_LIST, FM_KIND_LIST},   {FM_PY_TUPLE, FM_KIND_TUPLE},
                   {FM_PY_DICT, FM_KIND_DICT},   {FM_PY_STR, FM_KIND_STR},
                   {FM_PY_BYTES, FM_KIND_BYTES}, {FM_PY_TYPE, FM_KIND_CLASS}};
    *base = type;
    for (size_t i = 0; i < FM_COUNT(flagged); i++)
        if (fm_type_has(type, flagged[i].flag))
            return flagged[i].kind;
    for (; *base; *base = fm_object_at(*base, FM_PY_TYPE_BASE))
        if (kind_by_name(*base))
            return kind_by_name(*base);
    return fm_type_has(type, FM_PY_HAS_GC) ? FM_KIND_OBJECT : FM_KIND_ATOM;
}

fm_kind fm_census_kind(fm_object **base, fm_census *census, fm_object *type)
{
    uint64_t *known = fm_table_claim(&census->kinds, (uintptr_t)type), spare = 0;
    known = known ? known : &spare;
    if (!*known) {
        fm_object *found;
        fm_kind kind = classify(&found, type);
        *known = (uint64_t)(uintptr_t)found << 8 | kind;
    }
    if (base)
        *base = (fm_object *)(uintptr_t)(*known >> 8);
    return *known & 0xff;
}

bool fm_census_first_sight(fm_census *census, uintptr_t key)
{
    uint64_t *seen = fm_table_claim(&census->seen, key);
    return seen && !(*seen)++;
}

int64_t fm_census_find_block(fm_node *node, uintptr_t address)
{
    fm_visit visit;
    if (!address || !fm_tracer_enter(&visit))
        return 0;
    fm_tracer *tracer = visit.tracer;
    const uint64_t *block =
        node->space == FM_LEDGER_HOST
            ? fm_table_find(&tracer->host_blocks, address)
            : fm_table_find(&tracer->gpu_blocks, fm_gpu_block_key(address, node->space));
    int64_t bytes = 0;
    if (block) {
        const fm_shared_site *site = fm_writer_site_at(&tracer->writer, fm_block_site(*block));
        node->stack = fm_block_stack(tracer, *block);
        bytes = site->flags & FM_LEDGER_SITE_SAMPLED ? 0 : fm_block_bytes(*block);
    }
    fm_tracer_leave(&visit);
    return bytes;
}

/* Sets its items, and returns its own size, of which a block at `*address` is the most. */
static int64_t measure(uintptr_t *address, fm_node *node)
{
    const fm_object *object = node->object;
    int64_t fixed = (int64_t)fm_word_at(object->type, FM_PY_TYPE_BASICSIZE);
    int64_t size = fixed > FM_PY_OBJECT_SIZE ? fm_object_size(object) : 0;
    switch (node->kind) {
    case FM_KIND_ATOM:
        return FM_MAX(fixed, SMALL_OBJECT);
    case FM_KIND_STR:
        *address = (uintptr_t)object;
        return fm_python.layout.ascii_data +
               size * (fm_int_at(object, FM_PY_STRING_STATE) >> FM_PY_STRING_WIDTH_SHIFT & 7);
    case FM_KIND_BYTES:
        *address = (uintptr_t)object;
        return fixed + size;
    case FM_KIND_BYTEARRAY:
        *address = fm_word_at(object, FM_PY_BYTEARRAY_DATA);
        return fixed + size;
    case FM_KIND_PACKED:
        *address = fm_word_at(object, FM_PY_ITEMS);
        return fixed + size * fm_int_at(fm_object_at(object, FM_PY_ARRAY_FORMAT), sizeof(int));
    case FM_KIND_TEXT_STREAM: {
        /* While it is only written to, its text lies elsewhere, at a byte a character or more. */
        int64_t buffer = 4 * (int64_t)fm_word_at(object, FM_PY_TEXT_STREAM_CAPACITY);
        bool elsewhere = fm_int_at(object, FM_PY_TEXT_STREAM_STATE) == ACCUMULATING;
        *address = fm_word_at(object, FM_PY_STREAM_BUFFER);
        return fixed + buffer +
               (elsewhere ? (int64_t)fm_word_at(object, FM_PY_TEXT_STREAM_LENGTH) : 0);
    }
    case FM_KIND_LIST:
        *address = fm_word_at(object, FM_PY_ITEMS);
        /* fall through */
    case FM_KIND_TUPLE:
    case FM_KIND_DEQUE:
        node->items = size;
        return fixed + size * (int64_t)sizeof(void *);
    case FM_KIND_DICT:
        *address = fm_word_at(object, FM_PY_DICT_KEYS);
        node->items = size;
        return 2 * fixed + size * DICT_ENTRY;
    case FM_KIND_SET:
        node->items = (int64_t)fm_word_at(object, FM_PY_SET_USED);
        return fixed + node->items * SET_ENTRY;
    default:
        return fixed + SMALL_OBJECT;
    }
}

static bool is_garbage(const fm_census *census, const fm_object *object)
{
    const uint64_t *verdict = fm_table_find(&census->garbage, (uintptr_t)object);
    return verdict && *verdict;
}

static fm_node *add(fm_census *census, fm_object *object, uint32_t parent, float weight)
{
    if (!object || census->count >= census->limit)
        return NULL;
    const fm_node *above = parent == FM_NONE ? NULL : &census->nodes[parent];
    fm_kind kind = fm_census_kind(NULL, census, object->type);
    /* Every instance refers to its class, and garbage may refer to what lives on elsewhere. */
    if (kind == FM_KIND_SKIPPED ||
        (kind == FM_KIND_CLASS && (above || !fm_type_has(object, FM_PY_HEAP_TYPE))) ||
        (above && above->garbage && object->references > 1 && !is_garbage(census, object)) ||
        !fm_census_first_sight(census, (uintptr_t)object))
        return NULL;
    if (object->references > LOOSELY_SHARED)
        weight = FM_MAX(weight / (float)object->references, 1);
    fm_node *node = &census->nodes[census->count++];
    *node = (fm_node){.object = object,
                      .type = object->type,
                      .parent = parent,
                      .stack = FM_NONE,
                      .sample = above ? above->sample : FM_CENSUS_SAMPLE,
                      .kind = (uint8_t)kind,
                      .depth = above ? (uint8_t)FM_MIN(above->depth + 1, UINT8_MAX) : 0,
                      .garbage = above && above->garbage,
                      .weight = weight};
    if (above && fm_kind_is_container(above->kind))
        node->sample = (uint16_t)FM_MAX(above->sample / FM_MAX(above->items, 1), LEAST_SAMPLE);
    uintptr_t address = 0;
    int64_t bytes = measure(&address, node);
    if (bytes >= LEAST_MALLOC)
        fm_census_find_block(node, address);
    node->bytes = (int64_t)FM_MIN((double)bytes * weight, (double)FM_GIB * FM_MIB);
    return node;
}

fm_node *fm_census_add(fm_census *census, fm_object *object, uint32_t parent)
{
    return add(census, object, parent, 1);
}

static int64_t sample_of(const fm_node *node, int64_t items)
{
    return FM_MAX(FM_MIN(items, node->sample), 1);
}

static float weight_below(const fm_node *node, int64_t items)
{
    return node->weight * (float)FM_MAX(items, 1) / (float)sample_of(node, items);
}

static bool is_parameter(fm_census *census, const fm_object *object)
{
    if (fm_census_kind(NULL, census, object->type) != FM_KIND_TENSOR)
        return false;
    const fm_object *type = object->type;
    while (type && strcmp(fm_type_name(type), "Parameter") != 0)
        type = fm_object_at(type, FM_PY_TYPE_BASE);
    return type != NULL;
}

/* An item or a key. An optimizer has the weights as both, by a shorter path than their model's. */
static fm_node *add_member(fm_census *census, fm_object *object, uint32_t container)
{
    fm_node *node = &census->nodes[container];
    if (object && !census->modules_walked && object->references > 1 &&
        is_parameter(census, object)) {
        node->waiting = true;
        return NULL;
    }
    return add(census, object, container, weight_below(node, node->items));
}

static void add_items(fm_census *census, uint32_t index)
{
    const fm_node *node = &census->nodes[index];
    int64_t count = FM_MIN(node->items, node->sample);
    /* The jitter keeps a list that repeats a pattern from showing only one part of it. */
    for (int64_t i = 0; i < count; i++) {
        int64_t first = i * node->items / count, next = (i + 1) * node->items / count;
        int64_t chosen = first + (int64_t)(fm_table_mix((uint64_t)i) % (uint64_t)(next - first));
        add_member(census, fm_object_items(node->object)[chosen], index);
    }
}

static void add_entries(fm_census *census, uint32_t index)
{
    const fm_node *node = &census->nodes[index];
    int64_t count = FM_MIN(node->items, node->sample);
    fm_object *key, *value;
    long position = 0;
    for (int64_t i = 0; i < count; i++) {
        position = FM_MAX(position, i * node->items / count);
        if (!fm_py.PyDict_Next(node->object, &position, &key, &value))
            break;
        add(census, value, index, weight_below(node, node->items));
        fm_node *added = add_member(census, key, index);
        if (added)
            added->key = true;
    }
}

static void add_attributes(fm_census *census, uint32_t index, fm_object *dict)
{
    fm_object *key, *value;
    long position = 0;
    if (!fm_object_is(dict, FM_PY_DICT) || !fm_census_first_sight(census, (uintptr_t)dict))
        return;
    for (int i = 0; i < MOST_PARTS && fm_py.PyDict_Next(dict, &position, &key, &value); i++)
        add(census, value, index, census->nodes[index].weight);
}

fm_object *fm_census_instance_dict(fm_object *object)
{
    ptrdiff_t offset = (ptrdiff_t)fm_word_at(object->type, FM_PY_TYPE_DICT_OFFSET);
    if (fm_python.layout.minor > 10 && fm_type_has(object->type, FM_PY_MANAGED_DICT))
        offset = FM_PY_MANAGED_DICT_OFFSET;
    else if (offset <= 0)
        return NULL;
    fm_object *dict = fm_object_at(object, offset);
    return (uintptr_t)dict & 1 ? NULL : dict; /* 3.12 marks values that have no dict yet */
}

typedef struct parts {
    fm_census *census;
    uint32_t index;
    float weight;
    int64_t left;
} parts;

static int add_part(fm_object *object, void *context)
{
    parts *to = context;
    add(to->census, object, to->index, to->weight);
    return --to->left <= 0;
}

/* An unbounded cache is one dict. A bounded one visits each key and result first. */
static int find_cache(fm_object *object, void *context)
{
    parts *to = context;
    fm_node *node = &to->census->nodes[to->index];
    bool dict = fm_object_is(object, FM_PY_DICT) && object != fm_census_instance_dict(node->object);
    if (dict && object->references == 1)
        node->items = fm_object_size(object);
    return --to->left <= 0;
}

static void expand(fm_census *census, uint32_t index)
{
    fm_node *node = &census->nodes[index];
    fm_object *object = node->object;
    parts to = {census, index, node->weight, MOST_PARTS};
    switch (node->kind) {
    case FM_KIND_LIST:
    case FM_KIND_TUPLE:
        add_items(census, index);
        break;
    case FM_KIND_DICT:
        add_entries(census, index);
        break;
    case FM_KIND_SET:
    case FM_KIND_DEQUE:
        to = (parts){census, index, weight_below(node, node->items),
                     sample_of(node, node->items) + 1};
        fm_object_traverse(object, add_part, &to);
        break;
    case FM_KIND_CACHE:
        fm_object_traverse(object, find_cache, &(parts){census, index, 0, 3 * MOST_PARTS});
        fm_object_traverse(object, add_part, &to);
        break;
    case FM_KIND_NUMPY:
        add(census, fm_object_at(object, FM_NUMPY_BASE), index, node->weight);
        break;
    case FM_KIND_STREAM:
        add(census, fm_object_at(object, FM_PY_STREAM_BUFFER), index, node->weight);
        break;
    case FM_KIND_CLASS:
        add_attributes(census, index, fm_object_at(object, FM_PY_TYPE_DICT));
        break;
    case FM_KIND_TENSOR:
        add_attributes(census, index, fm_census_instance_dict(object));
        break;
    case FM_KIND_FUNCTION:
        fm_census_from_function(census, object);
        /* fall through */
    case FM_KIND_CELL:
    case FM_KIND_GENERATOR:
    case FM_KIND_OBJECT:
        add_attributes(census, index, fm_census_instance_dict(object));
        fm_object_traverse(object, add_part, &to);
        break;
    default:
        break;
    }
}

void fm_census_walk(fm_census *census)
{
    census->limit = census->count + (census->capacity - census->count) / 2;
    int64_t now = fm_agent_clock(), deadline = now + (census->deadline - now) / 2;
    for (uint32_t checked = census->count; census->walked < census->count; census->walked++) {
        expand(census, census->walked);
        if (census->walked % 64 && census->count - checked < 256)
            continue;
        checked = census->count;
        if (census->count == census->limit || fm_agent_clock() > deadline)
            break;
    }
    census->walked = census->count;
    census->limit = census->capacity;
}

void fm_census_walk_parameters(fm_census *census)
{
    census->modules_walked = true;
    for (uint32_t i = 0; i < census->walked; i++)
        if (census->nodes[i].waiting && fm_agent_clock() <= census->deadline)
            expand(census, i);
    fm_census_walk(census);
}
