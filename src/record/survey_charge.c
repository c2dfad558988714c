/* Each member is charged for some of the pages that it maps, and no page is charged twice. The
 * sum is therefore never too high, which matters because one high tick is the peak for ever.
 *
 * - Anonymous pages that a member gains are its own. File and shared-memory pages may be
 *   another's, so they wait for a correction.
 * - Pages that it loses come off its charge, though another member may still map them.
 * - Members that can share pages are charged at least what the largest of them maps.
 * - A correction replaces the charges with proportional set sizes. Only that, or a skim, shows
 *   copy-on-write.
 */
#include "record/survey_charge.h"

#include <string.h>

enum {
    /* A child between vfork and exec touches only a little stack and code. */
    VFORK_FAULTS_MAX = 64
};

int64_t fm_charge_share(const fm_member *member)
{
    const int64_t *pages = member->charge.pages;
    return fm_charge_counts(member)
               ? pages[FM_PAGES_ANON] + pages[FM_PAGES_FILE] + pages[FM_PAGES_SHMEM]
               : 0;
}

int64_t fm_charge_total(const fm_tree *tree)
{
    int64_t sum = 0;
    FM_EACH (member, &tree->members)
        sum = fm_add_known(sum, fm_charge_share(member));
    return sum;
}

/* The most that the member can have touched since the previous tick, huge pages aside. */
static int64_t faulted(const fm_member *member, int64_t page_size)
{
    uint64_t faults = member->stat.faults - member->charge.faults_before;
    return (int64_t)FM_MIN(faults, (uint64_t)1 << 32) * page_size;
}

/* Fork does not copy the mappings of library code, so only a child in its parent's own address
 * space has the same file pages. The two are read at different moments, hence the tolerance. */
static bool is_borrowed(const fm_member *member, const fm_member *parent)
{
    if (!parent)
        return false;
    int64_t slack = 0;
    if (member->stat.faults < VFORK_FAULTS_MAX)
        slack = 1;
    else if (member->stat.mapped != parent->stat.mapped)
        return false;
    for (int kind = FM_PAGES_ANON; kind <= FM_PAGES_FILE; kind++) {
        int64_t theirs = parent->memory.pages[kind];
        int64_t tolerance = slack * theirs / (kind == FM_PAGES_ANON ? 2 : 16);
        if (llabs(member->memory.pages[kind] - theirs) > tolerance)
            return false;
    }
    return true;
}

/* The most that a forked child, on being first seen, can have from its parent. */
static int64_t most_inherited(const fm_member *member, const fm_member *parent)
{
    if (!parent || !member->recent)
        return member->memory.pages[FM_PAGES_ANON];
    int64_t inherited =
        FM_MAX(parent->memory.pages[FM_PAGES_ANON], parent->charge.before.pages[FM_PAGES_ANON]);
    if (parent->memory.high_water > parent->charge.before.high_water)
        inherited += parent->memory.high_water - parent->memory.resident;
    return FM_MIN(inherited, member->memory.pages[FM_PAGES_ANON]);
}

int64_t fm_charge_follow(const fm_tree *tree, fm_member *member, int64_t page_size)
{
    fm_charge *charge = &member->charge;
    const fm_member *parent = fm_charge_forked_from(tree, member);
    if (member->new_image) {
        *charge = (fm_charge){0};
        int64_t anon = member->memory.pages[FM_PAGES_ANON];
        charge->inherited = member->stat.forked ? most_inherited(member, parent) : 0;
        /* A forked child is charged what it has surely added, which huge pages may exceed. */
        charge->pages[FM_PAGES_ANON] =
            member->stat.forked ? FM_MIN(anon - charge->inherited, faulted(member, page_size))
                                : anon;
        if (parent && parent->memory.high_water > 0) /* which also bounds one that is seen late */
            charge->inherited = FM_MIN(charge->inherited, parent->memory.high_water);
        /* A forked child starts with its parent's size as its mark; an old mark is history. */
        if (member->stat.forked || !(member->recent || member->execs))
            charge->before.high_water = member->memory.high_water;
    }
    charge->borrowed = is_borrowed(member, parent);
    if (charge->borrowed)
        memset(charge->pages, 0, sizeof charge->pages);
    if (member->new_image || charge->borrowed)
        return member->new_image ? member->memory.resident : 0;
    int64_t drift = faulted(member, page_size);
    for (int kind = 0; kind < FM_PAGE_KINDS; kind++) {
        int64_t change = member->memory.pages[kind] - charge->before.pages[kind];
        int64_t *sum = change > 0 ? &charge->risen[kind] : &charge->fallen[kind];
        *sum = fm_add_known(*sum, llabs(change));
        if (change < 0 || kind == FM_PAGES_ANON)
            charge->pages[kind] =
                fm_charge_clamp(charge->pages[kind] + change, member->memory.pages[kind]);
        drift += change > 0 && kind == FM_PAGES_ANON ? -change : llabs(change);
    }
    int64_t growth = FM_MAX(member->memory.resident - charge->before.resident, 0);
    charge->unexplained =
        fm_add_known(charge->unexplained, FM_MAX(faulted(member, page_size) - growth, 0));
    return FM_MAX(drift, 0);
}

/* Raises a group's charges to what its largest member maps. Anonymous pages have a group for each
 * image, named by `family`; the other kinds have one group. */
static void raise_to_largest(fm_tree *tree, int kind, const fm_member *family)
{
    fm_member *largest = NULL;
    int64_t sum = 0;
    FM_EACH (member, &tree->members) {
        if (!fm_charge_counts(member) || (family && member->stat.image != family->stat.image))
            continue;
        sum = fm_add_known(sum, member->charge.pages[kind]);
        if (!largest || member->memory.pages[kind] > largest->memory.pages[kind])
            largest = member;
    }
    if (largest && sum < largest->memory.pages[kind])
        largest->charge.pages[kind] += largest->memory.pages[kind] - sum;
}

void fm_charge_raise(fm_tree *tree)
{
    raise_to_largest(tree, FM_PAGES_FILE, NULL);
    raise_to_largest(tree, FM_PAGES_SHMEM, NULL);
    const fm_member *done = NULL;
    FM_EACH (member, &tree->members) {
        if (fm_charge_counts(member) && (!done || done->stat.image != member->stat.image) &&
            member->charge.pages[FM_PAGES_ANON] < member->memory.pages[FM_PAGES_ANON]) {
            raise_to_largest(tree, FM_PAGES_ANON, member);
            done = member;
        }
    }
}

/* The member's charge at the moment its high-water mark rose since the previous tick, or 0. */
static int64_t spike(const fm_member *member, const int64_t *job_pages, int64_t page_size)
{
    const fm_charge *charge = &member->charge;
    if (member->memory.high_water <= charge->before.high_water)
        return 0;
    bool shrank = charge->before.resident > member->memory.resident;
    const fm_proc_memory *nearest = shrank ? &charge->before : &member->memory;
    int64_t excess = member->memory.high_water - nearest->resident;
    /* It may have mapped what another member holds. File pages come many to a fault. */
    if (faulted(member, page_size) < excess / 2)
        excess -= FM_MAX(job_pages[FM_PAGES_FILE] - nearest->pages[FM_PAGES_FILE], 0);
    excess -= FM_MAX(job_pages[FM_PAGES_SHMEM] - nearest->pages[FM_PAGES_SHMEM], 0);
    return (shrank ? charge->used_before : fm_charge_share(member)) + FM_MAX(excess, 0);
}

/* Two spikes need not have coincided, so only the largest counts, on top of what the other
 * members held at both ticks. */
int64_t fm_charge_highest(const fm_tree *tree, int64_t page_size)
{
    int64_t job_pages[FM_PAGE_KINDS] = {0}, held = 0, most = 0;
    FM_EACH (member, &tree->members)
        for (int kind = 0; kind < FM_PAGE_KINDS && fm_charge_counts(member); kind++)
            job_pages[kind] = fm_add_known(job_pages[kind], member->charge.pages[kind]);
    FM_EACH (member, &tree->members) {
        if (!fm_charge_counts(member))
            continue;
        int64_t least = FM_MIN(member->charge.used_before, fm_charge_share(member));
        int64_t above = spike(member, job_pages, page_size) - least;
        held = fm_add_known(held, least);
        most = FM_MAX(most, above);
    }
    return fm_add_known(held, most);
}

void fm_charge_close(fm_tree *tree)
{
    FM_EACH (member, &tree->members) {
        if (tree->members.count == 1) /* alone, it is charged in full */
            member->charge.shareable_asked = fm_charge_shareable(member);
        member->charge.before = member->memory;
        member->charge.faults_before = member->stat.faults;
        member->charge.used_before = fm_charge_share(member);
    }
}
