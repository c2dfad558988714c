/* Each member's part of the job's host memory, from one tick to the next. */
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

static inline int64_t fm_charge_shareable(const fm_member *member)
{
    return member->memory.pages[FM_PAGES_FILE] + member->memory.pages[FM_PAGES_SHMEM];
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

int64_t fm_charge_share(const fm_member *member);
int64_t fm_charge_total(const fm_tree *tree);

/* Brings the member's charge up to this tick, and returns how far it may have drifted. */
int64_t fm_charge_follow(const fm_tree *tree, fm_member *member, int64_t page_size);

/* Makes members that can share pages add up to at least what the largest of them maps. */
void fm_charge_raise(fm_tree *tree);

/* The highest total since the previous tick, as far as high-water marks tell. */
int64_t fm_charge_highest(const fm_tree *tree, int64_t page_size);

/* Makes this tick the previous one. */
void fm_charge_close(fm_tree *tree);
