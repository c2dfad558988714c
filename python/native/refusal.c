/* Reads a copy of the process's ledger as the recorder would, so both name the same lines. */
#include "refusal.h"

#include <unistd.h>

#include "record/tenant.h"
#include "torch_hook.h"

static int open_copy(fm_tenant **out, const fm_access *access)
{
    int fd = access ? access->copy_ledger() : -1;
    if (fd < 0)
        return fm_fail(FM_EABSENT, "this process's allocations are not being recorded");
    fm_ledger *ledger;
    int rc = fm_ledger_open(&ledger, fd, getpid());
    close(fd);
    FM_TRY(rc);
    FM_TRY(fm_tenant_create(out, ledger));
    return fm_tenant_poll(*out);
}

static int gather(fm_refusal *out, fm_tenant *tenant, fm_recording *recording, uint32_t slot)
{
    const fm_ledger_space *state = &tenant->view->spaces[slot];
    fm_session *session = out->session;
    uint32_t space, index;
    bool host = slot == FM_LEDGER_HOST;
    FM_TRY(fm_session_space(&space, session, host ? FM_SPACE_HOST : FM_SPACE_GPU, "refuser"));
    int64_t rest = state->refused_allocated;
    for (uint32_t i = 0; i < tenant->view->site_count; i++) {
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, i);
        if (site.space != slot || !site.at_refusal)
            continue;
        FM_TRY(fm_tenant_site_of(&index, tenant, recording, i, space));
        session->sites.items[index].at[FM_AT_OOM] += site.at_refusal;
        rest -= site.at_refusal;
    }
    FM_TRY(fm_tenant_site_of(&index, tenant, recording, state->refused_site, space));
    FM_TRY(fm_lines_at(&out->lines, session, space, FM_AT_OOM));
    if (rest > 0) {
        fm_frame unknown = fm_site_frame(session, &(fm_site){.stack = FM_NONE});
        FM_TRY(FM_PUSH(&out->lines, (fm_line){.frame = unknown, .bytes = rest, .site = FM_NONE}));
    }
    const fm_site *asker = &session->sites.items[index];
    out->request = (fm_line){.frame = fm_site_frame(session, asker),
                             .bytes = state->refused_bytes,
                             .inferred = asker->flags & FM_SITE_INFERRED,
                             .site = index};
    out->totals =
        (fm_totals){state->refused_allocated, host ? FM_UNKNOWN : state->refused_reserved};
    out->count = state->refusals;
    return 0;
}

int fm_refusal_read(fm_refusal *out, int device)
{
    *out = (fm_refusal){0};
    FM_TRY(fm_session_create(&out->session, 0));
    fm_recording recording = {.session = out->session};
    fm_tenant *tenant = NULL;
    int rc = open_copy(&tenant, device < 0 ? fm_probe_access() : fm_torch_access());
    for (uint32_t i = 0; rc == 0 && i < FM_LEDGER_SPACES && !out->count; i++) {
        const fm_ledger_space *space = &tenant->view->spaces[i];
        bool wanted =
            device < 0 ? i == FM_LEDGER_HOST : i >= FM_LEDGER_FIRST_GPU && space->ordinal == device;
        if (wanted && space->refusals)
            rc = gather(out, tenant, &recording, i);
    }
    fm_sources_free(&recording.sources);
    fm_tenant_free(tenant);
    return rc;
}

void fm_refusal_free(fm_refusal *refusal)
{
    FM_RELEASE(&refusal->lines);
    fm_session_free(refusal->session);
    *refusal = (fm_refusal){0};
}
