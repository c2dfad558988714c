#include "probe/stack.h"

#include "probe/cpython.h"
#include "probe/peek.h"

/* 3.14 keeps a tag in the low bits of a frame's code pointer. */
#define CODE_TAG_BITS ((uintptr_t)3)

FM_INLINE uintptr_t innermost(const fm_cpython_layout *layout, uintptr_t thread, bool foreign)
{
    uintptr_t frame = thread ? fm_read_word(thread + layout->thread_frame, foreign) : 0;
    if (frame && layout->cframe_frame >= 0)
        return fm_read_word(frame + (size_t)layout->cframe_frame, foreign);
    return frame;
}

/* Reads the frame at `*address` and moves to its caller. False for a shim. */
FM_INLINE bool step(fm_frame *out, uintptr_t *address, const fm_cpython_layout *layout,
                    bool foreign)
{
    const uint8_t *frame = (const uint8_t *)*address;
    uint8_t copy[128];
    size_t size = layout->frame_owner ? layout->frame_owner + 1U : layout->frame_position + 4U;
    if (*address % sizeof(void *) || (foreign && !fm_peek(copy, *address, size))) {
        *address = 0;
        return false;
    }
    if (foreign)
        frame = copy;
    *address = fm_word_at(frame, layout->frame_caller);
    out->code = fm_word_at(frame, layout->frame_code) & ~CODE_TAG_BITS;
    if (!layout->frame_owner) {
        out->position = (uint32_t)fm_int_at(frame, layout->frame_position);
        return true;
    }
    out->position = fm_word_at(frame, layout->frame_position);
    return frame[layout->frame_owner] < FM_PY_FIRST_SHIM_OWNER;
}

bool fm_stack_peek_top(fm_frame *out, uintptr_t thread)
{
    uintptr_t address = innermost(&fm_python.layout, thread, true);
    return address && step(out, &address, &fm_python.layout, true);
}

static void read_outer_frames(fm_frames *out, fm_stacks *stacks, fm_writer *writer,
                              uintptr_t address, bool foreign)
{
    uint32_t files[FM_STACK_KEPT - FM_STACK_INNERMOST - 1];
    size_t file_count = 0;
    fm_frame frame, outermost = {0};
    bool kept = true;
    for (int i = FM_STACK_INNERMOST; address && i < FM_STACK_WALKED; i++) {
        if (!step(&frame, &address, &fm_python.layout, foreign))
            continue;
        bool recursion = frame.code == outermost.code;
        outermost = frame;
        kept = false;
        if (recursion)
            continue;
        fm_code code = fm_code_get(&stacks->codes, writer, frame.code, foreign);
        size_t seen = 0;
        while (seen < file_count && files[seen] != code.file)
            seen++;
        if (seen == file_count && file_count < FM_COUNT(files) && code.kind != FM_CODE_HIDDEN &&
            code.kind != FM_CODE_COMMAND) {
            files[file_count++] = code.file;
            out->items[out->count++] = frame;
            kept = true;
        }
    }
    if (!kept)
        out->items[out->count++] = outermost;
}

/* Returns the first frame that did not fit. */
FM_INLINE uintptr_t read_inner_frames(fm_frames *out, uintptr_t thread, bool foreign)
{
    const fm_cpython_layout layout = fm_python.layout;
    uintptr_t address = innermost(&layout, thread, foreign);
    size_t count = 0;
    for (int i = 0; address && count < FM_STACK_INNERMOST && i < FM_STACK_WALKED; i++)
        count += step(&out->items[count], &address, &layout, foreign);
    out->count = count;
    return address;
}

void fm_stack_read(fm_frames *out, fm_stacks *stacks, fm_writer *writer, uintptr_t thread,
                   bool foreign)
{
    uintptr_t rest =
        foreign ? read_inner_frames(out, thread, true) : read_inner_frames(out, thread, false);
    if (rest)
        read_outer_frames(out, stacks, writer, rest, foreign);
}

bool fm_stack_imports(fm_stacks *stacks, fm_writer *writer, const fm_frames *frames)
{
    /* From the outside in, so that the functions an import calls are never looked at. */
    for (size_t i = frames->count; i-- > 0;)
        if (fm_code_get(&stacks->codes, writer, frames->items[i].code, false).kind ==
            FM_CODE_IMPORT)
            return true;
    return false;
}

static bool same_frame(fm_frame a, fm_frame b)
{
    return a.code == b.code && a.position == b.position;
}

static fm_stack add_frame(fm_stacks *stacks, fm_writer *writer, uint32_t caller, fm_frame frame,
                          bool foreign)
{
    fm_code code = fm_code_get(&stacks->codes, writer, frame.code, foreign);
    fm_stack stack = {caller, code.kind == FM_CODE_IMPORT ? FM_LEDGER_SITE_IMPORT : 0};
    if (code.kind == FM_CODE_HIDDEN || (code.kind == FM_CODE_COMMAND && caller != FM_NONE))
        return stack;
    int line = fm_code_line(frame.code, frame.position, foreign);
    if (line != FM_UNKNOWN)
        stack.node =
            fm_writer_node(writer, (fm_shared_node){caller, code.file, code.function, line});
    return stack;
}

static fm_stack extend(fm_stacks *stacks, fm_writer *writer, fm_stack stack, fm_frame frame,
                       bool foreign)
{
    uint64_t hash = fm_table_mix(frame.code * 31 + frame.position + ((uint64_t)stack.node << 40));
    struct fm_call *call = &stacks->calls[hash % FM_COUNT(stacks->calls)];
    uint32_t deaths = stacks->codes.deaths;
    if (!same_frame(call->frame, frame) || call->caller != stack.node || call->deaths != deaths)
        *call = (struct fm_call){frame, stack.node, deaths,
                                 add_frame(stacks, writer, stack.node, frame, foreign)};
    return (fm_stack){call->stack.node, stack.flags | call->stack.flags};
}

fm_stack fm_stack_resolve(fm_stacks *stacks, fm_writer *writer, fm_stack base,
                          const fm_frames *frames, bool foreign)
{
    if (!frames->count)
        return base;
    if (!fm_thread.number)
        fm_thread.number = 1 + stacks->thread_count++ % FM_COUNT(stacks->previous);
    struct fm_previous_stack *previous = &stacks->previous[fm_thread.number - 1];
    const fm_frame *outermost = &frames->items[frames->count - 1];

    size_t depth = 0, common = FM_MIN(previous->count, frames->count);
    if (previous->deaths == stacks->codes.deaths && previous->base.node == base.node &&
        previous->base.flags == base.flags)
        while (depth < common && same_frame(previous->items[depth].frame, *(outermost - depth)))
            depth++;
    previous->deaths = stacks->codes.deaths;
    previous->base = base;
    previous->count = (uint32_t)frames->count;

    fm_stack stack = depth ? previous->items[depth - 1].stack : base;
    for (; depth < frames->count; depth++) {
        stack = extend(stacks, writer, stack, *(outermost - depth), foreign);
        previous->items[depth].frame = *(outermost - depth);
        previous->items[depth].stack = stack;
    }
    return stack;
}
