/* What the files that charge host memory to members have in common. */
#pragma once

#include "record/survey_rollup.h"
#include "record/survey_tree.h"

/* Any forked Python copies up to about twice this of its modules. */
#define FM_SOME_COPIES (16 * FM_MIB)

static inline bool fm_charge_counts(const fm_member *member)
{
    return member->living && member->shown && !member->charge.borrowed;
}

static inline int64_t fm_charge_clamp(int64_t value, int64_t most)
{
    return FM_MAX(FM_MIN(value, most), 0);
}

/* The parent, if the member still has its image. */
static inline const fm_member *fm_charge_forked_from(const fm_tree *tree, const fm_member *member)
{
    const fm_member *parent = member->stat.forked ? fm_tree_find(tree, member->stat.parent) : NULL;
    bool same = parent && parent->living && parent->stat.image == member->stat.image;
    return same && parent->shown ? parent : NULL;
}

/* The member that an item was read from, if it is still the same. */
static inline fm_member *fm_charge_subject(const fm_tree *tree, const fm_rollup_item *item)
{
    fm_member *member = fm_tree_find(tree, item->pid);
    bool same = member && member->serial == item->serial && member->execs == item->execs;
    return same && fm_charge_counts(member) ? member : NULL;
}
