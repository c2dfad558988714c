#include "record/books.h"

#include "base/clock.h"

/* Runs its body for each space of each ledger that belongs to an account. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarators */
#define EACH_SLOT(tenant, slot, books, index)                                                      \
    FM_EACH (tenant, &(books)->tenants)                                                            \
        for (uint32_t slot = 0; slot < (*(tenant))->slot_count; slot++)                            \
            if ((*(tenant))->slots[slot].account == (index))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Which of a ledger site's values a moment takes. */
typedef enum choice {
    BEFORE,
    NOW,
    NOTHING,
    AT_PEAK,
    AT_REFUSAL,
    AT_END
} choice;

int fm_books_account(uint32_t *out, fm_books *books, uint32_t space, bool mapped)
{
    for (*out = 0; *out < books->accounts.count; ++*out)
        if (books->accounts.items[*out].space == space &&
            books->accounts.items[*out].mapped == mapped)
            return 0;
    return FM_PUSH(&books->accounts, (fm_account){.space = space, .mapped = mapped});
}

static int total_of(fm_site_total **out, fm_books *books, fm_recording *recording,
                    fm_tenant *tenant, uint32_t index, uint32_t account)
{
    uint32_t site;
    FM_TRY(
        fm_tenant_site_of(&site, tenant, recording, index, books->accounts.items[account].space));
    FM_TRY(FM_EXTEND(&books->totals, recording->session->sites.count));
    *out = &books->totals.items[site];
    return 0;
}

/* Replaces a part of a sum. Only a ledger that was scribbled on can reach either bound. */
static int64_t exchange(int64_t sum, int64_t old, int64_t value)
{
    return FM_MIN(FM_MAX(sum - old + value, 0), FM_BYTES_MAX);
}

/* Makes the scratch totals show the chosen values of one slot in place of those counted. */
static int substitute(fm_books *books, fm_recording *recording, fm_tenant *tenant, uint32_t slot,
                      choice chosen)
{
    const fm_ledger_view *view = tenant->view;
    size_t count = chosen == BEFORE ? 0 : chosen == NOW ? view->changed_count : view->site_count;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = chosen == NOW ? view->changed[i] : (uint32_t)i;
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, index);
        const int64_t values[] = {0, site.live, 0, site.at_peak, site.at_refusal, site.at_end};
        int64_t counted = tenant->sites.items[index].live;
        if (site.space != slot || values[chosen] == counted)
            continue;
        fm_site_total *total;
        FM_TRY(total_of(&total, books, recording, tenant, index, tenant->slots[slot].account));
        total->scratch = exchange(total->scratch, counted, values[chosen]);
    }
    return 0;
}

static void begin_moment(fm_books *books)
{
    FM_EACH (total, &books->totals)
        total->scratch = total->live;
}

static int store_moment(fm_books *books, fm_recording *recording, uint32_t index, fm_moment moment)
{
    const fm_account *account = &books->accounts.items[index];
    for (uint32_t i = 0; i < books->totals.count; i++) {
        const fm_site *site = &recording->session->sites.items[i];
        if (site->space == account->space && !(site->flags & FM_SITE_MAPPED) == !account->mapped)
            FM_TRY(
                fm_encoder_moment(recording->encoder, i, moment, books->totals.items[i].scratch));
    }
    return 0;
}

int fm_books_freeze(fm_books *books, fm_recording *recording, uint32_t account, fm_moment moment,
                    const fm_tenant *star)
{
    begin_moment(books);
    EACH_SLOT (tenant, slot, books, account) {
        /* One that has only just gone was there for an OOM or an end, and may be its victim. */
        bool unseen = (*tenant)->fresh || (star && star->fresh); /* they may never have met */
        unseen &= !(moment == FM_AT_OOM && star && star->view->process.parent == (*tenant)->pid);
        bool passed_through = (*tenant)->replaced || ((*tenant)->gone && unseen);
        choice chosen = *tenant != star && passed_through ? NOTHING : NOW;
        /* One that the OOM brought down may have freed everything by this tick. */
        if (moment == FM_AT_OOM && *tenant == star)
            chosen = AT_REFUSAL;
        else if (chosen == NOW && (moment == FM_AT_END ? (*tenant)->ended : (*tenant)->ending))
            chosen = AT_END;
        FM_TRY(substitute(books, recording, *tenant, slot, chosen));
    }
    return store_moment(books, recording, account, moment);
}

typedef struct scratch_pad {
    const fm_books *books;
    const fm_site *first;
} scratch_pad;

static int64_t scratch_of(const fm_site *site, const void *context)
{
    const scratch_pad *pad = context;
    size_t index = (size_t)(site - pad->first);
    return index < pad->books->totals.count ? pad->books->totals.items[index].scratch : 0;
}

int fm_books_lines_of(fm_lines *out, fm_books *books, fm_recording *recording, fm_tenant *tenant)
{
    uint32_t account = tenant->slots[FM_LEDGER_HOST].account;
    FM_EACH (total, &books->totals)
        total->scratch = 0;
    for (uint32_t i = 0; i < tenant->view->site_count && account != FM_NONE; i++) {
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, i);
        if (site.space != FM_LEDGER_HOST || !site.live)
            continue;
        fm_site_total *total;
        FM_TRY(total_of(&total, books, recording, tenant, i, account));
        total->scratch = exchange(total->scratch, 0, site.live);
    }
    scratch_pad pad = {books, recording->session->sites.items};
    return fm_lines_by(out, recording->session, recording->host, scratch_of, &pad);
}

static int64_t allocated_now(const fm_tenant *tenant, uint32_t slot)
{
    return tenant->gone ? 0 : tenant->view->spaces[slot].allocated;
}

static int64_t reserved_now(const fm_tenant *tenant, uint32_t slot)
{
    return tenant->gone || tenant->vanished ? 0 : FM_MAX(tenant->view->spaces[slot].reserved, 0);
}

/* A reading, unless the process is known to have dipped well below it. Slight dips are ignored,
 * because the lines are known only as they were read. */
static int64_t allowing_for_dip(int64_t reading, int64_t low)
{
    return low < reading - reading / 64 ? low : reading;
}

/* Memory that merely changed hands must not count twice, whether it did so while the ledgers were
 * being read one after another, or between two ticks. With `early`, some ledger peaked while
 * the previous tick was still reading the others, so that tick's interval counts too. */
static void weigh(fm_tenant *tenant, uint32_t slot, bool alone, bool early)
{
    fm_slot *state = &tenant->slots[slot];
    state->held = tenant->vanished ? 0 : allocated_now(tenant, slot);
    if (!alone)
        state->held =
            allowing_for_dip(state->held, fm_ledger_held_since_poll(tenant->ledger, slot));
    int64_t steady = allowing_for_dip(FM_MIN(state->allocated, state->held),
                                      tenant->view->spaces[slot].allocated_low);
    state->least = early && !alone ? FM_MIN(steady, state->steady) : steady;
    state->steady = steady;
}

int64_t fm_books_least_reserved(const fm_tenant *tenant, uint32_t slot)
{
    return FM_MIN(tenant->slots[slot].reserved, reserved_now(tenant, slot));
}

/* `star` is the slot whose own peak was the job's, or NULL if the job's was this very tick. */
static int freeze_peak(fm_books *books, fm_recording *recording, uint32_t account,
                       const fm_slot *star)
{
    begin_moment(books);
    EACH_SLOT (tenant, slot, books, account) {
        const fm_slot *state = &(*tenant)->slots[slot];
        int64_t now = allocated_now(*tenant, slot);
        choice chosen = star && state->allocated < now ? BEFORE : NOW;
        int64_t reading = chosen == BEFORE ? state->allocated : now;
        if (state == star)
            chosen = AT_PEAK;
        else if ((*tenant)->gone || (star ? state->least : state->held) < reading / 2)
            chosen = NOTHING;
        FM_TRY(substitute(books, recording, *tenant, slot, chosen));
    }
    return store_moment(books, recording, account, FM_AT_PEAK);
}

static void sum_reserved(fm_books *books, uint32_t index)
{
    int64_t now = 0, throughout = 0, rise = 0;
    bool known = false;
    EACH_SLOT (tenant, slot, books, index) {
        const fm_ledger_space *space = &(*tenant)->view->spaces[slot];
        known |= fm_known(space->reserved);
        now = fm_add_known(now, reserved_now(*tenant, slot));
        throughout = fm_add_known(throughout, fm_books_least_reserved(*tenant, slot));
        rise = FM_MAX(rise, space->reserved_high - fm_books_least_reserved(*tenant, slot));
    }
    fm_account *account = &books->accounts.items[index];
    account->has_pool |= known;
    account->least_reserved = throughout;
    account->reserved = account->has_pool
                            ? (fm_reading){now, FM_MAX(now, fm_add_known(throughout, rise))}
                            : FM_NO_READING;
}

static int sum_allocated(fm_books *books, fm_recording *recording, uint32_t index)
{
    int64_t now = 0, throughout = 0, rise = 0, frozen_rise = FM_UNKNOWN;
    const fm_slot *star = NULL;
    size_t holders = 0;
    bool early = false;
    EACH_SLOT (tenant, slot, books, index) {
        const fm_ledger_space *space = &(*tenant)->view->spaces[slot];
        early |= space->peak_moved && space->peak_ns <= books->polled;
        holders++;
    }
    EACH_SLOT (tenant, slot, books, index) {
        const fm_ledger_space *space = &(*tenant)->view->spaces[slot];
        weigh(*tenant, slot, holders == 1, early);
        int64_t least = (*tenant)->slots[slot].least;
        now = fm_add_known(now, (*tenant)->slots[slot].held);
        throughout = fm_add_known(throughout, least);
        rise = FM_MAX(rise, space->allocated_high - least);
        if (space->peak_moved && space->peak - least > frozen_rise) {
            frozen_rise = space->peak - least;
            star = &(*tenant)->slots[slot];
        }
    }

    /* A ledger that is read while it grows may give lines that are a little apart in time, so its
     * own peak wins a tie: what it froze holds still. */
    fm_account *account = &books->accounts.items[index];
    int64_t starred = star ? fm_add_known(throughout, frozen_rise) : FM_UNKNOWN;
    int64_t highest = FM_MAX(now, starred);
    if (highest > account->peak || (star && starred == account->peak && holders == 1)) {
        account->peak = highest;
        FM_TRY(freeze_peak(books, recording, index, starred >= now ? star : NULL));
    }
    int64_t high = FM_MAX(highest, FM_MIN(fm_add_known(throughout, rise), account->peak));
    account->allocated = (fm_reading){now, high};
    account->least = throughout;

    EACH_SLOT (tenant, slot, books, index)
        fm_ledger_peak_watch((*tenant)->ledger, slot,
                             account->peak - FM_MAX(now - (*tenant)->slots[slot].held, 0));
    return 0;
}

int fm_books_open(fm_books *books, fm_recording *recording)
{
    int64_t polled = fm_recording_is_slow(recording) ? fm_clock_steady() : FM_UNKNOWN;
    for (uint32_t i = 0; i < books->accounts.count; i++) {
        FM_TRY(sum_allocated(books, recording, i));
        sum_reserved(books, i);
    }
    books->polled = polled;
    return 0;
}

static int take_site(fm_books *books, fm_recording *recording, fm_tenant *tenant, uint32_t index)
{
    fm_ledger_site site;
    fm_ledger_site_get(&site, tenant->ledger, index);
    uint32_t account = tenant->slots[site.space].account;
    int64_t counted = tenant->sites.items[index].live, live = tenant->gone ? 0 : site.live;
    if (account == FM_NONE || (live == counted && site.high <= live))
        return 0;
    fm_site_total *total;
    FM_TRY(total_of(&total, books, recording, tenant, index, account));
    total->live = exchange(total->live, counted, live);
    total->high = FM_MAX(total->high, site.high);
    tenant->sites.items[index].live = live;
    if (total->touched)
        return 0;
    total->touched = true;
    return FM_PUSH(&books->touched, (uint32_t)(total - books->totals.items));
}

/* One card has two slots when a polled pool sits beside PyTorch's: the first speaks for both. */
static int give_share(const fm_books *books, fm_recording *recording, const fm_tenant *tenant,
                      uint32_t first)
{
    uint32_t account = tenant->slots[first].account;
    int64_t allocated = 0, reserved = FM_UNKNOWN, allocated_rise = 0, reserved_rise = 0;
    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        const fm_ledger_space *space = &tenant->view->spaces[slot];
        if (tenant->slots[slot].account != account)
            continue;
        if (slot < first)
            return 0;
        allocated = fm_add_known(allocated, allocated_now(tenant, slot));
        allocated_rise =
            FM_MAX(allocated_rise, space->allocated_high - allocated_now(tenant, slot));
        if (fm_known(space->reserved))
            reserved = fm_add_known(reserved, reserved_now(tenant, slot));
        reserved_rise = FM_MAX(reserved_rise, space->reserved_high - reserved_now(tenant, slot));
    }
    uint32_t where = books->accounts.items[account].space;
    FM_TRY(fm_recording_share(recording, tenant->process, where, FM_ALLOCATED,
                              (fm_reading){allocated, allocated + allocated_rise}));
    if (!fm_known(reserved))
        return 0;
    return fm_recording_share(recording, tenant->process, where, FM_RESERVED,
                              (fm_reading){reserved, reserved + reserved_rise});
}

static int take_tenant(fm_books *books, fm_recording *recording, fm_tenant *tenant)
{
    const fm_ledger_view *view = tenant->view;
    size_t count = tenant->gone ? view->site_count : view->changed_count;
    for (size_t i = 0; i < count; i++)
        FM_TRY(take_site(books, recording, tenant, tenant->gone ? (uint32_t)i : view->changed[i]));

    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        fm_slot *state = &tenant->slots[slot];
        state->allocated = allocated_now(tenant, slot);
        state->reserved = reserved_now(tenant, slot);
        if (state->account == FM_NONE || slot == FM_LEDGER_MAPPED || tenant->replaced)
            continue;
        FM_TRY(give_share(books, recording, tenant, slot));
    }
    tenant->fresh = false;
    return 0;
}

int fm_books_close(fm_books *books, fm_recording *recording)
{
    FM_EACH (tenant, &books->tenants)
        FM_TRY(take_tenant(books, recording, *tenant));
    FM_EACH (site, &books->touched) {
        fm_site_total *total = &books->totals.items[*site];
        FM_TRY(fm_encoder_site(recording->encoder, *site, total->live, total->high));
        total->high = 0;
        total->touched = false;
    }
    books->touched.count = 0;

    size_t kept = 0;
    FM_EACH (tenant, &books->tenants) {
        if ((*tenant)->gone)
            fm_tenant_free(*tenant);
        else
            books->tenants.items[kept++] = *tenant;
    }
    books->tenants.count = kept;
    return 0;
}

void fm_books_free(fm_books *books)
{
    FM_EACH (tenant, &books->tenants)
        fm_tenant_free(*tenant);
    FM_RELEASE(&books->tenants);
    FM_RELEASE(&books->accounts);
    FM_RELEASE(&books->totals);
    FM_RELEASE(&books->touched);
}
