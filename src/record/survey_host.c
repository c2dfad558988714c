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
#include "record/survey_host.h"

#include <string.h>
#include <unistd.h>

#include "record/survey_charge.h"
#include "record/survey_skim.h"

enum {
    /* Corrections are this many times their cost apart: the first while they find something,
     * growing to the second while they do not. */
    SPACING_MIN = 8,
    SPACING_MAX = 1000,
    /* A child between vfork and exec touches only a little stack and code. */
    VFORK_FAULTS_MAX = 64,
    /* Workers start and end one by one, so a correction waits for some ticks without a change, but
     * not for ever. */
    CALM_TICKS = 3,
    WAITING_TICKS_MAX = 12,
    FALSE_ALARMS_MAX = 3,
    VAIN_PILOTS_MAX = 8,
};

/* The share of a core that corrections get, and the CPU time that they may take ahead of it. */
#define SHARE_MIN 0.002
#define ROUTINE_BURST (10 * FM_MILLISECOND)
#define URGENT_BURST (250 * FM_MILLISECOND)

#define LEAST_DOUBT (4 * FM_MIB) /* a shell above the job has less */
/* What a correction is expected to cost for each GiB of the members' RSS. */
#define COST_PER_GIB (30 * FM_MILLISECOND)

int fm_host_open(fm_host *out, const fm_roots *roots)
{
    *out = (fm_host){
        .page_size = sysconf(_SC_PAGESIZE),
        .spacing = SPACING_MIN,
        .others = FM_UNKNOWN,
        .corrected_at = fm_clock_steady(),
        .budget = {.share = SHARE_MIN},
    };
    return fm_rollup_open(&out->rollup, roots);
}

void fm_host_free(fm_host *host)
{
    fm_rollup_free(host->rollup);
}

int64_t fm_host_share(const fm_member *member)
{
    const int64_t *pages = member->charge.pages;
    return fm_charge_counts(member)
               ? pages[FM_PAGES_ANON] + pages[FM_PAGES_FILE] + pages[FM_PAGES_SHMEM]
               : 0;
}

static int64_t total(const fm_tree *tree)
{
    int64_t sum = 0;
    FM_EACH (member, &tree->members)
        sum = fm_add_known(sum, fm_host_share(member));
    return sum;
}

/* The most that the member can have touched since the previous tick, huge pages aside. */
static int64_t faulted(const fm_host *host, const fm_member *member)
{
    uint64_t faults = member->stat.faults - member->charge.faults_before;
    return (int64_t)FM_MIN(faults, (uint64_t)1 << 32) * host->page_size;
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

static void follow(fm_host *host, const fm_tree *tree, fm_member *member)
{
    fm_charge *charge = &member->charge;
    const fm_member *parent = fm_charge_forked_from(tree, member);
    if (member->new_image) {
        *charge = (fm_charge){0};
        int64_t anon = member->memory.pages[FM_PAGES_ANON];
        charge->inherited = member->stat.forked ? most_inherited(member, parent) : 0;
        /* A forked child is charged what it has surely added, which huge pages may exceed. */
        charge->pages[FM_PAGES_ANON] =
            member->stat.forked ? FM_MIN(anon - charge->inherited, faulted(host, member)) : anon;
        if (parent && parent->memory.high_water > 0) /* which also bounds one that is seen late */
            charge->inherited = FM_MIN(charge->inherited, parent->memory.high_water);
        /* A forked child starts with its parent's size as its mark; an old mark is history. */
        if (member->stat.forked || !(member->recent || member->execs))
            charge->before.high_water = member->memory.high_water;
        host->doubt = fm_add_known(host->doubt, member->memory.resident);
        host->unsettled = CALM_TICKS;
        host->spacing = SPACING_MIN;
        host->newcomers |= parent != NULL;
    }
    charge->borrowed = is_borrowed(member, parent);
    if (charge->borrowed)
        memset(charge->pages, 0, sizeof charge->pages);
    if (member->new_image || charge->borrowed)
        return;
    int64_t drift = faulted(host, member);
    for (int kind = 0; kind < FM_PAGE_KINDS; kind++) {
        int64_t change = member->memory.pages[kind] - charge->before.pages[kind];
        int64_t *sum = change > 0 ? &charge->risen[kind] : &charge->fallen[kind];
        *sum = fm_add_known(*sum, llabs(change));
        if (change < 0 || kind == FM_PAGES_ANON)
            charge->pages[kind] =
                fm_charge_clamp(charge->pages[kind] + change, member->memory.pages[kind]);
        drift += change > 0 && kind == FM_PAGES_ANON ? -change : llabs(change);
    }
    host->doubt = fm_add_known(host->doubt, FM_MAX(drift, 0));
    int64_t growth = FM_MAX(member->memory.resident - charge->before.resident, 0);
    charge->unexplained =
        fm_add_known(charge->unexplained, FM_MAX(faulted(host, member) - growth, 0));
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

static void raise_all(fm_tree *tree)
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

/* Whether that much missing from `used` would move the peak, or distort the timeline. */
static bool is_urgent(const fm_host *host, int64_t used, int64_t missing)
{
    int64_t peak = FM_MAX(host->peak, used);
    return missing > used / 3 || used + missing > peak + peak / 8;
}

/* Its private pages beyond its growth. A page also turns private when the parent copies it, so no
 * more is counted than the child has faulted on. */
static int64_t copied(const fm_host *host, const fm_member *member, int64_t own, int64_t anon)
{
    int64_t inherited = member->charge.inherited, growth = FM_MAX(anon - inherited, 0);
    int64_t touched = (int64_t)FM_MIN(member->stat.faults, (uint64_t)1 << 40) * host->page_size;
    return fm_charge_clamp(FM_MIN(own, touched) - growth, inherited);
}

static void note_copies(const fm_host *host, fm_member *member, const fm_smaps *smaps)
{
    fm_charge *charge = &member->charge;
    int64_t own = smaps->private_dirty - smaps->proportional[FM_PAGES_SHMEM];
    int64_t now = copied(host, member, own, smaps->anon);
    charge->copying = now >= 2 * FM_SOME_COPIES && now - charge->copied >= charge->unexplained / 4;
    charge->copied = now;
    charge->unexplained = 0;
}

/* A worker that has faulted on enough to be read again, or NULL. Each such reading finds its copies
 * larger by a fixed share, or makes the next one rarer. */
static const fm_member *may_be_copying(const fm_host *host, const fm_tree *tree)
{
    FM_EACH (member, &tree->members) {
        const fm_charge *charge = &member->charge;
        int64_t enough = charge->copying ? FM_MAX(FM_SOME_COPIES, charge->copied / 4)
                                         : 3 * FM_SOME_COPIES << 2 * host->vain_pilots;
        if (fm_charge_counts(member) && charge->inherited - charge->copied >= FM_SOME_COPIES &&
            charge->unexplained >= enough)
            return member;
    }
    return NULL;
}

/* Most faults are temporaries, so one worker is read before all are. */
static void judge_pilot(fm_host *host, const fm_tree *tree, const fm_rollup_item *item)
{
    fm_member *member = fm_charge_subject(tree, item);
    if (member && item->rc == 0)
        note_copies(host, member, &item->smaps);
    bool copying = member && member->charge.copying;
    host->vain_pilots = copying ? 0 : FM_MIN(host->vain_pilots + 1, VAIN_PILOTS_MAX);
    host->found_much |= copying;
    host->spacing = copying ? SPACING_MIN : host->spacing;
}

static void note_answer(fm_host *host, const fm_rollup_round *round, int64_t now)
{
    host->answered_at = now;
    host->missing_much = false;
    host->cost = round->cost;
    /* A job of many processes has many cores, and more to lose by a stale figure. */
    host->budget.share = FM_MIN(FM_MAX(0.0005 * ((double)round->items.count - 5), SHARE_MIN), 0.05);
}

static void correct(fm_host *host, fm_tree *tree, const fm_rollup_round *round, int64_t now)
{
    int64_t before = total(tree);
    FM_EACH (item, &round->items) {
        fm_member *member = fm_charge_subject(tree, item);
        host->uncorrected |= member && item->rc == FM_EINPUT;
        if (!member || !family_was_read(tree, round, member))
            continue;
        note_copies(host, member, &item->smaps);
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
    raise_all(tree);

    bool found_something = llabs(total(tree) - before) > before / 32;
    host->spacing = found_something ? SPACING_MIN : FM_MIN(8 * host->spacing, SPACING_MAX);
    host->found_much = is_urgent(host, before, total(tree) - before);
    if (found_something)
        host->false_alarms = 0;
    else if (host->asked_for_others)
        host->false_alarms = FM_MIN(host->false_alarms + 1, FALSE_ALARMS_MAX);
    host->corrected_at = now;
    host->others = FM_UNKNOWN;
    note_answer(host, round, now);
}

/* The doubt stands, and so does whatever the machine's use says is missing. */
static void take_skim(fm_host *host, fm_tree *tree, const fm_rollup_round *round, int64_t now)
{
    fm_skim_apply(tree, round);
    FM_EACH (item, &round->items) {
        fm_member *member = item->skim.parent ? fm_charge_subject(tree, item) : NULL;
        if (!member)
            continue;
        int64_t found = copied(host, member, item->skim.own.anon, item->skim.anon);
        member->charge.copied = FM_MAX(member->charge.copied, found);
    }
    host->doubt = fm_add_known(host->doubt, host->doubt_asked);
    host->skimmed_at = now;
    note_answer(host, round, now);
}

static int64_t shareable(const fm_member *member)
{
    return member->memory.pages[FM_PAGES_FILE] + member->memory.pages[FM_PAGES_SHMEM];
}

/* The most that the member's new mappings can add. The machine's use does not show those that were
 * cached already. */
static int64_t newly_mapped_by(const fm_member *member)
{
    const fm_charge *charge = &member->charge;
    int64_t charged = charge->pages[FM_PAGES_FILE] + charge->pages[FM_PAGES_SHMEM];
    return FM_MAX(shareable(member) - FM_MAX(charge->shareable_asked, charged), 0);
}

static int64_t newly_mapped(const fm_tree *tree)
{
    int64_t sum = 0;
    FM_EACH (member, &tree->members)
        if (fm_charge_counts(member))
            sum = fm_add_known(sum, newly_mapped_by(member));
    return sum;
}

/* The most that a correction could add. It is next to nothing for a job and the shell above it. */
static int64_t uncharged(const fm_tree *tree)
{
    int64_t sum = 0;
    FM_EACH (member, &tree->members)
        if (fm_charge_counts(member))
            sum = fm_add_known(sum, FM_MAX(member->memory.resident - fm_host_share(member), 0));
    return sum;
}

static fm_rollup_item item_for(const fm_member *member)
{
    return (fm_rollup_item){.pid = member->pid,
                            .reader = member->reader,
                            .serial = member->serial,
                            .execs = member->execs};
}

static void ask_for_pilot(fm_host *host, const fm_member *member, int64_t now)
{
    host->budget.burst = URGENT_BURST;
    fm_rollup_round *round =
        fm_budget_allows(&host->budget, now) ? fm_rollup_take(host->rollup) : NULL;
    if (!round)
        return;
    round->items.count = 0;
    round->skim = false;
    host->asked =
        FM_PUSH(&round->items, item_for(member)) == 0 && fm_rollup_begin(host->rollup) == 0;
}

/* Whether the budget has saved up for a correction, were that its only use. */
static bool has_earned(const fm_host *host, const fm_tree *tree, int64_t time)
{
    double cost = 0;
    FM_EACH (member, &tree->members)
        cost +=
            fm_charge_counts(member) ? (double)member->memory.resident / FM_GIB * COST_PER_GIB : 0;
    return cost <= ROUTINE_BURST + (double)time * host->budget.share;
}

/* New workers are skimmed, unless a correction is paid for or another process needs one. */
static bool plan_skim(const fm_host *host, const fm_tree *tree, fm_rollup_round *round, int64_t now)
{
    if (!host->newcomers || host->found_much ||
        has_earned(host, tree, (now - host->corrected_at) / 2) ||
        !fm_skim_plan(round, tree, total(tree)))
        return false;
    int64_t elsewhere = 0;
    FM_EACH (item, &round->items)
        if (!item->skim.parent)
            elsewhere = fm_add_known(elsewhere, newly_mapped_by(fm_tree_find(tree, item->pid)));
    return elsewhere <= total(tree) / 32;
}

static void ask_for_correction(fm_host *host, fm_tree *tree, int64_t now)
{
    if (host->unsettled && host->waited++ < WAITING_TICKS_MAX)
        return;
    const fm_member *suspect = may_be_copying(host, tree);
    bool copying = suspect && suspect->charge.copying;
    if (copying)
        host->spacing = SPACING_MIN;
    bool urgent = copying || host->found_much || host->missing_much ||
                  is_urgent(host, total(tree), newly_mapped(tree));
    host->budget.burst = urgent ? URGENT_BURST : ROUTINE_BURST;
    int64_t doubt = FM_MIN(host->doubt, uncharged(tree));
    bool skim_serves = host->skimmed_at > host->corrected_at && !urgent && !host->newcomers &&
                       !has_earned(host, tree, now - host->corrected_at);
    if (host->asked || tree->members.count < 2 || doubt < FM_MAX(LEAST_DOUBT, total(tree) / 128) ||
        skim_serves || now < host->answered_at + host->cost * host->spacing ||
        !fm_budget_allows(&host->budget, now)) {
        if (suspect && !copying && !host->asked)
            ask_for_pilot(host, suspect, now);
        return;
    }
    fm_rollup_round *round = fm_rollup_take(host->rollup);
    if (!round || FM_RESERVE(&round->items, tree->members.count) < 0)
        return;
    round->items.count = 0;
    FM_EACH (member, &tree->members)
        if (fm_charge_counts(member))
            round->items.items[round->items.count++] = item_for(member);
    round->skim = !copying && plan_skim(host, tree, round, now);
    FM_EACH (member, &tree->members) {
        memset(member->charge.risen, 0, sizeof member->charge.risen);
        memset(member->charge.fallen, 0, sizeof member->charge.fallen);
        member->charge.in_round = fm_charge_counts(member);
        member->charge.shareable_asked = shareable(member);
    }
    if (round->items.count < 2)
        return;
    host->asked = fm_rollup_begin(host->rollup) == 0;
    host->uncorrected |= !host->asked;
    host->doubt_asked = host->doubt;
    host->doubt = 0;
    host->newcomers = false;
    host->waited = 0;
    host->asked_for_others = host->missing_much;
}

/* The member's charge at the moment its high-water mark rose since the previous tick, or 0. */
static int64_t spike(const fm_host *host, const fm_member *member, const int64_t *job_pages)
{
    const fm_charge *charge = &member->charge;
    if (member->memory.high_water <= charge->before.high_water)
        return 0;
    bool shrank = charge->before.resident > member->memory.resident;
    const fm_proc_memory *nearest = shrank ? &charge->before : &member->memory;
    int64_t excess = member->memory.high_water - nearest->resident;
    /* It may have mapped what another member holds. File pages come many to a fault. */
    if (faulted(host, member) < excess / 2)
        excess -= FM_MAX(job_pages[FM_PAGES_FILE] - nearest->pages[FM_PAGES_FILE], 0);
    excess -= FM_MAX(job_pages[FM_PAGES_SHMEM] - nearest->pages[FM_PAGES_SHMEM], 0);
    return (shrank ? charge->used_before : fm_host_share(member)) + FM_MAX(excess, 0);
}

/* Two spikes need not have coincided, so only the largest counts, on top of what the other
 * members held at both ticks. */
static int64_t highest(const fm_host *host, const fm_tree *tree)
{
    int64_t job_pages[FM_PAGE_KINDS] = {0}, held = 0, most = 0;
    FM_EACH (member, &tree->members)
        for (int kind = 0; kind < FM_PAGE_KINDS && fm_charge_counts(member); kind++)
            job_pages[kind] = fm_add_known(job_pages[kind], member->charge.pages[kind]);
    FM_EACH (member, &tree->members) {
        if (!fm_charge_counts(member))
            continue;
        int64_t least = FM_MIN(member->charge.used_before, fm_host_share(member));
        int64_t above = spike(host, member, job_pages) - least;
        held = fm_add_known(held, least);
        most = FM_MAX(most, above);
    }
    return fm_add_known(held, most);
}

void fm_host_compare(fm_host *host, const fm_tree *tree, int64_t everyone, int64_t anonymous)
{
    host->missing_much = !fm_known(everyone); /* nothing can rule it out */
    if (!fm_known(everyone) || !fm_known(host->used))
        return;
    /* Mapped files are in `used` alone, so the difference is kept above zero by an offset. */
    int64_t others = FM_BYTES_MAX + everyone - host->used;
    if (fm_known(anonymous)) {
        others = FM_BYTES_MAX + anonymous;
        FM_EACH (member, &tree->members)
            others -= fm_charge_counts(member) ? member->charge.pages[FM_PAGES_ANON] : 0;
    }
    if (!fm_known(host->others) || others < host->others)
        host->others = others;
    int64_t missing =
        FM_MIN((others - host->others) >> host->false_alarms, FM_MIN(host->doubt, uncharged(tree)));
    if (missing > host->used / 8)
        host->spacing = SPACING_MIN;
    host->missing_much = is_urgent(host, host->used, missing);
}

void fm_host_prepare(fm_host *host)
{
    host->answer = host->asked ? fm_rollup_take(host->rollup) : NULL;
}

void fm_host_update(fm_host *host, fm_tree *tree, int64_t now)
{
    bool readable = true;
    host->unsettled -= host->unsettled > 0;
    FM_EACH (member, &tree->members) {
        readable &= !member->living || member->readable;
        if (member->living && member->shown)
            follow(host, tree, member);
    }
    if (tree->any_ended) {
        host->unsettled = CALM_TICKS;
        host->doubt = FM_BYTES_MAX;
        host->spacing = SPACING_MIN;
    }
    raise_all(tree);
    if (host->answer) {
        if (host->answer->items.count == 1)
            judge_pilot(host, tree, host->answer->items.items);
        else if (host->answer->skim)
            take_skim(host, tree, host->answer, now);
        else
            correct(host, tree, host->answer, now);
        /* Skims get half of the budget, and leave the rest to save up for a correction. */
        fm_budget_spend(&host->budget, now, host->answer->cost * (host->answer->skim ? 2 : 1));
        host->asked = false;
    }
    int64_t used = total(tree), high = highest(host, tree);
    bool known = readable && tree->options.root_pid;
    host->used = known ? used : FM_UNKNOWN;
    host->used_high = known ? FM_MAX(used, high) : FM_UNKNOWN;
    host->peak = FM_MAX(host->peak, used);
    FM_EACH (member, &tree->members) {
        if (tree->members.count == 1) /* alone, it is charged in full */
            member->charge.shareable_asked = shareable(member);
        member->charge.before = member->memory;
        member->charge.faults_before = member->stat.faults;
        member->charge.used_before = fm_host_share(member);
    }
    if (readable)
        ask_for_correction(host, tree, now);
}
