/* A census pauses the job, so each needs a reason, and a process has a bounded number of them. */
#include "record/errands.h"

#include <string.h>

#include "ledger/annex.h"

#define WINDOW (100 * FM_MILLISECOND)
#define FIRST_GAP (400 * FM_MILLISECOND)
#define LULL (2 * FM_SECOND)
#define LEAST_RISE (64 * FM_KIB)
#define LEAST_GROWTH (4 * FM_MIB)
#define LEAST_UNSEEN (32 * FM_MIB)
#define POOLS_EVERY (250 * FM_MILLISECOND)
#define SILENCE FM_SECOND /* how long a card may be in use before PyTorch first reports it */
enum {
    RISES = 2,           /* that make growth sustained */
    EAGER_CENSUSES = 24, /* after which a lull no longer shortens the gap */
    GROWTH_CENSUSES = 48,
    UNSEEN_RISES = 8, /* a library that starts up is quicker */
    UNSEEN_CENSUSES = 12,
    REFUSAL_CENSUSES = 4,
    LIMIT_CENSUSES = 2, /* for each space: at 90%, and at 97% */
};

void fm_errands_allow(fm_ledger *ledger)
{
    FM_SHARED_STORE(fm_ledger_header(ledger)->desk.allowed, true);
}

/* Imports are never a leak. */
static void count_imports(fm_tenant *tenant)
{
    for (size_t i = 0; i < tenant->view->changed_count; i++) {
        uint32_t index = tenant->view->changed[i];
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, index);
        int64_t *imported = &tenant->slots[site.space].rise.imported;
        if (site.flags & FM_LEDGER_SITE_IMPORT)
            *imported = FM_MIN(FM_MAX(*imported + site.live - tenant->sites.items[index].live, 0),
                               FM_BYTES_MAX);
    }
}

/* Counts the times that the floor passed its record. The record gives way after a lull, so that
 * what was loaded and freed earlier hides no leak. */
static void follow_floor(fm_rise *rise, int64_t level, int64_t now)
{
    rise->floor = rise->has_floor ? FM_MIN(rise->floor, level) : level;
    rise->has_floor = true;
    if (now - rise->window_start < WINDOW)
        return;
    rise->recent = FM_MAX(rise->recent, rise->floor);
    if (rise->floor >= rise->record + LEAST_RISE) {
        rise->record = rise->floor;
        rise->count++;
        rise->last = now;
    }
    if (now - rise->recent_start >= LULL) {
        if (rise->recent < rise->record - rise->record / 8) {
            rise->mark = rise->record = rise->recent;
            rise->count = 0;
        }
        rise->recent = 0;
        rise->recent_start = now;
    }
    rise->window_start = now;
    rise->has_floor = false;
}

static bool wants_census(fm_errands *errands, const fm_rise *rise, int64_t now)
{
    if (rise->count < RISES || rise->record - rise->mark < LEAST_GROWTH ||
        now - rise->last > LULL / 4 || now < errands->next_census)
        return false;
    return errands->censuses < GROWTH_CENSUSES;
}

static uint32_t on_growth(fm_tenant *tenant, const fm_recording *recording)
{
    fm_errands *errands = &tenant->errands;
    int64_t now = recording->now, last = 0;
    bool wanted = false;
    count_imports(tenant);
    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        fm_rise *rise = &tenant->slots[slot].rise;
        if (slot == FM_LEDGER_MAPPED)
            continue;
        follow_floor(rise, tenant->view->spaces[slot].allocated - rise->imported, now);
        wanted |= wants_census(errands, rise, now);
        last = FM_MAX(last, rise->last);
    }
    if (now - last > LULL && errands->censuses < EAGER_CENSUSES)
        errands->gap = errands->next_census = 0;
    errands->growing = errands->censuses && now - last < LULL / 4;
    if (!wanted || recording->session->holders.count > FM_CAPTURE_HOLDERS / 4 * 3)
        return 0;
    errands->censuses++;
    errands->gap = errands->gap ? errands->gap + errands->gap / 2 : FIRST_GAP;
    errands->next_census = now + errands->gap;
    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        tenant->slots[slot].rise.mark = tenant->slots[slot].rise.record;
        tenant->slots[slot].rise.count = 0;
    }
    return FM_ERRAND_CENSUS;
}

/* Workers' batches in /dev/shm and pinned tensors have no lines, but a census can size them. */
static uint32_t on_unseen_growth(fm_tenant *tenant, const fm_member *member,
                                 const fm_recording *recording)
{
    fm_errands *errands = &tenant->errands;
    fm_rise *rise = &errands->unseen;
    if (!member || member->forked || !fm_known(member->used) || !tenant->slot_count)
        return 0;
    int64_t level = FM_MAX(member->used - tenant->view->spaces[FM_LEDGER_HOST].allocated, 0);
    if (recording->view->process_count > 1)
        level += FM_MAX(recording->view->host.shm_used, 0);
    int64_t imported = tenant->slots[FM_LEDGER_HOST].rise.imported;
    if (llabs(imported - rise->imported) > FM_MIB)
        *rise = (fm_rise){.imported = imported, .record = level, .mark = level};
    follow_floor(rise, level, recording->now);
    errands->growing |= errands->unseen_censuses && recording->now - rise->last < LULL / 4;
    int64_t growth = rise->record - rise->mark;
    if (rise->count < UNSEEN_RISES || growth < FM_MAX(errands->next_unseen, LEAST_UNSEEN) ||
        errands->unseen_censuses == UNSEEN_CENSUSES)
        return 0;
    errands->unseen_censuses++;
    errands->next_unseen = 2 * growth;
    return FM_ERRAND_CENSUS;
}

static uint32_t on_danger(fm_tenant *tenant, const fm_recording *recording, uint32_t slot)
{
    static const int percents[LIMIT_CENSUSES] = {90, 97};
    const fm_ledger_space *space = &tenant->view->spaces[slot];
    fm_slot *state = &tenant->slots[slot];
    const fm_survey_view *view = recording->view;
    bool host = slot == FM_LEDGER_HOST, listed = state->gpu >= 0;
    int64_t limit = host ? view->host.limit : listed ? view->gpus[state->gpu].limit : FM_UNKNOWN;
    int64_t full = host     ? view->host.everyone
                   : listed ? view->gpus[state->gpu].everyone
                            : FM_UNKNOWN;

    bool wanted = space->refusals != state->rise.refusals &&
                  tenant->errands.refusal_censuses++ < REFUSAL_CENSUSES;
    state->rise.refusals = space->refusals;
    /* Only a process that has a real part in it. */
    while (state->rise.warnings < LIMIT_CENSUSES && limit > 0 && space->allocated > limit / 32 &&
           FM_MAX(full, space->reserved) >= limit / 100 * percents[state->rise.warnings]) {
        state->rise.warnings++;
        wanted = true;
    }
    return wanted ? FM_ERRAND_CENSUS | (host ? 0 : FM_ERRAND_CACHE_STATE) : 0;
}

/* Every file that was on a recorded stack is among the ledger's names. */
static void look_for_frameworks(fm_tenant *tenant)
{
    static const char *const marks[] = {"/jax/_src/", "/tensorflow/python/", "/cupy/"};
    for (const char *name;
         !tenant->errands.has_framework &&
         (name = fm_ledger_next_name(&tenant->errands.names_read, tenant->ledger));)
        for (size_t i = 0; i < FM_COUNT(marks); i++)
            tenant->errands.has_framework |= strstr(name, marks[i]) != NULL;
}

static bool uses_a_card(const fm_tenant *tenant, const fm_survey_view *view)
{
    for (const fm_survey_gpu *gpu = view->gpus; gpu && gpu < view->gpus + view->gpu_count; gpu++) {
        if (gpu->in_use && gpu->basis == FM_SURVEY_WHOLE_DEVICE && !tenant->view->process.forked)
            return true;
        for (size_t i = 0; i < gpu->share_count; i++)
            if (gpu->shares[i].pid == tenant->pid)
                return true;
    }
    return false;
}

static bool may_have_pools(fm_tenant *tenant, const fm_recording *recording)
{
    fm_errands *errands = &tenant->errands;
    const fm_ledger_process *process = &tenant->view->process;
    /* A runtime that a forked child inherits may have locks that nobody will ever release. */
    if (!process->forked)
        look_for_frameworks(tenant);
    bool silent = tenant->slot_count <= FM_LEDGER_FIRST_GPU && uses_a_card(tenant, recording->view);
    if (!silent)
        errands->heard_until = recording->now;
    if (errands->has_framework || process->flags & FM_LEDGER_POOLED)
        errands->heard_until = -SILENCE;
    return errands->heard_until < recording->now;
}

void fm_errands_ask(fm_books *books, const fm_roster *roster, const fm_recording *recording,
                    uint32_t extra)
{
    FM_EACH (entry, &books->tenants) {
        fm_tenant *tenant = *entry;
        fm_errands *state = &tenant->errands;
        if (tenant->gone || tenant->ended || !tenant->view->process.python_version)
            continue;
        uint32_t errands = extra | on_growth(tenant, recording);
        errands |= on_unseen_growth(tenant, fm_roster_find(roster, tenant->pid), recording);
        for (uint32_t slot = 0; slot < tenant->slot_count; slot++)
            errands |= slot == FM_LEDGER_MAPPED ? 0 : on_danger(tenant, recording, slot);
        bool pools = may_have_pools(tenant, recording);
        if (pools && recording->now >= FM_MAX(state->next_pools, state->heard_until + SILENCE)) {
            errands |= FM_ERRAND_POOLS;
            state->next_pools = recording->now + POOLS_EVERY;
        }
        fm_shared_desk *desk = &fm_ledger_header(tenant->ledger)->desk;
        uint32_t at_exit = (pools ? FM_ERRAND_POOLS : 0) | (state->growing ? FM_ERRAND_CENSUS : 0);
        if (at_exit != FM_SHARED_LOAD(desk->at_exit))
            FM_SHARED_STORE(desk->at_exit, at_exit);
        if (errands)
            __atomic_fetch_or(&desk->errands, errands, __ATOMIC_RELEASE);
    }
}
