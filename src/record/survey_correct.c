#include "record/survey_correct.h"

#include "record/survey_charge.h"
#include "record/survey_skim.h"

/* A round reads one member after another. Pages that one mapped or dropped meanwhile may have
 * been counted in full for another, so they are left out. */
static int64_t settled(const fm_member *member, int kind, int64_t bytes)
{
    return fm_charge_clamp(bytes - member->charge.risen[kind] - member->charge.fallen[kind],
                           member->memory.pages[kind]);
}

/* Pages of a kind that no other process maps. A shared page adds half of itself at most. */
static int64_t exclusive(const fm_member *member, int kind, const fm_smaps *smaps)
{
    int64_t most_resident = member->memory.pages[kind] + member->charge.fallen[kind];
    int64_t part = smaps->proportional[kind], bytes = 2 * part - most_resident;
    if (kind == FM_PAGES_FILE)
        bytes = FM_MAX(bytes, smaps->private_clean);
    return settled(member, kind, FM_MIN(bytes, part));
}

/* Proportional sizes give away part of a library to processes outside the job. So where it comes
 * to more, the largest member is charged in full and the others for what only they map. */
static void correct_shared(fm_tree *tree, const fm_rollup_round *round, int kind)
{
    fm_member *largest = NULL;
    int64_t proportional = 0, exclusives = 0, largest_exclusive = 0;
    FM_EACH (member, &tree->members)
        member->charge.pages[kind] = 0;
    FM_EACH (item, &round->items) {
        fm_member *member = item->rc == 0 ? fm_charge_subject(tree, item) : NULL;
        if (!member)
            continue;
        member->charge.pages[kind] = settled(member, kind, item->smaps.proportional[kind]);
        proportional = fm_add_known(proportional, member->charge.pages[kind]);
        exclusives = fm_add_known(exclusives, exclusive(member, kind, &item->smaps));
        if (!largest || member->memory.pages[kind] > largest->memory.pages[kind]) {
            largest = member;
            largest_exclusive = exclusive(member, kind, &item->smaps);
        }
    }
    if (!largest)
        return;
    int64_t whole = settled(largest, kind, largest->memory.pages[kind]);
    if (whole + exclusives - largest_exclusive <= proportional)
        return;
    FM_EACH (item, &round->items) {
        fm_member *member = item->rc == 0 ? fm_charge_subject(tree, item) : NULL;
        if (member)
            member->charge.pages[kind] =
                member == largest ? whole : exclusive(member, kind, &item->smaps);
    }
}

/* A member that could not be read keeps its charge, which may cover pages that it shares. */
static bool family_was_read(const fm_tree *tree, const fm_rollup_round *round,
                            const fm_member *member)
{
    FM_EACH (item, &round->items) {
        const fm_member *other = item->rc < 0 ? fm_charge_subject(tree, item) : NULL;
        if (other && other->stat.image == member->stat.image)
            return false;
    }
    return true;
}

/* Its private pages beyond its growth. A page also turns private when the parent copies it, so no
 * more is counted than the child has faulted on. */
static int64_t copied(const fm_member *member, int64_t own, int64_t anon, int64_t page_size)
{
    int64_t inherited = member->charge.inherited, growth = FM_MAX(anon - inherited, 0);
    int64_t touched = (int64_t)FM_MIN(member->stat.faults, (uint64_t)1 << 40) * page_size;
    return fm_charge_clamp(FM_MIN(own, touched) - growth, inherited);
}

void fm_correct_copies(fm_member *member, const fm_smaps *smaps, int64_t page_size)
{
    fm_charge *charge = &member->charge;
    int64_t own = smaps->private_dirty - smaps->proportional[FM_PAGES_SHMEM];
    int64_t now = copied(member, own, smaps->anon, page_size);
    charge->copying = now >= 2 * FM_SOME_COPIES && now - charge->copied >= charge->unexplained / 4;
    charge->copied = now;
    charge->unexplained = 0;
}

bool fm_correct_apply(fm_tree *tree, const fm_rollup_round *round, int64_t page_size)
{
    bool refused = false;
    FM_EACH (item, &round->items) {
        fm_member *member = fm_charge_subject(tree, item);
        refused |= member && item->rc == FM_EINPUT;
        if (!member || !family_was_read(tree, round, member))
            continue;
        fm_correct_copies(member, &item->smaps, page_size);
        int64_t anon = member->memory.pages[FM_PAGES_ANON];
        member->charge.pages[FM_PAGES_ANON] = fm_charge_clamp(
            item->smaps.proportional[FM_PAGES_ANON] + anon - item->smaps.anon, anon);
    }
    /* One forked since may have been raised for pages that the round gives to others. */
    FM_EACH (member, &tree->members) {
        fm_charge *charge = &member->charge;
        if (!charge->in_round && member->stat.forked)
            charge->pages[FM_PAGES_ANON] =
                fm_charge_clamp(charge->risen[FM_PAGES_ANON] - charge->fallen[FM_PAGES_ANON],
                                charge->pages[FM_PAGES_ANON]);
    }
    correct_shared(tree, round, FM_PAGES_FILE);
    correct_shared(tree, round, FM_PAGES_SHMEM);
    fm_charge_raise(tree);
    return !refused;
}

void fm_correct_apply_skim(fm_tree *tree, const fm_rollup_round *round, int64_t page_size)
{
    fm_skim_apply(tree, round);
    FM_EACH (item, &round->items) {
        fm_member *member = item->skim.parent ? fm_charge_subject(tree, item) : NULL;
        if (!member)
            continue;
        int64_t found = copied(member, item->skim.own.anon, item->skim.anon, page_size);
        member->charge.copied = FM_MAX(member->charge.copied, found);
    }
}
