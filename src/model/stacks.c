#include "model/stacks.h"

#include <string.h>

#include "base/text.h"
#include "base/user_code.h"

fm_frame_kind fm_frame_kind_of(const char *file)
{
    return fm_is_user_code(file) ? FM_FRAME_USER : FM_FRAME_LIBRARY;
}

/* Appends to a table that has room, and indexes the new entry. */
static int enter(uint32_t *out, fm_map *index, uint64_t key, size_t *count)
{
    FM_TRY(fm_map_put(index, key, (uint32_t)*count));
    *out = (uint32_t)(*count)++;
    return 0;
}

int fm_stacks_frame(uint32_t *out, fm_stacks *stacks, fm_pool *pool, fm_frame frame)
{
    FM_TRY(fm_pool_keep(&frame.file, pool, frame.file));
    FM_TRY(fm_pool_keep(&frame.function, pool, frame.function));
    uint64_t identity[] = {(uintptr_t)frame.file, (uintptr_t)frame.function, (uint64_t)frame.line};
    uint64_t key = fm_map_hash(identity, sizeof identity, frame.kind);
    *out = fm_map_get(&stacks->frame_index, key);
    if (*out != FM_NONE)
        return 0;
    FM_TRY(fm_pool_keep(&frame.source, pool, frame.source));
    FM_TRY(FM_RESERVE(&stacks->frames, stacks->frames.count + 1));
    stacks->frames.items[stacks->frames.count] = frame;
    return enter(out, &stacks->frame_index, key, &stacks->frames.count);
}

int fm_stacks_push(uint32_t *out, fm_stacks *stacks, uint32_t caller, uint32_t frame)
{
    uint64_t key = fm_map_pair(caller, frame);
    *out = fm_map_get(&stacks->node_index, key);
    if (*out != FM_NONE)
        return 0;
    FM_TRY(FM_RESERVE(&stacks->nodes, stacks->nodes.count + 1));
    stacks->nodes.items[stacks->nodes.count] = (fm_stack){frame, caller};
    return enter(out, &stacks->node_index, key, &stacks->nodes.count);
}

/* The launcher that pip writes for an installed command, such as ".../bin/torchrun". */
static bool is_entry_script(const fm_frame *frame)
{
    const char *name = fm_text_basename(frame->file);
    return name - frame->file >= 5 && fm_text_starts(name - 5, "/bin/") && !strchr(name, '.');
}

const fm_frame *fm_stacks_user_frame(const fm_stacks *stacks, uint32_t stack)
{
    const fm_frame *fallback = NULL;
    while (stack != FM_NONE) {
        fm_stack node = stacks->nodes.items[stack];
        const fm_frame *frame = node.frame == FM_NONE ? NULL : &stacks->frames.items[node.frame];
        if (!frame || frame->kind == FM_FRAME_LOST)
            return NULL;
        bool launcher = fallback && node.caller == FM_NONE && is_entry_script(frame) &&
                        frame->source && fm_text_starts(frame->source, "sys.exit(");
        if (frame->kind == FM_FRAME_USER && !launcher)
            return frame;
        if (!fallback || (fallback->kind == FM_FRAME_NATIVE && frame->kind != FM_FRAME_NATIVE))
            fallback = frame;
        stack = node.caller;
    }
    return fallback;
}

void fm_stacks_free(fm_stacks *stacks)
{
    FM_RELEASE(&stacks->frames);
    FM_RELEASE(&stacks->nodes);
    fm_map_free(&stacks->frame_index);
    fm_map_free(&stacks->node_index);
}

bool fm_stacks_pass_through(const fm_stacks *stacks, uint32_t stack, const char *path,
                            const char *function)
{
    for (; stack != FM_NONE; stack = stacks->nodes.items[stack].caller) {
        uint32_t index = stacks->nodes.items[stack].frame;
        const fm_frame *frame = index == FM_NONE ? NULL : &stacks->frames.items[index];
        if (frame && frame->file && strstr(frame->file, path) &&
            (!function ||
             (frame->function && strncmp(frame->function, function, strlen(function)) == 0)))
            return true;
    }
    return false;
}
