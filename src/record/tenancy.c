#include "record/tenancy.h"

#include <string.h>

#include "collect/proc.h"
#include "os/preload.h"

/* How long a new image has to load the probe, and how large it must be for a warning. */
#define LOAD_TIME FM_SECOND
#define NOTABLE (32 * FM_MIB)

int fm_tenancy_admit(fm_books *books, fm_recording *recording, fm_ledger *ledger)
{
    fm_tenant *tenant;
    FM_TRY(fm_tenant_create(&tenant, ledger));
    if (FM_PUSH(&books->tenants, tenant) < 0) {
        fm_tenant_free(tenant);
        return FM_ENOMEM;
    }
    tenant->pid = fm_ledger_pid(ledger);
    FM_EACH (earlier, &books->tenants)
        if (*earlier != tenant && (*earlier)->pid == tenant->pid && !(*earlier)->replaced)
            (*earlier)->replaced = tenant->successor = true;
    fm_survey_adopt(recording->survey, tenant->pid);
    return 0;
}

int fm_tenancy_claim(fm_books *books, const fm_roster *roster, fm_recording *recording)
{
    FM_EACH (member, &roster->members) {
        int fd = -1;
        fm_ledger *ledger = NULL;
        int rc = fm_preload_claim_ledger(&fd, member->pid);
        rc = rc < 0 ? rc : fm_ledger_open(&ledger, fd, member->pid);
        fm_file_close(&fd);
        if (rc == 0)
            FM_TRY(fm_tenancy_admit(books, recording, ledger));
        else if (rc != FM_EABSENT)
            FM_TRY(fm_session_note(recording->session, true,
                                   "The job has a probe, but no lines: %s.", fm_error_message()));
    }
    return 0;
}

static void follow_process(fm_tenant *tenant, fm_roster *roster, fm_recording *recording)
{
    fm_member *member = fm_roster_find(roster, tenant->pid);
    if (tenant->fresh && member) {
        tenant->serial = member->serial;
        tenant->process = member->process;
        member->probed = true;
    } else if (tenant->fresh) {
        bool counted = tenant->successor;
        FM_EACH (left, &roster->members) {
            if (left->gone && left->pid == tenant->pid) {
                tenant->process = left->process;
                counted = left->probed = true;
            }
        }
        if (!counted)
            recording->session->process_count = fm_add_known(recording->session->process_count, 1);
    }
    tenant->gone = tenant->replaced || !member || member->serial != tenant->serial;
}

/* A GPU that no driver lists is known only by what its process calls it. */
static int unlisted_gpu(uint32_t *out, fm_recording *recording, const fm_ledger_space *device)
{
    fm_session *session = recording->session;
    const char *uuid;
    FM_TRY(fm_pool_keep(&uuid, &session->pool, device->uuid[0] ? device->uuid : NULL));
    for (*out = 0; uuid && *out < session->spaces.count; ++*out)
        if (session->spaces.items[*out].uuid == uuid)
            return 0;
    for (int number = FM_MAX(device->ordinal, 0);; number++) {
        char name[24];
        snprintf(name, sizeof name, "gpu%d", number);
        bool listed = false;
        for (size_t i = 0; i < recording->view->gpu_count; i++)
            listed |= strcmp(recording->view->gpus[i].name, name) == 0;
        if (listed)
            continue;
        size_t before = session->spaces.count;
        FM_TRY(fm_session_space(out, session, FM_SPACE_GPU, name));
        if (*out == before)
            session->spaces.items[*out].uuid = uuid;
        if (session->spaces.items[*out].uuid == uuid)
            return fm_session_note(session, true,
                                   "No driver lists %s, so its limit and total use are unknown, "
                                   "and its number may differ from the driver's.",
                                   name);
    }
}

static int gpu_space(uint32_t *out, fm_tenant *tenant, fm_recording *recording, uint32_t slot)
{
    const fm_ledger_space *device = &tenant->view->spaces[slot];
    if (!fm_known(device->ordinal))
        return fm_session_space(out, recording->session, FM_SPACE_GPU, FM_UNTOLD_GPU);
    bool guessed = false;
    int gpu = fm_survey_find_gpu(&guessed, recording->survey, tenant->pid, device->ordinal,
                                 device->uuid, device->pci);
    tenant->slots[slot].gpu = gpu;
    if (gpu < 0)
        return unlisted_gpu(out, recording, device);
    FM_TRY(fm_recording_gpu(out, recording, (size_t)gpu));
    if (!guessed)
        return 0;
    return fm_session_note(recording->session, true,
                           "That the job's device %d is %s is inferred from its environment.",
                           device->ordinal, recording->view->gpus[gpu].name);
}

static int open_slots(fm_books *books, fm_tenant *tenant, fm_recording *recording)
{
    uint32_t count = FM_MAX(tenant->view->space_count, (uint32_t)FM_LEDGER_FIRST_GPU);
    for (uint32_t slot = 0; slot < count; slot++) {
        const fm_ledger_space *space = &tenant->view->spaces[slot];
        fm_slot *state = &tenant->slots[slot];
        bool gpu = slot >= FM_LEDGER_FIRST_GPU;
        if (!gpu)
            state->space = recording->host;
        else if (state->space == FM_NONE && (space->active || space->refusals) &&
                 recording->session->spaces.count < FM_CAPTURE_SPACES / 2)
            FM_TRY(gpu_space(&state->space, tenant, recording, slot));
        if (state->space == FM_NONE)
            continue;
        tenant->slot_count = FM_MAX(tenant->slot_count, slot + 1);
        if (state->account == FM_NONE && (!gpu || space->active))
            FM_TRY(
                fm_books_account(&state->account, books, state->space, slot == FM_LEDGER_MAPPED));
        if (state->gpu >= 0 && !tenant->gone)
            fm_survey_hint(recording->survey, tenant->pid, (size_t)state->gpu, space->reserved);
    }
    return 0;
}

static int explain_flags(fm_tenant *tenant, fm_session *session)
{
    const fm_ledger_process *process = &tenant->view->process;
    uint32_t raised = process->flags & ~tenant->flags;
    tenant->flags |= raised;
    if (raised & FM_LEDGER_UNKNOWN_PYTHON)
        FM_TRY(fm_session_note(session, true,
                               "No Python lines for Python %u.%u: they need CPython 3.10 to 3.14, "
                               "not free-threaded. Its memory is charged to native libraries.",
                               process->python_version >> 24, process->python_version >> 16 & 255));
    if (raised & FM_LEDGER_BLOCKS_FULL)
        FM_TRY(fm_session_note(session, true,
                               "A process had too many live blocks to follow, so the allocated "
                               "figures or the lines are too low."));
    if (raised & FM_LEDGER_NO_ANNEX)
        FM_TRY(fm_session_note(session, true,
                               "A process's limits on file size or address space left no room "
                               "for its phases and holders."));
    if (raised & FM_LEDGER_OWN_MALLOC)
        FM_TRY(fm_session_note(session, true,
                               "%.*s has a malloc of its own, so its host lines are incomplete.",
                               (int)strcspn(process->command, " "), process->command));
    return 0;
}

/* The job's first process may end before the survey has read it, and is a rank all the same. */
static int keep_rank(fm_tenant *tenant, fm_recording *recording)
{
    int rank = tenant->view->process.rank;
    if (tenant->pid != recording->session->pid || !tenant->gone || tenant->replaced ||
        !fm_known(rank))
        return 0;
    FM_TRY(fm_tenant_enter_process(tenant, recording));
    if (tenant->process == FM_NONE ||
        fm_known(recording->session->processes.items[tenant->process].rank))
        return 0;
    recording->session->processes.items[tenant->process].rank = rank;
    return fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, tenant->process);
}

int fm_tenancy_update(fm_books *books, fm_roster *roster, fm_recording *recording)
{
    FM_EACH (entry, &books->tenants) {
        fm_tenant *tenant = *entry;
        follow_process(tenant, roster, recording);
        FM_TRY(fm_tenant_poll(tenant));
        FM_TRY(open_slots(books, tenant, recording));
        FM_TRY(keep_rank(tenant, recording));
        FM_TRY(explain_flags(tenant, recording->session));
        bool over = tenant->view->process.ended || (tenant->gone && !tenant->replaced);
        tenant->ending = over && !tenant->ended;
        tenant->ended |= over;
        if (tenant->ending && tenant->view->process.ended)
            FM_EACH (member, &roster->members)
                member->exited |= member->pid == tenant->pid;
    }
    /* The ledger of a process that a signal has ended still shows what it held. */
    if (books->tenants.count > 1 && fm_recording_is_slow(recording))
        FM_EACH (tenant, &books->tenants)
            (*tenant)->vanished = !fm_proc_may_exist((*tenant)->pid);
    return 0;
}

/* One that is large and lacks even the library need not be given time to load it. */
static bool is_due(fm_member *member, const fm_recording *recording)
{
    if (recording->now - member->image_at >= LOAD_TIME)
        return true;
    if (member->glanced || member->forked || member->used < NOTABLE)
        return false;
    member->glanced = true;
    return fm_preload_search(member->pid) == FM_PRELOAD_ABSENT;
}

/* Whether the only ledger that came from it is that of the fork before its exec. */
static bool has_stale_ledger(const fm_books *books, const fm_member *member)
{
    FM_EACH (tenant, &books->tenants)
        if ((*tenant)->pid == member->pid && !(*tenant)->replaced)
            return (*tenant)->view && (*tenant)->view->process.forked;
    return false;
}

/* Whether one has come that this tick has yet to take in. */
static bool has_fresh_ledger(const fm_books *books, const fm_member *member)
{
    FM_EACH (tenant, &books->tenants)
        if ((*tenant)->pid == member->pid && (*tenant)->fresh && !(*tenant)->replaced)
            return true;
    return false;
}

/* A ledger that outlived an exec would keep its last figures for ever. */
static void check_exec(fm_books *books, fm_member *member)
{
    fm_preload_state state = fm_preload_search(member->pid);
    if (state == FM_PRELOAD_UNKNOWN ||
        (state == FM_PRELOAD_PRESENT && !has_stale_ledger(books, member)))
        return;
    member->probed = false;
    FM_EACH (tenant, &books->tenants)
        (*tenant)->replaced |= (*tenant)->pid == member->pid;
}

static const char *why_no_lines(int pid)
{
    switch (fm_preload_search(pid)) {
    case FM_PRELOAD_PRESENT:
        return "another `floodmark run` inside the job has them.";
    case FM_PRELOAD_IDLE:
        return "its probe did not report. It may run as another user, in another network "
               "namespace, under a low ulimit -f, or without " FM_LEDGER_SOCKET_VARIABLE ".";
    default:
        return FM_NO_PROBE_REASON;
    }
}

int fm_tenancy_check(fm_books *books, fm_roster *roster, fm_recording *recording)
{
    FM_EACH (member, &roster->members) {
        if (member->gone || member->checked || !is_due(member, recording))
            continue;
        if (member->probed && !member->forked)
            check_exec(books, member);
        member->checked =
            member->probed || (member->used >= NOTABLE && !has_fresh_ledger(books, member));
        if (member->probed || !member->checked || member->process == FM_NONE)
            continue;
        const char *command = recording->session->processes.items[member->process].command;
        command = command ? command : "?";
        FM_TRY(fm_session_note(recording->session, true, "No lines for %.*s: %s",
                               (int)strcspn(command, " "), command, why_no_lines(member->pid)));
    }
    return 0;
}
