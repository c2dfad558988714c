/* Which stays become spans. All do at first; a job that makes many keeps those that findings ask
 * about (at a peak, at a refusal, at a kill), the long ones, and a steady trickle of the rest. */
#include "record/phasing.h"

#include <string.h>

#include "ledger/annex.h"

#define SPAN_COST (25 * FM_MILLISECOND) /* the trickle: one span in this long */
#define LONG_SPAN (200 * FM_MILLISECOND)
enum {
    SPAN_BURST = 2048,
    SPARED_SPANS = 64 /* the most that one new span looks at for a place */
};

static bool can_afford(fm_phasing *phasing, const fm_recording *recording)
{
    int64_t paid = FM_MAX(phasing->paid_until, recording->now) + SPAN_COST;
    bool affordable = paid - recording->now <= SPAN_BURST * SPAN_COST;
    phasing->paid_until = affordable ? paid : phasing->paid_until;
    return affordable;
}

static bool is_worth_keeping(const fm_span *span, const fm_session *session)
{
    if (!fm_known(span->end) || span->end - span->start > session->duration / 256)
        return true;
    /* A peak is dated by the tick that saw it. */
    FM_EACH (space, &session->spaces) {
        int64_t time = space->levels[FM_ALLOCATED].peak_time;
        if (span->start <= time && time - session->interval <= span->end)
            return true;
    }
    for (size_t i = session->events.count; i && i + 8 > session->events.count; i--) {
        int64_t time = session->events.items[i - 1].time;
        if (span->start <= time && time <= span->end)
            return true;
    }
    return false;
}

static uint32_t find_place(fm_phasing *phasing, const fm_session *session)
{
    if (session->spans.count < FM_CAPTURE_SPANS)
        return (uint32_t)session->spans.count;
    for (int looked = 0; looked < 2 * SPARED_SPANS; looked++) {
        size_t index = phasing->cursor++ % FM_CAPTURE_SPANS;
        if (!phasing->held.items[index] &&
            (looked >= SPARED_SPANS || !is_worth_keeping(&session->spans.items[index], session)))
            return (uint32_t)index;
    }
    return FM_NONE;
}

static int add_span(uint32_t *out, fm_phasing *phasing, fm_tenant *tenant, fm_recording *recording,
                    const fm_shared_span *stay)
{
    fm_session *session = recording->session;
    if ((*out = find_place(phasing, session)) == FM_NONE)
        return 0;
    FM_TRY(fm_tenant_enter_process(tenant, recording));
    FM_TRY(FM_EXTEND(&session->spans, (size_t)*out + 1));
    FM_TRY(FM_EXTEND(&phasing->held, (size_t)*out + 1));
    bool open = !fm_known(stay->end_ns);
    session->spans.items[*out] = (fm_span){
        .phase = tenant->phases.items[stay->phase].phase,
        .process = tenant->process,
        .thread = FM_MIN(FM_MAX(stay->thread, FM_UNKNOWN), FM_BYTES_MAX),
        .start = fm_recording_time(recording, stay->start_ns),
        .end = open ? FM_UNKNOWN : fm_recording_time(recording, stay->end_ns),
    };
    phasing->held.items[*out] = open;
    return fm_encoder_touch(recording->encoder, FM_RECORD_SPAN, *out);
}

static int end_span(fm_phasing *phasing, fm_recording *recording, fm_tenant_stay *stay, int64_t end)
{
    fm_span *span = &recording->session->spans.items[stay->span];
    span->end = fm_known(end) ? FM_MAX(end, span->start) : FM_UNKNOWN;
    phasing->held.items[stay->span] = false;
    stay->serial = 0;
    return fm_encoder_touch(recording->encoder, FM_RECORD_SPAN, stay->span);
}

static bool read_span(fm_shared_span *out, const fm_tenant *tenant, const fm_shared_span *shared)
{
    uint64_t serial = FM_SHARED_LOAD(shared->serial);
    memcpy(out, shared, sizeof *out);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return serial && serial == out->serial && serial == FM_SHARED_LOAD(shared->serial) &&
           out->phase < tenant->phases.count && out->start_ns >= 0;
}

static bool holds_a_moment(const fm_shared_span *stay, const fm_tenant *tenant)
{
    for (uint32_t slot = 0; slot < tenant->slot_count; slot++) {
        const fm_ledger_space *space = &tenant->view->spaces[slot];
        if ((space->peak_moved && stay->start_ns <= space->peak_ns &&
             space->peak_ns <= stay->end_ns) ||
            (stay->start_ns <= space->refused_ns && space->refused_ns <= stay->end_ns))
            return true;
    }
    return false;
}

static int take_closed(fm_phasing *phasing, fm_tenant *tenant, fm_recording *recording,
                       const fm_annex *annex)
{
    uint64_t end = FM_SHARED_LOAD(annex->closed_count);
    uint64_t count = FM_MIN(end - tenant->closed_stays, (uint64_t)FM_ANNEX_CLOSED);
    tenant->closed_stays = end;
    for (uint64_t i = end - count; i != end; i++) {
        fm_shared_span stay;
        if (!read_span(&stay, tenant, &annex->closed[i % FM_ANNEX_CLOSED]) ||
            FM_SHARED_LOAD(annex->closed_count) - i > FM_ANNEX_CLOSED ||
            stay.end_ns < stay.start_ns)
            continue;
        fm_tenant_stay *known =
            stay.slot < tenant->stays.count ? &tenant->stays.items[stay.slot] : NULL;
        uint32_t index;
        if (known && known->serial == stay.serial)
            FM_TRY(end_span(phasing, recording, known, fm_recording_time(recording, stay.end_ns)));
        else if (holds_a_moment(&stay, tenant) || can_afford(phasing, recording))
            FM_TRY(add_span(&index, phasing, tenant, recording, &stay));
    }
    return 0;
}

int fm_phasing_spans(fm_phasing *phasing, fm_tenant *tenant, fm_recording *recording)
{
    const fm_annex *annex = fm_ledger_annex(tenant->ledger);
    uint32_t slots = FM_SHARED_LOAD(annex->slot_count);
    slots = FM_MIN(slots, (uint32_t)FM_ANNEX_OPEN);
    FM_TRY(FM_EXTEND(&tenant->stays, slots));
    /* Read before the ring, a stay that has left its slot is in the ring unless that has lapped. */
    uint64_t serials[FM_ANNEX_OPEN] = {0};
    for (size_t i = 0; i < tenant->stays.count; i++)
        serials[i] = FM_SHARED_LOAD(annex->open[i].serial);
    FM_TRY(take_closed(phasing, tenant, recording, annex));

    for (size_t i = 0; i < tenant->stays.count; i++) {
        fm_tenant_stay *known = &tenant->stays.items[i];
        if (known->serial && known->serial != serials[i])
            FM_TRY(end_span(phasing, recording, known, recording->session->duration));
        fm_shared_span stay;
        if (!known->serial && read_span(&stay, tenant, &annex->open[i]) &&
            (tenant->gone || recording->origin + recording->now - stay.start_ns > LONG_SPAN ||
             can_afford(phasing, recording))) {
            stay.end_ns = FM_UNKNOWN;
            FM_TRY(add_span(&known->span, phasing, tenant, recording, &stay));
            known->serial = known->span == FM_NONE ? 0 : stay.serial;
        }
        /* The phase that a process was killed in stays open. */
        bool killed = !tenant->replaced && !tenant->view->process.ended;
        if (known->serial && tenant->gone)
            FM_TRY(end_span(phasing, recording, known, killed ? FM_UNKNOWN : recording->now));
    }
    return 0;
}
