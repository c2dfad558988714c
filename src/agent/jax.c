/* JAX arrays by line. XLA allocates on its own threads or inside its own pool, where no hook sees
 * a Python stack, but each array remembers the one that made it. */
#include "agent/agent.h"

#define CHARGE_TIME (15 * FM_MILLISECOND)
enum {
    MOST_FRAMES = 192
};

/* The devices that have pool counters. The arrays of any other are in the host's memory. */
static struct placed_device {
    fm_object *device;
    int ordinal;
} devices[FM_LEDGER_SPACES];
static size_t device_count;

fm_object *fm_jax_place(fm_object *self, fm_object *arguments)
{
    (void)self;
    struct placed_device placed;
    if (!fm_py.PyArg_ParseTuple(arguments, "Oi", &placed.device, &placed.ordinal))
        return NULL;
    size_t i = 0;
    while (i < device_count && devices[i].device != placed.device)
        i++;
    if (i == device_count && i < FM_COUNT(devices)) {
        fm_py.Py_IncRef(placed.device);
        devices[device_count++] = placed;
    }
    return fm_py.Py_BuildValue("");
}

/* `codes` and `positions` are lists, innermost first. */
static uint32_t stack_of_frames(fm_object *codes, fm_object *positions)
{
    int count = (int)FM_MIN(FM_MIN(fm_object_size(codes), fm_object_size(positions)), MOST_FRAMES);
    int lines[MOST_FRAMES];
    for (int i = 0; i < count; i++) {
        fm_object *code = fm_object_items(codes)[i];
        if ((uintptr_t)code->type != fm_python.code_type)
            return FM_NONE;
        lines[i] = fm_py.PyCode_Addr2Line(
            code, (int)fm_py.PyLong_AsLongLong(fm_object_items(positions)[i]));
    }
    return fm_agent_stack(fm_object_items(codes), lines, count);
}

static uint32_t stack_of(fm_object *traceback, fm_table *stacks)
{
    uint64_t *known =
        fm_table_claim(stacks, fm_table_mix((uint64_t)fm_py.PyObject_Hash(traceback)) | 1);
    if (known && *known)
        return (uint32_t)(*known - 1);
    fm_object *pair = fm_object_ask(traceback, traceback->type, "raw_frames");
    fm_object **lists =
        fm_object_is(pair, FM_PY_TUPLE) && fm_object_size(pair) == 2 ? fm_object_items(pair) : NULL;
    uint32_t stack =
        lists && fm_object_is(lists[0], FM_PY_LIST) && fm_object_is(lists[1], FM_PY_LIST)
            ? stack_of_frames(lists[0], lists[1])
            : FM_NONE;
    fm_py.Py_DecRef(pair);
    if (known)
        *known = (uint64_t)stack + 1;
    return stack;
}

/* The array's one device, or NULL if it has several. Only for comparing. */
static const fm_object *device_of(fm_object *array, fm_object *type)
{
    fm_object *sharding = fm_object_ask(array, type, "_sharding");
    bool single = sharding && strstr(fm_type_name(sharding->type), "SingleDeviceSharding");
    fm_object *device = single ? fm_py.PyObject_GetAttrString(sharding, "_device") : NULL;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(device);
    fm_py.Py_DecRef(sharding);
    return device;
}

static bool is_on_cpu(fm_object *array, fm_object *type)
{
    fm_object *platform = fm_object_ask(array, type, "platform");
    const char *name = fm_object_text(platform);
    bool cpu = name && strcmp(name, "cpu") == 0;
    fm_py.Py_DecRef(platform);
    return cpu;
}

static uint32_t space_of(fm_object *array, fm_object *type, const fm_object *device)
{
    for (size_t i = 0; i < device_count; i++) {
        fm_visit visit;
        if (devices[i].device != device || !fm_tracer_enter(&visit))
            continue;
        uint32_t space = fm_agent_gpu_space(visit.tracer, devices[i].ordinal, true);
        fm_tracer_leave(&visit);
        return space;
    }
    return is_on_cpu(array, type) ? FM_LEDGER_HOST : FM_NONE;
}

static size_t describe_shard(fm_jax_array *out, fm_object *shard, fm_object *type, uint32_t stack)
{
    const fm_object *device = device_of(shard, type);
    *out =
        (fm_jax_array){.stack = stack, .space = device ? space_of(shard, type, device) : FM_NONE};
    if (out->space == FM_NONE)
        return 0;
    out->bytes = fm_object_take_number(fm_object_ask(shard, type, "on_device_size_in_bytes"));
    /* Asking for the address any sooner would wait for the computation. */
    if (fm_object_take_number(fm_object_ask(shard, type, "is_ready")) > 0) {
        int64_t address =
            fm_object_take_number(fm_object_ask(shard, type, "unsafe_buffer_pointer"));
        out->address = (uintptr_t)FM_MAX(address, 0);
    }
    return out->bytes > 0;
}

size_t fm_jax_describe(fm_jax_array out[FM_JAX_SHARDS], fm_object *array, fm_object *type,
                       fm_table *stacks)
{
    if (fm_object_take_number(fm_object_ask(array, type, "is_deleted")) != 0)
        return 0;
    fm_object *traceback = fm_object_ask(array, type, "traceback");
    bool traced = traceback && strstr(fm_type_name(traceback->type), "Traceback");
    uint32_t stack = traced ? stack_of(traceback, stacks) : FM_NONE;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(traceback);
    if (device_of(array, type))
        return describe_shard(out, array, type, stack);

    fm_object *shards = fm_object_ask(array, type, "_arrays");
    size_t count = 0;
    for (int64_t i = 0; fm_object_is(shards, FM_PY_LIST) && i < fm_object_size(shards); i++)
        if (count < FM_JAX_SHARDS && fm_object_items(shards)[i]->type == type)
            count += describe_shard(&out[count], fm_object_items(shards)[i], type, stack);
    fm_py.Py_DecRef(shards);
    return count;
}

/* The block is counted already, under the library whose thread allocated it. */
static void claim_block(fm_tracer *tracer, const fm_jax_array *array)
{
    fm_writer *writer = &tracer->writer;
    uint64_t *block = array->address ? fm_table_find(&tracer->host_blocks, array->address) : NULL;
    if (!block || array->stack == FM_NONE)
        return;
    fm_shared_site old = *fm_writer_site_at(writer, fm_block_site(*block));
    const fm_shared_node *nodes = writer->parts[FM_PART_NODES].data;
    if (old.stack == FM_NONE || nodes[old.stack].function != FM_NONE)
        return;
    uint32_t site = fm_writer_site(writer, FM_LEDGER_HOST, array->stack, old.flags);
    fm_writer_shift(writer, fm_block_site(*block), -fm_block_bytes(*block));
    fm_writer_shift(writer, site, fm_block_bytes(*block));
    *block = fm_block_pack(site, fm_block_bytes(*block));
}

typedef struct tally {
    fm_table stacks, addresses;
    fm_table by_site; /* by site plus one */
} tally;

static void count_array(tally *sum, const fm_jax_array *array)
{
    uint64_t *seen =
        array->address ? fm_table_claim(&sum->addresses, array->address ^ array->space) : NULL;
    fm_visit visit;
    if ((seen && (*seen)++) || !fm_tracer_enter(&visit))
        return;
    if (array->space == FM_LEDGER_HOST) {
        claim_block(visit.tracer, array);
    } else {
        uint32_t site = fm_writer_site(&visit.tracer->writer, array->space, array->stack,
                                       FM_LEDGER_SITE_SAMPLED);
        uint64_t *bytes = fm_table_claim(&sum->by_site, (uint64_t)site + 1);
        if (bytes)
            *bytes += (uint64_t)array->bytes;
    }
    fm_tracer_leave(&visit);
}

/* Nothing else makes sites in a pool's space, so each is set to what this pass found for it. */
static void settle(const tally *sum)
{
    fm_visit visit;
    if (!device_count || !fm_tracer_enter(&visit))
        return;
    fm_writer *writer = &visit.tracer->writer;
    uint64_t spaces = 0;
    for (size_t i = 0; i < device_count; i++) {
        uint32_t space = fm_agent_gpu_space(visit.tracer, devices[i].ordinal, true);
        spaces |= space == FM_NONE ? 0 : UINT64_C(1) << space;
    }
    for (uint32_t i = 0; i < writer->header->site_count; i++) {
        const fm_shared_site *site = fm_writer_site_at(writer, i);
        if (!(spaces >> site->space & 1))
            continue;
        const uint64_t *bytes = fm_table_find(&sum->by_site, (uint64_t)i + 1);
        int64_t change = (bytes ? (int64_t)*bytes : 0) - site->live;
        if (change)
            fm_writer_shift(writer, i, change);
    }
    fm_tracer_leave(&visit);
}

/* Each list of arrays is made and dropped in here, so no thread of the job runs while it keeps one.
 * A pass that runs out of time charges only the arrays that it reached. */
fm_object *fm_jax_charge(fm_object *self, fm_object *backends)
{
    (void)self;
    int64_t deadline = fm_agent_clock() + CHARGE_TIME;
    bool collecting = fm_py.PyGC_Disable(), late = false;
    tally sum = {0};
    for (int64_t i = 0; i < fm_object_size(backends) && !late; i++) {
        fm_object *arrays =
            fm_py.PyObject_CallMethod(fm_object_items(backends)[i], "live_arrays", NULL);
        for (int64_t j = 0; fm_object_is(arrays, FM_PY_LIST) && j < fm_object_size(arrays) && !late;
             j++) {
            fm_object *array = fm_object_items(arrays)[j];
            fm_jax_array shards[FM_JAX_SHARDS];
            size_t count = fm_jax_describe(shards, array, array->type, &sum.stacks);
            for (size_t k = 0; k < count; k++)
                count_array(&sum, &shards[k]);
            late = j % 16 == 0 && fm_agent_clock() > deadline;
        }
        fm_py.PyErr_Clear();
        fm_py.Py_DecRef(arrays);
    }
    settle(&sum);
    if (collecting)
        fm_py.PyGC_Enable();
    fm_table_free(&sum.stacks);
    fm_table_free(&sum.addresses);
    fm_table_free(&sum.by_site);
    return fm_py.Py_BuildValue("");
}
