/* Which stacks' blocks keep the free parts of PyTorch's segments from being released. */
#include "agent/agent.h"

/* The stack that allocated a live block, or FM_NONE. The job runs on beside the agent, so another
 * block may have the address by now: the size must agree too. */
static uint32_t stack_of(fm_tracer *tracer, uint32_t space, fm_object *pair)
{
    if (!fm_object_is(pair, FM_PY_TUPLE) || fm_object_size(pair) != 2)
        return FM_NONE;
    int64_t address = fm_py.PyLong_AsLongLong(fm_object_items(pair)[0]);
    int64_t bytes = fm_py.PyLong_AsLongLong(fm_object_items(pair)[1]);
    const uint64_t *block =
        fm_table_find(&tracer->gpu_blocks, fm_gpu_block_key((uintptr_t)address, space));
    return block && fm_block_bytes(*block) == bytes ? fm_block_stack(tracer, *block) : FM_NONE;
}

/* As in a snapshot, a segment's blocks share the blame evenly. */
static void blame(fm_table *by_stack, fm_tracer *tracer, uint32_t space, fm_object *segment)
{
    int64_t count = fm_object_is(segment, FM_PY_TUPLE) ? fm_object_size(segment) : 0;
    if (count < 2)
        return;
    fm_object **items = fm_object_items(segment);
    int64_t stranded = fm_py.PyLong_AsLongLong(items[0]);
    for (int64_t i = 1; i < count && stranded > 0; i++) {
        int64_t part = stranded / (count - i);
        uint32_t stack = stack_of(tracer, space, items[i]);
        uint64_t *sum = stack == FM_NONE ? NULL : fm_table_claim(by_stack, (uint64_t)stack + 1);
        if (sum)
            *sum += (uint64_t)part;
        stranded -= part;
    }
}

static void keep_if_large(fm_shared_pin pins[FM_SHARED_PINS], fm_shared_pin pin)
{
    for (size_t i = 0; i < FM_SHARED_PINS; i++) {
        if (pin.bytes > pins[i].bytes) {
            fm_shared_pin smaller = pins[i];
            pins[i] = pin;
            pin = smaller;
        }
    }
}

void fm_pins_find(fm_shared_cache_state *state, fm_tracer *tracer, fm_object *segments)
{
    fm_table by_stack = {0};
    int64_t count = fm_object_is(segments, FM_PY_LIST) ? fm_object_size(segments) : 0;
    for (int64_t i = 0; i < count; i++)
        blame(&by_stack, tracer, state->space, fm_object_items(segments)[i]);
    for (size_t i = 0; i < by_stack.capacity; i++) {
        const fm_table_slot *slot = &by_stack.slots[i];
        if (slot->key)
            keep_if_large(state->pins,
                          (fm_shared_pin){(uint32_t)(slot->key - 1), (int64_t)slot->value});
    }
    fm_table_free(&by_stack);
}
