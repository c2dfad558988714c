#include "record/phasing.h"

#include <string.h>

#include "base/clock.h"
#include "ledger/annex.h"
#include "model/phases.h"

enum {
    READ_TRIES = 64
};

static int name_phases(fm_tenant *tenant, const fm_annex *annex, fm_session *session)
{
    uint32_t count = FM_SHARED_LOAD(annex->phase_count);
    for (size_t i = tenant->phases.count; i < count && i < FM_ANNEX_PHASES; i++) {
        const fm_shared_phase *shared = &annex->phases[i];
        char name[FM_PHASE_NAME_MAX];
        fm_shared_text(name, shared->name, sizeof name);
        uint32_t parent = FM_SHARED_LOAD(shared->parent), phase;
        parent = parent < tenant->phases.count ? tenant->phases.items[parent].phase : FM_NONE;
        bool full = tenant->phases.count == FM_ANNEX_PHASES - 1 ||
                    session->phases.count >= FM_CAPTURE_PHASES - 1;
        if (full)
            FM_TRY(fm_session_note(session, true,
                                   "There are too many phases with different names: the later "
                                   "ones are counted together as " FM_OTHER_PHASE "."));
        FM_TRY(fm_session_phase(&phase, session, full ? FM_NONE : parent,
                                full ? FM_OTHER_PHASE : name));
        FM_TRY(FM_PUSH(&tenant->phases, (fm_tenant_phase){.phase = phase}));
    }
    return 0;
}

static int raise_peak(fm_phasing *phasing, fm_recording *recording, uint32_t phase, uint32_t space,
                      fm_level level, int64_t value)
{
    fm_session *session = recording->session;
    uint32_t index = fm_map_get(&phasing->peak_index, fm_map_pair(phase, space));
    if (index == FM_NONE) {
        if (!fm_known(value) || session->phase_peaks.count == FM_CAPTURE_PHASE_PEAKS)
            return 0;
        index = (uint32_t)session->phase_peaks.count;
        FM_TRY(FM_PUSH(&session->phase_peaks, fm_phase_peak_blank(phase, space)));
        FM_TRY(fm_map_put(&phasing->peak_index, fm_map_pair(phase, space), index));
    }
    int64_t *peak = &session->phase_peaks.items[index].levels[level];
    if (value <= *peak)
        return 0;
    *peak = value;
    return fm_encoder_touch(recording->encoder, FM_RECORD_PHASE_PEAK, index);
}

/* One phase of one ledger, as of one instant. */
typedef struct reading {
    uint64_t sequence;
    fm_shared_tally tally;
    fm_totals high[FM_LEDGER_SPACES];
} reading;

/* A writer that died in mid-update never settles, so the last try stands for a dead one. */
static bool read_phase(reading *out, fm_tenant *tenant, const fm_shared_phase *shared)
{
    const fm_shared_header *header = fm_ledger_header(tenant->ledger);
    for (int tries = 0; tries < READ_TRIES; tries++) {
        out->sequence = FM_SHARED_LOAD(shared->sequence);
        memcpy(&out->tally, &shared->tally, sizeof out->tally);
        for (uint32_t i = 0; i < tenant->slot_count; i++) {
            fm_totals since = {FM_UNKNOWN, FM_UNKNOWN};
            if (out->tally.open > 0) /* first: the writer moves it into the phase's own */
                since = (fm_totals){FM_SHARED_LOAD(header->spaces[i].phase_allocated_high),
                                    FM_SHARED_LOAD(header->spaces[i].phase_reserved_high)};
            fm_totals own = {FM_SHARED_LOAD(shared->high[i].allocated),
                             FM_SHARED_LOAD(shared->high[i].reserved)};
            out->high[i] = (fm_totals){fm_shared_amount(FM_MAX(since.allocated, own.allocated)),
                                       fm_shared_amount(FM_MAX(since.reserved, own.reserved))};
        }
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (out->sequence % 2 == 0 && out->sequence == FM_SHARED_LOAD(shared->sequence))
            return true;
    }
    return tenant->gone;
}

static void clear_mark(int64_t *mark, int64_t read)
{
    int64_t value = FM_SHARED_LOAD(*mark);
    if (fm_known(value) && value <= read)
        __atomic_compare_exchange_n(mark, &value, FM_UNKNOWN, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_RELAXED);
}

/* A later, lower high can still be the phase's peak, beside processes that have grown. */
static void clear_highs(fm_shared_phase *shared, const fm_tenant *tenant, const reading *read)
{
    for (uint32_t i = 0; i < tenant->slot_count; i++) {
        clear_mark(&shared->high[i].allocated, read->high[i].allocated);
        clear_mark(&shared->high[i].reserved, read->high[i].reserved);
    }
}

/* The driver charges at least the pool, though it may be read too seldom to show it. */
static int64_t used_now(const fm_recording *recording, const fm_slot *state, uint32_t slot,
                        bool throughout, int64_t pool)
{
    const fm_survey_view *view = recording->view;
    if (slot == FM_LEDGER_HOST)
        return throughout ? view->host.used_high : view->host.used;
    int64_t used = state->gpu < 0 ? FM_UNKNOWN : view->gpus[state->gpu].used;
    return fm_known(used) ? FM_MAX(used, pool) : FM_UNKNOWN;
}

/* A process's own high is exact. The others add what they held all through the tick. */
static int take_peaks(fm_phasing *phasing, const fm_books *books, fm_recording *recording,
                      const fm_tenant *tenant, fm_tenant_phase *known, const reading *now)
{
    int64_t opened = now->tally.open > 0 && !tenant->gone ? now->tally.opened_ns : INT64_MAX;
    bool open = opened <= recording->began;
    bool throughout = opened <= recording->began_before;
    bool entered = now->tally.entries > known->entries;
    /* A driver's reading may be a tick old, so a phase that lasts longer waits for the next. */
    bool brief = known->entries && known->time / known->entries < 2 * recording->session->interval;
    FM_TRY(FM_EXTEND(&known->high, 2 * (size_t)tenant->slot_count));
    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        const fm_slot *state = &tenant->slots[slot];
        if (state->account == FM_NONE || slot == FM_LEDGER_MAPPED)
            continue;
        const fm_account *account = &books->accounts.items[state->account];
        const fm_ledger_space *space = &tenant->view->spaces[slot];
        const fm_reading sums[] = {account->allocated, account->reserved};
        const int64_t highs[] = {now->high[slot].allocated, now->high[slot].reserved};
        const int64_t polled[] = {space->allocated_high, space->reserved_high};
        const int64_t others[] = {account->least - state->least,
                                  account->least_reserved - fm_books_least_reserved(tenant, slot)};
        for (fm_level level = FM_ALLOCATED; level <= FM_RESERVED; level++) {
            int64_t *before = &known->high.items[2 * slot + level];
            int64_t peak = throughout ? sums[level].high : FM_UNKNOWN;
            /* A high from before or after the polls' interval did not meet the others' figures. */
            if (fm_known(highs[level]) && (entered || highs[level] >= *before)) {
                int64_t sum =
                    fm_add_known(FM_MIN(highs[level], polled[level]), FM_MAX(others[level], 0));
                peak = FM_MAX(peak, FM_MAX(highs[level], FM_MIN(sum, sums[level].high)));
            }
            *before = highs[level] + 1;
            FM_TRY(raise_peak(phasing, recording, known->phase, account->space, level, peak));
        }
        if (open && (throughout || brief || slot == FM_LEDGER_HOST))
            FM_TRY(raise_peak(phasing, recording, known->phase, account->space, FM_USED,
                              used_now(recording, state, slot, throughout,
                                       FM_MIN(highs[FM_RESERVED], space->reserved_high))));
    }
    return 0;
}

static int64_t time_spent(const fm_shared_tally *tally, int64_t open, int64_t now, int64_t origin)
{
    uint64_t running = (uint64_t)open * (uint64_t)now - tally->open_starts;
    bool plausible = open && running / (uint64_t)open <= (uint64_t)(now - origin);
    return fm_add_known(FM_MAX(fm_shared_amount(tally->closed_ns), 0),
                        plausible ? fm_shared_amount((int64_t)running) : 0);
}

static int take_tally(fm_recording *recording, const fm_tenant *tenant, fm_tenant_phase *known,
                      const fm_shared_tally *tally)
{
    fm_phase *phase = &recording->session->phases.items[known->phase];
    int64_t entries = FM_MAX(fm_shared_amount(tally->entries), known->entries);
    int64_t open = FM_MIN(FM_MAX(tally->open, 0), entries);
    int64_t time = time_spent(tally, open, fm_clock_steady(), tenant->view->process.created_ns);
    time = tally->open > 0 ? FM_MAX(time, known->time) : time;
    phase->count = fm_add_known(phase->count, entries - known->entries);
    phase->time = fm_shared_amount(FM_MAX(phase->time, 0) + time - known->time);
    phase->open = fm_shared_amount(phase->open + open - known->open);
    known->entries = entries;
    known->time = time;
    known->open = open;
    return fm_encoder_touch(recording->encoder, FM_RECORD_PHASE, known->phase);
}

int fm_phasing_update(fm_phasing *phasing, fm_books *books, fm_recording *recording)
{
    FM_EACH (entry, &books->tenants) {
        fm_tenant *tenant = *entry;
        fm_annex *annex = fm_ledger_annex(tenant->ledger);
        if (!annex)
            continue;
        FM_TRY(name_phases(tenant, annex, recording->session));
        for (size_t i = 0; i < tenant->phases.count; i++) {
            fm_tenant_phase *known = &tenant->phases.items[i];
            reading now;
            bool quiet = !known->open && known->slots == tenant->slot_count &&
                         known->sequence == FM_SHARED_LOAD(annex->phases[i].sequence);
            if (quiet || !read_phase(&now, tenant, &annex->phases[i]))
                continue;
            clear_highs(&annex->phases[i], tenant, &now);
            known->sequence = now.sequence;
            known->slots = tenant->slot_count;
            FM_TRY(take_peaks(phasing, books, recording, tenant, known, &now));
            FM_TRY(take_tally(recording, tenant, known, &now.tally));
        }
        FM_TRY(fm_phasing_spans(phasing, tenant, recording));
    }
    return 0;
}

void fm_phasing_free(fm_phasing *phasing)
{
    fm_map_free(&phasing->peak_index);
    FM_RELEASE(&phasing->held);
}
