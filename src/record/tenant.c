#include "record/tenant.h"

#include "base/text.h"
#include "base/user_code.h"
#include "ledger/annex.h"
#include "os/file.h"
#include "record/roster.h"

int fm_tenant_create(fm_tenant **out, fm_ledger *ledger)
{
    fm_tenant *tenant = *out = calloc(1, sizeof *tenant);
    if (!tenant) {
        fm_ledger_free(ledger);
        return fm_fail_memory();
    }
    tenant->ledger = ledger;
    tenant->process = FM_NONE;
    tenant->fresh = true;
    for (int i = 0; i < FM_LEDGER_SPACES; i++)
        tenant->slots[i] =
            (fm_slot){.space = FM_NONE, .account = FM_NONE, .gpu = -1, .event = FM_NONE};
    return 0;
}

void fm_tenant_free(fm_tenant *tenant)
{
    if (!tenant)
        return;
    fm_ledger_free(tenant->ledger);
    FM_RELEASE(&tenant->sites);
    FM_RELEASE(&tenant->stacks);
    FM_EACH (phase, &tenant->phases)
        FM_RELEASE(&phase->high);
    FM_RELEASE(&tenant->phases);
    FM_RELEASE(&tenant->stays);
    FM_RELEASE(&tenant->errands.cell_frames);
    free(tenant);
}

int fm_tenant_poll(fm_tenant *tenant)
{
    const fm_annex *annex = fm_ledger_annex(tenant->ledger);
    if (annex) /* first, so that the poll has every stack that they name */
        tenant->errands.holders_seen = FM_SHARED_LOAD(annex->holder_count);
    FM_TRY(fm_ledger_poll(&tenant->view, tenant->ledger));
    FM_TRY(FM_EXTEND(&tenant->sites, tenant->view->site_count));
    return FM_EXTEND(&tenant->stacks, tenant->view->node_count);
}

int fm_tenant_enter_process(fm_tenant *tenant, fm_recording *recording)
{
    const fm_ledger_process *source = &tenant->view->process;
    if (tenant->process != FM_NONE)
        return 0;
    fm_process process = fm_process_blank();
    process.pid = tenant->pid;
    process.parent_pid = source->parent;
    process.rank = source->rank;
    process.forked = source->forked;
    process.command = source->command;
    process.start = fm_recording_time(recording, source->created_ns);
    process.end = tenant->gone ? recording->now : FM_UNKNOWN;
    return fm_roster_enter(&tenant->process, recording, process);
}

static int frame_of(uint32_t *out, fm_tenant *tenant, fm_recording *recording,
                    const fm_ledger_node *node)
{
    const fm_ledger_process *process = &tenant->view->process;
    fm_session *session = recording->session;
    fm_frame frame = {FM_FRAME_NATIVE, node->line, node->file, node->function, NULL};
    char path[PATH_MAX];
    if (node->function) {
        const char *name = node->file + (fm_text_starts(node->file, "./") ? 2 : 0);
        /* Compiled extensions make up relative names, so only one that exists is resolved. */
        if (name[0] != '/' && name[0] != '<' && process->directory[0] == '/' &&
            fm_path_format(path, "%s/%s", process->directory, name) == 0 &&
            fm_known(fm_path_size(path)))
            frame.file = path;
        frame.kind = fm_frame_kind_of(frame.file);
    }

    size_t before = session->stacks.frames.count;
    FM_TRY(fm_stacks_frame(out, &session->stacks, &session->pool, frame));
    if (*out < before || frame.kind != FM_FRAME_USER)
        return 0;
    if (fm_is_notebook_cell(frame.file))
        return FM_PUSH(&tenant->errands.cell_frames, *out);
    return fm_pool_keep(
        &session->stacks.frames.items[*out].source, &session->pool,
        fm_sources_line(&recording->sources, frame.file, frame.line, process->loaded_wall_ns));
}

static bool stacks_are_full(const fm_session *session)
{
    return session->stacks.nodes.count >= FM_CAPTURE_STACKS ||
           session->stacks.frames.count >= FM_CAPTURE_FRAMES;
}

int fm_tenant_stack(uint32_t *out, fm_tenant *tenant, fm_recording *recording, uint32_t node)
{
    FM_VEC(uint32_t) pending = {0};
    uint32_t *known = tenant->stacks.items;
    fm_ledger_node frame;
    int rc = 0;
    for (; node != FM_NONE && !known[node] && rc == 0; node = frame.caller) {
        fm_ledger_node_get(&frame, tenant->ledger, node);
        rc = FM_PUSH(&pending, node);
    }
    *out = node == FM_NONE ? FM_NONE : known[node] - 1;
    while (pending.count && rc == 0) {
        if (stacks_are_full(recording->session)) {
            *out = FM_NONE; /* the outer frames alone would name a wrong line */
            break;
        }
        node = pending.items[--pending.count];
        fm_ledger_node_get(&frame, tenant->ledger, node);
        uint32_t index;
        rc = frame_of(&index, tenant, recording, &frame);
        rc = rc < 0 ? rc : fm_stacks_push(out, &recording->session->stacks, *out, index);
        known[node] = rc < 0 ? 0 : *out + 1;
    }
    FM_RELEASE(&pending);
    return rc;
}

static uint32_t site_flags(const fm_ledger_site *site)
{
    return (site->flags & FM_LEDGER_SITE_SAMPLED ? FM_SITE_ESTIMATED : 0) |
           (site->flags & FM_LEDGER_SITE_INFERRED ? FM_SITE_INFERRED : 0) |
           (site->flags & FM_LEDGER_SITE_OVERFLOW ? FM_SITE_OVERFLOW : 0) |
           (site->flags & FM_LEDGER_SITE_IMPORT ? FM_SITE_IMPORT : 0) |
           (site->space == FM_LEDGER_MAPPED ? FM_SITE_MAPPED : 0);
}

int fm_tenant_site_of(uint32_t *out, fm_tenant *tenant, fm_recording *recording, uint32_t index,
                      uint32_t space)
{
    *out = tenant->sites.items[index].site - 1;
    if (*out != FM_NONE)
        return 0;
    fm_session *session = recording->session;
    fm_ledger_site site;
    fm_ledger_site_get(&site, tenant->ledger, index);
    uint32_t flags = site_flags(&site), stack = FM_NONE;
    int rank = tenant->view->process.rank;
    /* The margin leaves room for every space's overflow sites. */
    if (session->sites.count >= FM_CAPTURE_SITES - 4 * FM_CAPTURE_SPACES ||
        stacks_are_full(session)) {
        flags = (flags & (FM_SITE_ESTIMATED | FM_SITE_MAPPED)) | FM_SITE_OVERFLOW;
        rank = FM_UNKNOWN;
    }
    if (flags & FM_SITE_OVERFLOW)
        FM_TRY(fm_session_note(session, true,
                               "There are too many distinct stacks: the later ones are summed as "
                               "<other>."));
    else if (!(flags & FM_SITE_IMPORT))
        FM_TRY(fm_tenant_stack(&stack, tenant, recording, site.stack));
    FM_TRY(fm_session_site(out, session, space, stack, rank, flags));
    tenant->sites.items[index].site = *out + 1;
    return 0;
}
