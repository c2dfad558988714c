#include "analyze/holders.h"

#include <string.h>

#include "analyze/context.h"

/* What the same holder had from the same stack at its earliest census, or NULL if this is that one.
 */
static const fm_holder *first_sight(const fm_session *session, const fm_holder *holder)
{
    for (const fm_holder *other = session->holders.items; other->time < holder->time; other++)
        if (other->space == holder->space && other->process == holder->process &&
            other->stack == holder->stack && strcmp(other->name, holder->name) == 0)
            return other;
    return NULL;
}

const fm_holder *fm_holder_find(const fm_session *session, uint32_t space, const fm_frame *place,
                                int64_t bytes, int64_t since, int64_t time)
{
    const fm_holder *best = NULL;
    double best_fit = 0;
    FM_EACH (holder, &session->holders) {
        if (holder->space != space || holder->time < since || holder->bytes <= 0)
            continue;
        double part =
            holder->time < time ? (double)(holder->time - since) / (double)(time - since) : 1;
        double share = (double)holder->bytes / FM_MAX((double)bytes * part, 1);
        const fm_frame *origin = fm_stacks_user_frame(&session->stacks, holder->stack);
        bool graph = holder->flags & FM_HOLDER_GRAPH, placed = place && fm_known(place->line);
        bool same = fm_place_same(origin, place);
        const fm_holder *before = first_sight(session, holder);
        bool grew = before && (holder->bytes - before->bytes > holder->bytes / 16 ||
                               (graph && holder->items > before->items));
        /* A graph keeps tensors of other lines, which a census cannot size. */
        if (!graph && (share < 0.25 || (placed && origin && !same)))
            continue;
        /* While memory grows, what stays the same size is the model or the data. */
        if (since < time && (before ? !grew : !same && share > 3))
            continue;
        if (graph && !grew && share < 0.25 && holder->items < 4)
            continue;
        double fit = 4 * same + 2 * grew + FM_MIN(share, 1 / share) / 2 + part;
        if (fit >= best_fit) {
            best = holder;
            best_fit = fit;
        }
    }
    return best;
}

void fm_holder_describe(fm_buf *out, const fm_holder *holder)
{
    if (holder->flags & FM_HOLDER_CYCLE)
        fm_buf_printf(out, ", kept only by a reference cycle through %s", holder->name);
    else
        fm_buf_printf(out, ", kept by %s", holder->name);
    if (holder->description && holder->description[0])
        fm_buf_printf(out, " (%s)", holder->description);
    if (holder->flags & FM_HOLDER_GRAPH)
        fm_buf_text(out, " with the autograd graph");
}

const char *fm_holder_advice(const fm_holder *holder)
{
    const char *what = holder->description ? holder->description : "";
    if (holder->flags & FM_HOLDER_CYCLE)
        return "Break the cycle (del, or a weakref), or call gc.collect() now and then.";
    if (holder->flags & FM_HOLDER_GRAPH)
        return "Keep .item() or .detach(), so that the graph can go.";
    if (strstr(what, "dict"))
        return "Drop old entries, or bound it as functools.lru_cache(maxsize=N) does.";
    if (strstr(what, "tensor"))
        return "Keep a number (.item()), not the tensor.";
    return "Keep a summary, write the items out, or bound it with deque(maxlen=N).";
}
