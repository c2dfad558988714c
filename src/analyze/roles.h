/* What a PyTorch job's memory is for, inferred from the frames that allocated it. */
#pragma once

#include "model/session.h"

typedef enum fm_role {
    FM_ROLE_PARAMETERS,  /* made while a module was built or moved: buffers too */
    FM_ROLE_ACTIVATIONS, /* made in a module's forward pass */
    FM_ROLE_GRADIENTS,   /* made in the backward pass, its temporaries too */
    FM_ROLE_OPTIMIZER,   /* its state, and the temporaries of its step */
    FM_ROLE_OTHER,
    FM_ROLES,
} fm_role;

typedef struct fm_roles {
    int64_t bytes[FM_ROLES];
    int64_t total; /* without imports */
} fm_roles;

fm_role fm_role_of(const fm_stacks *stacks, uint32_t stack);

/* When a forward pass first held memory, or FM_UNKNOWN. */
int64_t fm_first_forward(const fm_session *session);

/* When a rank had come to the last part of its first step since a time: the forward pass, the
 * backward pass or the optimizer's. FM_UNKNOWN if the stacks show none. */
int64_t fm_first_step(const fm_session *session, int rank, int64_t since);

/* When backward passes and optimizer steps, of which there were many, last took memory; or
 * FM_UNKNOWN. */
int64_t fm_last_training(const fm_session *session);

/* False where the stacks tell less than a quarter of what was allocated, or imports dwarf it. */
bool fm_roles_at(fm_roles *out, const fm_session *session, uint32_t space, fm_moment moment);

const char *fm_role_name(fm_role role);
