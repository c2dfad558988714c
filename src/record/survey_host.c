/* Decides when the members' charges are worth a correction, within a share of a core. */
#include "record/survey_host.h"

#include <string.h>
#include <unistd.h>

#include "record/survey_charge.h"
#include "record/survey_correct.h"
#include "record/survey_skim.h"

enum {
    /* Corrections are this many times their cost apart: the first while they find something,
     * growing to the second while they do not. */
    SPACING_MIN = 8,
    SPACING_MAX = 1000,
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

/* Whether that much missing from `used` would move the peak, or distort the timeline. */
static bool is_urgent(const fm_host *host, int64_t used, int64_t missing)
{
    int64_t peak = FM_MAX(host->peak, used);
    return missing > used / 3 || used + missing > peak + peak / 8;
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
        fm_correct_copies(member, &item->smaps, host->page_size);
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
    int64_t before = fm_charge_total(tree);
    host->uncorrected |= !fm_correct_apply(tree, round, host->page_size);
    bool found_something = llabs(fm_charge_total(tree) - before) > before / 32;
    host->spacing = found_something ? SPACING_MIN : FM_MIN(8 * host->spacing, SPACING_MAX);
    host->found_much = is_urgent(host, before, fm_charge_total(tree) - before);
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
    fm_correct_apply_skim(tree, round, host->page_size);
    host->doubt = fm_add_known(host->doubt, host->doubt_asked);
    host->skimmed_at = now;
    note_answer(host, round, now);
}

/* The most that the member's new mappings can add. The machine's use does not show those that were
 * cached already. */
static int64_t newly_mapped_by(const fm_member *member)
{
    const fm_charge *charge = &member->charge;
    int64_t charged = charge->pages[FM_PAGES_FILE] + charge->pages[FM_PAGES_SHMEM];
    return FM_MAX(fm_charge_shareable(member) - FM_MAX(charge->shareable_asked, charged), 0);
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
            sum = fm_add_known(sum, FM_MAX(member->memory.resident - fm_charge_share(member), 0));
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
        !fm_skim_plan(round, tree, fm_charge_total(tree)))
        return false;
    int64_t elsewhere = 0;
    FM_EACH (item, &round->items)
        if (!item->skim.parent)
            elsewhere = fm_add_known(elsewhere, newly_mapped_by(fm_tree_find(tree, item->pid)));
    return elsewhere <= fm_charge_total(tree) / 32;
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
                  is_urgent(host, fm_charge_total(tree), newly_mapped(tree));
    host->budget.burst = urgent ? URGENT_BURST : ROUTINE_BURST;
    int64_t doubt = FM_MIN(host->doubt, uncharged(tree));
    bool skim_serves = host->skimmed_at > host->corrected_at && !urgent && !host->newcomers &&
                       !has_earned(host, tree, now - host->corrected_at);
    if (host->asked || tree->members.count < 2 ||
        doubt < FM_MAX(LEAST_DOUBT, fm_charge_total(tree) / 128) || skim_serves ||
        now < host->answered_at + host->cost * host->spacing ||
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
        member->charge.shareable_asked = fm_charge_shareable(member);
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

static void follow(fm_host *host, const fm_tree *tree, fm_member *member)
{
    host->doubt = fm_add_known(host->doubt, fm_charge_follow(tree, member, host->page_size));
    if (!member->new_image)
        return;
    host->unsettled = CALM_TICKS;
    host->spacing = SPACING_MIN;
    host->newcomers |= fm_charge_forked_from(tree, member) != NULL;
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
    fm_charge_raise(tree);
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
    int64_t used = fm_charge_total(tree), high = fm_charge_highest(tree, host->page_size);
    bool known = readable && tree->options.root_pid;
    host->used = known ? used : FM_UNKNOWN;
    host->used_high = known ? FM_MAX(used, high) : FM_UNKNOWN;
    host->peak = FM_MAX(host->peak, used);
    fm_charge_close(tree);
    if (readable)
        ask_for_correction(host, tree, now);
}
