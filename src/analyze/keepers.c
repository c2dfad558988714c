#include "analyze/keepers.h"

#include <string.h>

#include "analyze/context.h"

static const struct {
    const char *path, *advice;
    const char *objects; /* how a census describes what keeps the memory, if it sees that */
} keepers[] = {
    {"/matplotlib/", "Draw on one figure again, or call plt.close(figure) and then gc.collect().",
     " Figure"},
    {"/jax/_src/interpreters/mlir.py",
     "It compiles anew each time: call jax.jit once, outside the loop, and pad to a few shapes.",
     NULL},
    {"/tensorflow/python/framework/func_graph.py",
     "It traces anew each time: make the tf.function once, and pass it tensors of a few shapes.",
     NULL},
};

enum {
    KEEPERS = FM_COUNT(keepers),
    PILE = 4, /* objects */
};

/* Only the frames inside the user's line count: a library also calls the user's code. */
static size_t library_of(const fm_stacks *stacks, uint32_t stack)
{
    for (; stack != FM_NONE; stack = stacks->nodes.items[stack].caller) {
        uint32_t index = stacks->nodes.items[stack].frame;
        const fm_frame *frame = index == FM_NONE ? NULL : &stacks->frames.items[index];
        if (!frame || !frame->file || frame->kind == FM_FRAME_USER)
            break;
        for (size_t i = 0; i < KEEPERS; i++)
            if (strstr(frame->file, keepers[i].path))
                return i;
    }
    return KEEPERS;
}

static const fm_holder *largest_pile(const fm_session *session, const char *objects, int64_t since)
{
    const fm_holder *found = NULL;
    FM_EACH (holder, &session->holders)
        if (objects && holder->time >= since && !(holder->flags & FM_HOLDER_CYCLE) &&
            holder->items >= (found ? found->items : PILE) && holder->description &&
            strstr(holder->description, objects))
            found = holder;
    return found;
}

fm_keeper fm_keeper_of(const fm_session *session, uint32_t space, const fm_frame *place,
                       int64_t since)
{
    int64_t bytes[KEEPERS + 1] = {0}, total = 0;
    FM_EACH (site, &session->sites) {
        if (site->space != space || site->at[FM_AT_PEAK] <= 0 ||
            !fm_place_same(fm_stacks_user_frame(&session->stacks, site->stack), place))
            continue;
        int64_t *sum = &bytes[library_of(&session->stacks, site->stack)];
        *sum = fm_add_known(*sum, site->at[FM_AT_PEAK]);
        total = fm_add_known(total, site->at[FM_AT_PEAK]);
    }
    for (size_t i = 0; i < KEEPERS; i++)
        if (bytes[i] > total / 3)
            return (fm_keeper){keepers[i].advice, largest_pile(session, keepers[i].objects, since),
                               keepers[i].objects != NULL};
    return (fm_keeper){0};
}
