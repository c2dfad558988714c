#include "record/survey_skim.h"

#include "collect/pagemap.h"
#include "record/survey_charge.h"

enum {
    LEAST_WORKERS = 3,
    MOST_SPARSE = 32, /* an address space this many times its RSS is quicker to walk whole */
};

/* The process's forked children, or 0 unless no other process can share its anonymous pages. */
static int count_workers(const fm_tree *tree, const fm_member *parent)
{
    int workers = 0;
    FM_EACH (member, &tree->members) {
        if (member == parent || !fm_charge_counts(member) ||
            member->stat.image != parent->stat.image)
            continue;
        if (fm_charge_forked_from(tree, member) != parent)
            return 0;
        workers++;
    }
    return fm_charge_counts(parent) ? workers : 0;
}

bool fm_skim_plan(fm_rollup_round *round, const fm_tree *tree, int64_t used)
{
    const fm_member *counted = NULL;
    int workers = 0;
    bool any = false;
    FM_EACH (item, &round->items) {
        const fm_member *member = fm_tree_find(tree, item->pid);
        const fm_member *parent = fm_charge_forked_from(tree, member);
        if (parent && parent != counted)
            workers = count_workers(tree, counted = parent);
        if (!parent || workers < LEAST_WORKERS)
            continue;
        int64_t growth = member->memory.pages[FM_PAGES_ANON] - member->charge.inherited;
        item->skim = (fm_skim_item){
            .parent = parent->pid,
            .resident = member->memory.resident,
            .most = {.anon = FM_MAX(growth, 0) + 2 * FM_SOME_COPIES, .other = used / 64 / workers},
        };
        any = true;
    }
    return any;
}

static bool note_anon(fm_rollup_item *item, fm_buf *scratch, const fm_roots *roots)
{
    fm_proc_memory memory;
    if (fm_pseudo_read(scratch, NULL, "%s/%d/status", roots->proc, item->reader) < 0 ||
        fm_proc_parse_memory(&memory, scratch) < 0)
        return false;
    item->skim.anon = FM_MAX(item->skim.anon, memory.pages[FM_PAGES_ANON]);
    return true;
}

static bool count_own(fm_rollup_item *item, fm_page_runs *found, const fm_page_runs *runs,
                      fm_buf *scratch, const fm_roots *roots)
{
    return note_anon(item, scratch, roots) &&
           fm_pagemap_count(&item->skim.own, found, runs, roots, item->reader) == 0 &&
           note_anon(item, scratch, roots);
}

/* Reads the first of a set of workers whole, and leaves in `found` where to read the others. */
static bool read_guide(fm_page_runs *found, fm_rollup_item *item, fm_buf *scratch,
                       const fm_roots *roots)
{
    fm_skim_item *skim = &item->skim;
    fm_page_runs mappings = {0};
    bool read = fm_pagemap_mappings(&mappings, scratch, roots, item->reader) == 0 &&
                fm_pagemap_span(&mappings) / MOST_SPARSE <= skim->resident &&
                count_own(item, found, &mappings, scratch, roots);
    FM_RELEASE(&mappings);
    /* Any process has a page of its own, so none means that the kernel does not tell. */
    return read && skim->own.anon && skim->own.anon <= skim->most.anon &&
           skim->own.other <= skim->most.other && fm_pagemap_span(found) <= skim->resident / 3;
}

bool fm_skim_read(fm_rollup_round *round, fm_buf *scratch, const fm_roots *roots)
{
    fm_page_runs found = {0};
    fm_rollup_item *items = round->items.items, *end = items + round->items.count;
    bool good = true;
    for (fm_rollup_item *guide = items; good && guide < end; guide++) {
        if (!guide->skim.parent || guide->skim.read)
            continue;
        good = read_guide(&found, guide, scratch, roots);
        for (fm_rollup_item *item = guide + 1; good && item < end; item++) {
            if (item->skim.parent != guide->skim.parent)
                continue;
            good = count_own(item, NULL, &found, scratch, roots);
            item->skim.read = true;
        }
    }
    FM_RELEASE(&found);
    return good;
}

/* What the member has to itself now, if it is one of the parent's workers. The skim may have seen
 * a temporary that no tick did. */
static int64_t still_own(const fm_tree *tree, const fm_rollup_item *item, const fm_member *parent)
{
    const fm_member *member = fm_charge_subject(tree, item);
    if (!member || item->skim.parent != parent->pid || member->stat.image != parent->stat.image)
        return 0;
    int64_t anon = member->memory.pages[FM_PAGES_ANON];
    return fm_charge_clamp(item->skim.own.anon + anon - item->skim.anon, anon);
}

static void apply_to_family(fm_tree *tree, const fm_rollup_round *round, fm_member *parent)
{
    int64_t charged = 0, found = parent->memory.pages[FM_PAGES_ANON];
    FM_EACH (member, &tree->members)
        if (fm_charge_counts(member) && member->stat.image == parent->stat.image)
            charged = fm_add_known(charged, member->charge.pages[FM_PAGES_ANON]);
    FM_EACH (item, &round->items)
        found = fm_add_known(found, still_own(tree, item, parent));
    if (found <= charged)
        return;
    FM_EACH (member, &tree->members)
        if (member->stat.image == parent->stat.image)
            member->charge.pages[FM_PAGES_ANON] = 0;
    parent->charge.pages[FM_PAGES_ANON] = parent->memory.pages[FM_PAGES_ANON];
    FM_EACH (item, &round->items) {
        int64_t own = still_own(tree, item, parent);
        if (own)
            fm_charge_subject(tree, item)->charge.pages[FM_PAGES_ANON] = own;
    }
}

/* A skim says nothing of files and shared memory that a worker maps beyond what both its parent
 * and the guide do, so those still wait for a correction. */
static void vouch_for_mappings(fm_tree *tree, const fm_rollup_round *round, const fm_member *guide,
                               const fm_member *parent)
{
    int64_t common = FM_MIN(guide->charge.shareable_asked, parent->charge.shareable_asked);
    FM_EACH (item, &round->items) {
        fm_member *member = item->skim.parent == parent->pid ? fm_charge_subject(tree, item) : NULL;
        if (member)
            member->charge.shareable_asked = FM_MIN(member->charge.shareable_asked, common);
    }
}

void fm_skim_apply(fm_tree *tree, const fm_rollup_round *round)
{
    FM_EACH (item, &round->items) {
        const fm_member *guide =
            item->skim.parent && !item->skim.read ? fm_charge_subject(tree, item) : NULL;
        const fm_member *parent = guide ? fm_charge_forked_from(tree, guide) : NULL;
        if (!parent || !fm_charge_counts(parent))
            continue;
        apply_to_family(tree, round, fm_tree_find(tree, parent->pid));
        vouch_for_mappings(tree, round, guide, parent);
    }
}
