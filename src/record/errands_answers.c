#include "record/errands.h"

#include <string.h>

#include "ledger/annex.h"

/* The session's space for a ledger's, or FM_NONE. */
static uint32_t space_of(const fm_tenant *tenant, uint32_t slot)
{
    return slot < FM_LEDGER_SPACES ? tenant->slots[slot].space : FM_NONE;
}

static int take_holder(fm_tenant *tenant, fm_recording *recording, const fm_shared_holder *shared)
{
    fm_session *session = recording->session;
    fm_shared_holder found;
    fm_shared_text((char *)&found, (const char *)shared, sizeof found);
    found.name[sizeof found.name - 1] = found.description[sizeof found.description - 1] = '\0';
    fm_holder holder = {
        .space = space_of(tenant, found.space),
        .stack = FM_NONE,
        .flags = (found.flags & FM_SHARED_HOLDER_GRAPH ? FM_HOLDER_GRAPH : 0) |
                 (found.flags & FM_SHARED_HOLDER_CYCLE ? FM_HOLDER_CYCLE : 0) |
                 (found.flags & FM_SHARED_HOLDER_FILLED ? FM_HOLDER_FILLED : 0) |
                 (found.flags & FM_SHARED_HOLDER_VIEWS ? FM_HOLDER_VIEWS : 0) |
                 (found.flags & FM_SHARED_HOLDER_ESTIMATED ? FM_HOLDER_ESTIMATED : 0),
        .time = fm_recording_time(recording, found.time_ns),
        .bytes = fm_shared_amount(found.bytes),
        .items = fm_shared_amount(found.items),
    };
    if (holder.space == FM_NONE || session->holders.count == FM_CAPTURE_HOLDERS)
        return 0;
    FM_TRY(fm_tenant_enter_process(tenant, recording));
    holder.process = tenant->process;
    if (found.stack < tenant->view->node_count)
        FM_TRY(fm_tenant_stack(&holder.stack, tenant, recording, found.stack));
    FM_TRY(fm_pool_keep(&holder.name, &session->pool, found.name));
    FM_TRY(fm_pool_keep(&holder.description, &session->pool, found.description));
    if (session->holders.count) /* two processes' censuses may arrive out of turn */
        holder.time = FM_MAX(holder.time, session->holders.items[session->holders.count - 1].time);
    return FM_PUSH(&session->holders, holder);
}

static int take_cache_state(fm_tenant *tenant, fm_recording *recording,
                            const fm_shared_cache_state *shared)
{
    fm_session *session = recording->session;
    fm_shared_cache_state found;
    memcpy(&found, shared, sizeof found);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    fm_cache_state state = {space_of(tenant, found.space),
                            tenant->process,
                            fm_recording_time(recording, found.time_ns),
                            fm_shared_amount(found.allocated),
                            fm_shared_amount(found.reserved),
                            fm_shared_amount(found.stranded),
                            fm_shared_amount(found.largest_free),
                            fm_shared_amount(found.cap),
                            {{0}}};
    size_t count = session->cache_states.count;
    if (state.space == FM_NONE || count == FM_CAPTURE_CACHE_STATES)
        return 0;
    _Static_assert(FM_PINS == FM_SHARED_PINS, "each pin has a place");
    for (size_t i = 0; i < FM_PINS; i++) {
        state.pins[i].stack = FM_NONE;
        if (found.pins[i].bytes <= 0 || found.pins[i].stack >= tenant->view->node_count)
            continue;
        FM_TRY(fm_tenant_stack(&state.pins[i].stack, tenant, recording, found.pins[i].stack));
        state.pins[i].bytes = fm_shared_amount(found.pins[i].bytes);
    }
    state.time =
        count ? FM_MAX(state.time, session->cache_states.items[count - 1].time) : state.time;
    return FM_PUSH(&session->cache_states, state);
}

static int take_findings(fm_tenant *tenant, fm_recording *recording)
{
    const fm_annex *annex = fm_ledger_annex(tenant->ledger);
    fm_errands *errands = &tenant->errands;
    if (!annex)
        return 0;
    uint64_t end = errands->holders_seen;
    for (uint64_t i = end - FM_MIN(end - errands->holders_read, (uint64_t)FM_ANNEX_HOLDERS);
         i != end; i++)
        FM_TRY(take_holder(tenant, recording, &annex->holders[i % FM_ANNEX_HOLDERS]));
    errands->holders_read = end;

    end = FM_SHARED_LOAD(annex->cache_state_count);
    for (uint64_t i = end - FM_MIN(end - errands->states_read, (uint64_t)FM_ANNEX_CACHE_STATES);
         i != end; i++)
        FM_TRY(
            take_cache_state(tenant, recording, &annex->cache_states[i % FM_ANNEX_CACHE_STATES]));
    errands->states_read = end;
    return 0;
}

/* `value` is NULL for a variable that has been unset. */
static int put_setting(fm_recording *recording, const char *name, const char *value)
{
    fm_session *session = recording->session;
    FM_TRY(fm_pool_keep(&name, &session->pool, name));
    FM_TRY(fm_pool_keep(&value, &session->pool, value));
    for (uint32_t i = 0; i < session->settings.count; i++) {
        fm_setting *setting = &session->settings.items[i];
        if (setting->name != name)
            continue;
        bool changed = setting->value != value;
        setting->value = value;
        return changed ? fm_encoder_touch(recording->encoder, FM_RECORD_SETTING, i) : 0;
    }
    return FM_PUSH(&session->settings, (fm_setting){name, value});
}

/* The latest word on a variable stands, whichever process it comes from. */
static int take_settings(fm_tenant *tenant, fm_recording *recording)
{
    const fm_shared_desk *desk = &fm_ledger_header(tenant->ledger)->desk;
    fm_errands *errands = &tenant->errands;
    uint32_t sequence = FM_SHARED_LOAD(desk->settings_sequence);
    if (sequence == errands->settings_sequence || sequence % 2)
        return 0;
    char values[FM_SETTINGS][FM_SETTING_MAX];
    for (size_t i = 0; i < FM_SETTINGS; i++)
        fm_shared_text(values[i], desk->settings[i], FM_SETTING_MAX);
    if (sequence != FM_SHARED_LOAD(desk->settings_sequence))
        return 0;
    errands->settings_sequence = sequence;
    for (size_t i = 0; i < FM_SETTINGS; i++) {
        bool set = values[i][0], was_set = errands->settings_set >> i & 1;
        if (set || was_set)
            FM_TRY(put_setting(recording, fm_setting_names[i], set ? values[i] + 1 : NULL));
        errands->settings_set ^= (uint32_t)(set != was_set) << i;
    }
    return 0;
}

int fm_errands_collect(fm_books *books, fm_recording *recording)
{
    FM_EACH (tenant, &books->tenants) {
        FM_TRY(take_settings(*tenant, recording));
        FM_TRY(take_findings(*tenant, recording));
        FM_TRY(fm_errands_quote_cells(*tenant, recording));
    }
    return 0;
}
