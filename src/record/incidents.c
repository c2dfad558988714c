#include "record/incidents.h"

#include "ledger/annex.h"

/* A small process that ends this soon after a large one was only its helper. */
#define AFTERMATH (5 * FM_SECOND)
/* Even dying of a MemoryError allocates on the host. */
#define HOST_TRICKLE (64 * FM_MIB)
/* A process with less has no line worth naming, and a storm of such must cost little. */
#define NOTABLE (8 * FM_MIB)
/* A library may fail for want of memory in words of its own, but then at once. */
#define UNRELATED FM_SECOND

static bool is_full(const fm_survey_gpu *gpu)
{
    return fm_card_is_full(gpu->everyone, gpu->limit);
}

/* The process's own card if that is full, else the one with least room, or NULL if none is full. */
static const fm_survey_gpu *full_card(const fm_survey_view *view, int own, bool any)
{
    if (own >= 0 && is_full(&view->gpus[own]))
        return &view->gpus[own];
    const fm_survey_gpu *found = NULL;
    for (const fm_survey_gpu *gpu = view->gpus; any && gpu < view->gpus + view->gpu_count; gpu++)
        if (is_full(gpu) && (!found || gpu->limit - gpu->everyone < found->limit - found->everyone))
            found = gpu;
    return found;
}

/* The driver's bare error gives neither a size nor a device. It stays on the card that the process
 * used only if nothing speaks for another. */
static int place_bare_refusal(fm_event *event, fm_recording *recording, int own,
                              const fm_ledger_space *pool)
{
    fm_session *session = recording->session;
    const fm_survey_gpu *full = full_card(recording->view, own, pool->refused_unsure);
    FM_TRY(fm_pool_keep(&event->text, &session->pool, full ? full->name : NULL));
    if (own < 0 || !pool->refused_unsure)
        return 0;
    const fm_survey_gpu *gpu = &recording->view->gpus[own];
    /* The drivers' last reading may be older than the pool's growth. */
    int64_t fullest = FM_MAX(session->spaces.items[event->space].levels[FM_EVERYONE].peak,
                             FM_MAX(gpu->everyone, pool->reserved_high));
    if (full ? full == gpu : fm_card_may_have_refused(fullest, gpu->limit))
        return 0;
    event->levels[FM_ALLOCATED] = FM_UNKNOWN;
    return fm_session_space(&event->space, session, FM_SPACE_GPU, FM_UNTOLD_GPU);
}

static int record_refusal(fm_books *books, fm_recording *recording, fm_tenant *tenant,
                          uint32_t slot)
{
    const fm_ledger_space *space = &tenant->view->spaces[slot];
    fm_slot *state = &tenant->slots[slot];
    FM_TRY(fm_tenant_enter_process(tenant, recording));
    fm_event event = fm_event_blank(FM_EVENT_REFUSAL);
    event.space = state->space;
    event.process = tenant->process;
    event.time = fm_recording_time(recording, space->refused_ns);
    event.bytes = space->refused_bytes;
    event.count = (uint32_t)(space->refusals - state->refusals);
    event.levels[FM_ALLOCATED] = space->active ? space->refused_allocated : FM_UNKNOWN;
    event.levels[FM_RESERVED] = space->refused_reserved;
    if (slot >= FM_LEDGER_FIRST_GPU && !fm_known(event.bytes))
        FM_TRY(place_bare_refusal(&event, recording, state->gpu, space));
    bool elsewhere = event.space != state->space;
    if (space->refused_site < tenant->view->site_count) {
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, space->refused_site);
        FM_TRY(fm_tenant_stack(&event.stack, tenant, recording, site.stack));
        event.flags = site.flags & FM_LEDGER_SITE_INFERRED ? FM_EVENT_INFERRED : 0;
    }
    state->refusals = space->refusals;
    state->measured = elsewhere;

    /* A line that is refused again and again stays one event. */
    fm_event *last =
        state->event == FM_NONE ? NULL : &recording->session->events.items[state->event];
    if (last && last->kind == event.kind && last->process == event.process &&
        last->stack == event.stack) {
        event.count = fm_add_known(event.count, last->count);
        *last = event;
        FM_TRY(fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, state->event));
    } else {
        FM_TRY(fm_recording_event(&state->event, recording, event));
    }
    return elsewhere || state->account == FM_NONE
               ? 0
               : fm_books_freeze(books, recording, state->account, FM_AT_OOM, tenant);
}

/* The drivers are read after the refusal, so their figures count only while the pool is as it was.
 */
static bool measure(fm_event *event, const fm_recording *recording, const fm_tenant *tenant,
                    uint32_t slot)
{
    int gpu = tenant->slots[slot].gpu;
    if (tenant->gone)
        return false;
    if (slot == FM_LEDGER_HOST) {
        event->levels[FM_USED] = recording->view->host.used;
        event->levels[FM_EVERYONE] = recording->view->host.everyone;
        return true;
    }
    int64_t reserved = event->levels[FM_RESERVED];
    if (gpu < 0 || tenant->view->spaces[slot].reserved != reserved ||
        recording->view->gpus[gpu].everyone < reserved)
        return false;
    int64_t used = recording->view->gpus[gpu].used;
    event->levels[FM_USED] = used >= reserved ? used : FM_UNKNOWN;
    event->levels[FM_EVERYONE] = recording->view->gpus[gpu].everyone;
    return true;
}

/* What the error that ended a process says of a refusal at `time`. */
static uint32_t outcome(const fm_recording *recording, const fm_tenant *tenant, uint32_t slot,
                        uint32_t flags, int64_t time)
{
    const fm_shared_desk *desk = &fm_ledger_header(tenant->ledger)->desk;
    uint32_t error = FM_SHARED_LOAD(desk->last_error);
    int64_t age = fm_recording_time(recording, FM_SHARED_LOAD(desk->error_ns)) - time;
    const fm_ledger_space *spaces = tenant->view->spaces;
    for (uint32_t other = FM_LEDGER_FIRST_GPU; other < tenant->view->space_count; other++)
        if (error == FM_ERROR_DEVICE_MEMORY && slot >= FM_LEDGER_FIRST_GPU &&
            spaces[other].refusals && spaces[other].refused_ns > spaces[slot].refused_ns)
            error = FM_ERROR_OTHER; /* it died of a later one, on another card */
    if (error == FM_ERROR_OTHER)
        return (flags & FM_EVENT_RESUMED) && age > UNRELATED ? FM_EVENT_SURVIVED : 0;
    bool same = error == (slot == FM_LEDGER_HOST ? FM_ERROR_HOST_MEMORY : FM_ERROR_DEVICE_MEMORY);
    return same && !(flags & FM_EVENT_SURVIVED) ? FM_EVENT_FATAL : 0;
}

static int follow_refusal(fm_recording *recording, fm_tenant *tenant, uint32_t slot, bool fresh)
{
    fm_slot *state = &tenant->slots[slot];
    fm_event *event = &recording->session->events.items[state->event];
    if (event->kind != FM_EVENT_REFUSAL || event->process != tenant->process)
        return 0;
    bool changed = false;
    if (!state->measured && (fresh || slot == FM_LEDGER_HOST))
        changed = state->measured = measure(event, recording, tenant, slot);

    uint32_t flags = event->flags;
    int64_t since = tenant->view->spaces[slot].allocated_since_refusal;
    if (since > (slot == FM_LEDGER_HOST ? HOST_TRICKLE : 0))
        flags |= FM_EVENT_RESUMED;
    if ((flags & FM_EVENT_RESUMED) && since > state->since_refusal && !tenant->ended &&
        recording->now - event->time > FM_SURVIVAL)
        flags |= FM_EVENT_SURVIVED;
    if (tenant->ending)
        flags |= outcome(recording, tenant, slot, flags, event->time);
    state->since_refusal = since;
    changed |= flags != event->flags;
    event->flags = flags;
    return changed ? fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, state->event) : 0;
}

static int refusals(fm_incidents *incidents, fm_books *books, fm_recording *recording, bool fresh)
{
    FM_EACH (entry, &books->tenants) {
        fm_tenant *tenant = *entry;
        for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
            const fm_slot *state = &tenant->slots[slot];
            if (state->space == FM_NONE || slot == FM_LEDGER_MAPPED)
                continue;
            bool refused = tenant->view->spaces[slot].refusals != state->refusals;
            if (refused) {
                FM_TRY(record_refusal(books, recording, tenant, slot));
                incidents->wants_refresh |= state->gpu >= 0;
            }
            if (state->event != FM_NONE)
                FM_TRY(follow_refusal(recording, tenant, slot, fresh && !refused));
        }
    }
    return 0;
}

/* The largest process that has just gone without running its exit handlers. */
static const fm_member *vanished_member(const fm_roster *roster)
{
    const fm_member *largest = NULL;
    FM_EACH (member, &roster->members)
        if (member->gone && !member->exited && (!largest || member->used > largest->used))
            largest = member;
    return largest;
}

static int record_kill(fm_incidents *incidents, fm_recording *recording)
{
    const fm_survey_host *host = &recording->view->host;
    fm_event event = fm_event_blank(FM_EVENT_OOM_KILL);
    event.space = recording->host;
    event.time = recording->now;
    event.count = host->oom_kills - incidents->oom_kills;
    incidents->oom_kills = host->oom_kills;
    FM_TRY(fm_recording_event(&incidents->kill, recording, event));
    incidents->kill++;
    return 0;
}

static fm_event death_of(uint32_t process, int64_t bytes)
{
    fm_event event = fm_event_blank(FM_EVENT_VANISHED);
    event.process = process;
    event.bytes = bytes;
    return event;
}

/* A kind of death keeps one event, `*latest`, so that a storm of them cannot fill the table. */
static int record_death(uint32_t *latest, fm_recording *recording, fm_event event)
{
    event.space = recording->host;
    event.time = recording->now;
    if (!*latest) {
        FM_TRY(fm_recording_event(latest, recording, event));
        ++*latest;
        return 0;
    }
    fm_event *last = &recording->session->events.items[*latest - 1];
    if (event.time - last->time <= AFTERMATH && event.bytes < last->bytes)
        return 0;
    *last = event;
    return fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, *latest - 1);
}

static int keep_last_line(fm_incidents *incidents, fm_books *books, fm_recording *recording,
                          fm_tenant *tenant)
{
    if (tenant->replaced || tenant->view->process.ended || tenant->process == FM_NONE ||
        tenant->view->spaces[FM_LEDGER_HOST].allocated < NOTABLE)
        return 0;
    fm_lines lines = {0};
    int rc = fm_books_lines_of(&lines, books, recording, tenant);
    const fm_line *line = rc == 0 ? fm_lines_culprit(&lines) : NULL;
    if (line) {
        fm_event *end = &incidents->abrupt[incidents->abrupt_count++ % FM_COUNT(incidents->abrupt)];
        *end = death_of(tenant->process, line->bytes);
        end->stack = recording->session->sites.items[line->site].stack;
        end->flags = fm_line_is_estimate(line) ? FM_EVENT_ESTIMATED : 0;
    }
    FM_RELEASE(&lines);
    return rc;
}

static int record_sigkill(fm_incidents *incidents, fm_books *books, fm_recording *recording,
                          uint32_t process)
{
    FM_EACH (tenant, &books->tenants) /* it may have died since the survey */
        if ((*tenant)->process == process && !(*tenant)->gone)
            FM_TRY(keep_last_line(incidents, books, recording, *tenant));
    fm_event event = death_of(process, FM_UNKNOWN);
    for (size_t i = 0; i < FM_MIN(incidents->abrupt_count, FM_COUNT(incidents->abrupt)); i++)
        if (incidents->abrupt[i].process == process)
            event = incidents->abrupt[i];
    event.flags |= FM_EVENT_SIGKILL;
    return record_death(&incidents->sigkill, recording, event);
}

static int killed_children(fm_incidents *incidents, fm_books *books, fm_recording *recording)
{
    const fm_session *session = recording->session;
    FM_EACH (tenant, &books->tenants)
        if ((*tenant)->gone)
            FM_TRY(keep_last_line(incidents, books, recording, *tenant));
    FM_EACH (tenant, &books->tenants) {
        int child = FM_SHARED_LOAD(fm_ledger_header((*tenant)->ledger)->desk.killed_child);
        if (child == (*tenant)->killed_child)
            continue;
        (*tenant)->killed_child = child;
        size_t after = session->processes.count;
        while (after && session->processes.items[after - 1].pid != child)
            after--;
        if (after && session->processes.items[after - 1].parent_pid == (*tenant)->pid)
            FM_TRY(record_sigkill(incidents, books, recording, (uint32_t)after - 1));
    }
    return 0;
}

/* A process that goes just after the kernel's counter rose is that kill's victim. Without one, the
 * kill was of a neighbour in the cgroup. `member` is NULL for one that the survey never saw. */
static int name_victim(uint32_t event, const fm_member *member, fm_books *books,
                       fm_recording *recording)
{
    fm_event *kill = &recording->session->events.items[event];
    if (kill->kind != FM_EVENT_OOM_KILL || kill->process != FM_NONE ||
        recording->now - kill->time > FM_DYING)
        return 0;
    bool struck = member;
    FM_EACH (tenant, &books->tenants)
        struck |= (*tenant)->gone && !(*tenant)->replaced && !(*tenant)->view->process.ended;
    if (!struck)
        return 0;
    for (uint32_t i = 0; i < books->accounts.count; i++)
        if (books->accounts.items[i].space == recording->host)
            FM_TRY(fm_books_freeze(books, recording, i, FM_AT_OOM, NULL));
    if (!member || member->process == FM_NONE)
        return 0;
    kill->process = member->process;
    kill->bytes = member->used;
    return fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, event);
}

static int deaths(fm_incidents *incidents, fm_books *books, const fm_roster *roster,
                  fm_recording *recording)
{
    if (recording->view->host.oom_kills > incidents->oom_kills)
        FM_TRY(record_kill(incidents, recording));
    const fm_member *member = vanished_member(roster);
    if (incidents->kill)
        FM_TRY(name_victim(incidents->kill - 1, member, books, recording));
    if (!member || member->process == FM_NONE)
        return 0;
    /* Forked workers end with _exit as a rule, and without a ledger every end looks abrupt. */
    if (!member->probed || recording->session->processes.items[member->process].forked)
        return 0;
    return record_death(&incidents->vanished, recording, death_of(member->process, member->used));
}

/* Whether this process's end is the job's, as far as can be told yet. Shells, resource trackers and
 * the like outlive the work, and their ends must not replace its lines. */
static bool end_matters(const fm_account *account, const fm_tenant *tenant, uint32_t slot,
                        const fm_recording *recording)
{
    bool python = tenant->view->process.python_version != 0;
    if (account->end_final || (account->python_seen && !python))
        return false;
    return !account->end_taken || (python && tenant->pid == recording->session->pid) ||
           tenant->view->spaces[slot].peak >= account->end_peak / 2 ||
           recording->now - account->end_time > AFTERMATH;
}

static int ends(fm_books *books, fm_recording *recording, uint32_t index, bool last)
{
    fm_account *account = &books->accounts.items[index];
    const fm_tenant *star = NULL;
    bool first_lives = false;
    FM_EACH (entry, &books->tenants) {
        const fm_tenant *tenant = *entry;
        for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
            if (tenant->slots[slot].account != index)
                continue;
            bool python = tenant->view->process.python_version != 0;
            bool first = tenant->pid == recording->session->pid;
            account->python_seen |= python;
            account->end_final &= !(first && tenant->fresh); /* it was an exec, not the end */
            first_lives |= first && !tenant->ended && !tenant->gone;
            if (!tenant->ending || !end_matters(account, tenant, slot, recording))
                continue;
            star = tenant;
            account->end_taken = true;
            account->end_final = python && first;
            account->end_time = recording->now;
            account->end_peak = tenant->view->spaces[slot].peak;
        }
    }
    if (star || (last && (first_lives || !account->end_taken)))
        return fm_books_freeze(books, recording, index, FM_AT_END, star);
    return 0;
}

static int note_the_done(const fm_books *books, fm_recording *recording)
{
    FM_EACH (tenant, &books->tenants) {
        uint32_t process = (*tenant)->process;
        if (!(*tenant)->ended && !(*tenant)->gone)
            fm_naps_update(&(*tenant)->naps, (*tenant)->pid, (*tenant)->view->changed_count,
                           recording->now);
        if (!(*tenant)->ending || !(*tenant)->view->process.ended || process == FM_NONE)
            continue;
        recording->session->processes.items[process].done = recording->now;
        recording->session->processes.items[process].slept =
            fm_naps_last(&(*tenant)->naps, recording->now);
        FM_TRY(fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, process));
    }
    return 0;
}

int fm_incidents_update(fm_incidents *incidents, fm_books *books, fm_roster *roster,
                        fm_recording *recording, bool last)
{
    FM_TRY(refusals(incidents, books, recording, incidents->refreshed == recording->now));
    FM_TRY(deaths(incidents, books, roster, recording));
    FM_TRY(killed_children(incidents, books, recording));
    FM_TRY(note_the_done(books, recording));
    for (uint32_t i = 0; i < books->accounts.count; i++)
        FM_TRY(ends(books, recording, i, last));
    return 0;
}
