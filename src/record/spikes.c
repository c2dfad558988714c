#include "record/spikes.h"

#define LEAST_BLOCK (16 * FM_MIB)

/* When the block was freed, by the events from `first` on, or FM_UNKNOWN. */
static int64_t freed_at(const fm_ledger_view *view, size_t first, const fm_ledger_event *block)
{
    for (size_t i = first; i < view->event_count; i++)
        if (view->events[i].address == block->address && view->events[i].bytes == -block->bytes &&
            view->events[i].time_ns >= block->time_ns)
            return view->events[i].time_ns;
    return FM_UNKNOWN;
}

/* Follows the largest new block that was alive at the peak, unless a larger one is followed. */
static void choose(fm_tenant *tenant, uint32_t slot)
{
    const fm_ledger_view *view = tenant->view;
    fm_ledger_event *crest = &tenant->slots[slot].crest;
    int64_t peak = view->spaces[slot].peak_ns, ended = freed_at(view, 0, crest);
    if (fm_known(ended) && ended < peak)
        crest->bytes = 0;
    for (size_t i = 0; i < view->event_count; i++) {
        const fm_ledger_event *block = &view->events[i];
        if (block->bytes < FM_MAX(crest->bytes, LEAST_BLOCK) || block->time_ns > peak)
            continue;
        fm_ledger_site site;
        fm_ledger_site_get(&site, tenant->ledger, block->site);
        ended = freed_at(view, i + 1, block);
        if (site.space == slot && (!fm_known(ended) || ended >= peak))
            *crest = *block;
    }
}

static int record(fm_account *account, fm_recording *recording, fm_tenant *tenant,
                  const fm_ledger_event *block, int64_t ended)
{
    fm_ledger_site site;
    fm_ledger_site_get(&site, tenant->ledger, block->site);
    fm_event event = fm_event_blank(FM_EVENT_SPIKE);
    event.space = account->space;
    event.process = tenant->process;
    event.time = fm_recording_time(recording, block->time_ns);
    event.duration = fm_recording_time(recording, ended) - event.time;
    event.bytes = block->bytes;
    FM_TRY(fm_tenant_stack(&event.stack, tenant, recording, site.stack));

    fm_event *events = recording->session->events.items;
    if (account->spike && events[account->spike - 1].kind == FM_EVENT_SPIKE) {
        events[account->spike - 1] = event;
        return fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, account->spike - 1);
    }
    FM_TRY(fm_recording_event(&account->spike, recording, event));
    account->spike++;
    return 0;
}

int fm_spikes_update(fm_books *books, fm_recording *recording)
{
    FM_EACH (entry, &books->tenants) {
        fm_tenant *tenant = *entry;
        for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
            fm_slot *state = &tenant->slots[slot];
            if (state->account == FM_NONE || slot == FM_LEDGER_MAPPED)
                continue;
            fm_account *account = &books->accounts.items[state->account];
            if (tenant->view->spaces[slot].peak_moved && account->allocated.high == account->peak)
                choose(tenant, slot);
            int64_t ended =
                state->crest.bytes ? freed_at(tenant->view, 0, &state->crest) : FM_UNKNOWN;
            if (!fm_known(ended))
                continue;
            FM_TRY(record(account, recording, tenant, &state->crest, ended));
            state->crest.bytes = 0;
        }
    }
    return 0;
}
