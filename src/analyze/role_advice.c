#include "analyze/role_advice.h"

#include "analyze/context.h"
#include "analyze/roles.h"

/* Importing a library is not using it. */
static bool uses(const fm_session *session, const char *path)
{
    FM_EACH (site, &session->sites)
        if (!(site->flags & FM_SITE_IMPORT) &&
            fm_stacks_pass_through(&session->stacks, site->stack, path, NULL))
            return true;
    return false;
}

static bool is_sharded(const fm_session *session)
{
    return uses(session, "torch/distributed/fsdp/") || uses(session, "deepspeed/runtime/zero/") ||
           uses(session, "torch/distributed/optim/zero_");
}

/* The default step on a GPU works on all parameters at once, and a fused one works in place. */
static bool is_in_step(const fm_session *session, uint32_t stack)
{
    return fm_stacks_pass_through(&session->stacks, stack, "torch/optim/", "_multi_tensor_");
}

static int64_t step_temporaries(const fm_session *session, uint32_t space, fm_moment moment)
{
    int64_t sum = 0;
    FM_EACH (site, &session->sites)
        if (site->space == space && site->at[moment] > 0 && is_in_step(session, site->stack))
            sum = fm_add_known(sum, site->at[moment]);
    return sum;
}

const char *fm_advice_by_role(const fm_session *session, uint32_t space, fm_moment moment)
{
    fm_roles roles;
    if (!fm_roles_at(&roles, session, space, moment))
        return NULL;
    const int64_t *bytes = roles.bytes, half = roles.total / 2;
    if (bytes[FM_ROLE_ACTIVATIONS] > half)
        return uses(session, "torch/utils/checkpoint.py")
                   ? "Activations are most of it, even with checkpoints: shrink the batch."
                   : "Activations are most of it: shrink the batch, or checkpoint them (to "
                     "evaluate, no_grad).";
    if (bytes[FM_ROLE_GRADIENTS] > half)
        return "The backward pass is most of it: shrink the batch, or freeze layers.";
    if (bytes[FM_ROLE_PARAMETERS] > half)
        return is_sharded(session)
                   ? "The weights are most of it: load them in fewer bits, or add ranks."
                   : "The weights are most of it: load them in fewer bits, or shard them.";
    /* What the backward pass holds beyond the weights' size grows with the batch. */
    int64_t state = fm_add_known(fm_add_known(bytes[FM_ROLE_PARAMETERS], bytes[FM_ROLE_OPTIMIZER]),
                                 FM_MIN(bytes[FM_ROLE_GRADIENTS], bytes[FM_ROLE_PARAMETERS]));
    if (bytes[FM_ROLE_OPTIMIZER] <= half && state < roles.total / 4 * 3)
        return NULL;
    const fm_event *refusal =
        moment == FM_AT_OOM ? fm_event_latest(session, FM_EVENT_REFUSAL, space) : NULL;
    if (step_temporaries(session, space, moment) > roles.total / 10 ||
        (refusal && is_in_step(session, refusal->stack)))
        return "The optimizer's step takes large temporaries: try fused=True, or foreach=False.";
    if (!bytes[FM_ROLE_OPTIMIZER])
        return "Weights and gradients are most of it: freeze layers, or use fewer bits.";
    return is_sharded(session)
               ? "A smaller batch saves little: use an optimizer with less state, or add ranks."
               : "A smaller batch saves little: use an optimizer with less state, or shard it.";
}
