#include "analyze/roles.h"

#include <string.h>

enum {
    MANY_STEPS = 12
};

static const struct {
    const char *path, *function; /* NULL for any function */
    fm_role role;
} signs[] = {
    {"<backward>", NULL, FM_ROLE_GRADIENTS}, /* a snapshot's autograd thread */
    {"torch/optim/", NULL, FM_ROLE_OPTIMIZER},
    {"torch/autograd/__init__.py", "backward", FM_ROLE_GRADIENTS},
    {"torch/autograd/__init__.py", "grad", FM_ROLE_GRADIENTS},
    {"torch/nn/modules/", "__init__", FM_ROLE_PARAMETERS},
    {"torch/nn/modules/module.py", "_apply", FM_ROLE_PARAMETERS},
    {"torch/nn/parameter.py", NULL, FM_ROLE_PARAMETERS},
    {"torch/nn/modules/module.py", "_call_impl", FM_ROLE_ACTIVATIONS},
    {"torch/nn/functional.py", NULL, FM_ROLE_ACTIVATIONS},
};

/* The innermost sign decides: an optimizer may run a closure, and a backward pass a checkpoint. */
fm_role fm_role_of(const fm_stacks *stacks, uint32_t stack)
{
    for (; stack != FM_NONE; stack = stacks->nodes.items[stack].caller) {
        uint32_t index = stacks->nodes.items[stack].frame;
        const fm_frame *frame = index == FM_NONE ? NULL : &stacks->frames.items[index];
        if (!frame || !frame->file)
            continue;
        /* In a module of one's own, no frame of PyTorch's is on the stack. */
        if (frame->source &&
            (strstr(frame->source, "nn.Parameter(") || strstr(frame->source, ".register_buffer(")))
            return FM_ROLE_PARAMETERS;
        for (size_t i = 0; i < FM_COUNT(signs); i++)
            if ((!signs[i].function ||
                 (frame->function && strcmp(frame->function, signs[i].function) == 0)) &&
                strstr(frame->file, signs[i].path))
                return signs[i].role;
    }
    return FM_ROLE_OTHER;
}

/* When a role first held memory from `since` on. `rank` is FM_UNKNOWN for any. */
static int64_t first_use(const fm_session *session, fm_role role, int rank, int64_t since)
{
    int64_t first = INT64_MAX;
    FM_EACH (site, &session->sites) {
        if (fm_known(rank) && fm_known(site->rank) && site->rank != rank)
            continue;
        FM_EACH (point, &site->series.points) {
            if (point->time < since)
                continue;
            if (point->time < first && fm_role_of(&session->stacks, site->stack) == role)
                first = point->time;
            break;
        }
    }
    return first == INT64_MAX ? FM_UNKNOWN : first;
}

int64_t fm_first_forward(const fm_session *session)
{
    return first_use(session, FM_ROLE_ACTIVATIONS, FM_UNKNOWN, 0);
}

int64_t fm_first_step(const fm_session *session, int rank, int64_t since)
{
    int64_t last = FM_UNKNOWN;
    for (fm_role role = FM_ROLE_ACTIVATIONS; role <= FM_ROLE_OPTIMIZER; role++)
        last = FM_MAX(last, first_use(session, role, rank, since));
    return last;
}

int64_t fm_last_training(const fm_session *session)
{
    int64_t last = FM_UNKNOWN;
    FM_EACH (site, &session->sites) {
        const fm_point *points = site->series.points.items;
        size_t count = site->series.points.count;
        if (count < MANY_STEPS || points[count - 1].time <= last)
            continue;
        fm_role role = fm_role_of(&session->stacks, site->stack);
        if (role != FM_ROLE_GRADIENTS && role != FM_ROLE_OPTIMIZER)
            continue;
        while (count > 1 && points[count - 1].high <= points[count - 2].last)
            count--;
        last = count < MANY_STEPS ? last : FM_MAX(last, points[count - 1].time);
    }
    return last;
}

bool fm_roles_at(fm_roles *out, const fm_session *session, uint32_t space, fm_moment moment)
{
    *out = (fm_roles){.total = 0};
    int64_t imports = 0;
    FM_EACH (site, &session->sites) {
        if (site->space != space || site->at[moment] <= 0 || (site->flags & FM_SITE_MAPPED))
            continue;
        if (site->flags & FM_SITE_IMPORT) {
            imports = fm_add_known(imports, site->at[moment]);
            continue;
        }
        int64_t *sum = &out->bytes[fm_role_of(&session->stacks, site->stack)];
        *sum = fm_add_known(*sum, site->at[moment]);
        out->total = fm_add_known(out->total, site->at[moment]);
    }
    return out->bytes[FM_ROLE_OTHER] < out->total / 4 * 3 && out->total > imports / 8;
}

const char *fm_role_name(fm_role role)
{
    static const char *const names[] = {"parameters", "activations", "gradients", "optimizer",
                                        "other"};
    return names[role];
}
