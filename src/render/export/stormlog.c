/* The timeline as Stormlog's JSON array of events. */
#include <string.h>

#include "analyze/context.h"
#include "formats/telemetry.h"
#include "model/ranks.h"
#include "model/rows.h"
#include "render/export/export.h"

static fm_telemetry_event identify(const fm_session *session, uint32_t index, const fm_ranks *ranks)
{
    const fm_space *space = &session->spaces.items[index];
    fm_telemetry_event event = fm_telemetry_event_blank();
    event.session_id = session->id;
    event.event_type = "sample";
    event.collector =
        space->kind == FM_SPACE_GPU ? "stormlog.cuda_tracker" : "stormlog.cpu_tracker";
    event.sampling_interval_ms = FM_MAX(session->interval, 0) / FM_MILLISECOND;
    event.pid = session->pid;
    event.host = session->host && session->host[0] ? session->host : "unknown";
    event.job_id = session->job_id;
    if (space->kind == FM_SPACE_GPU)
        event.device_id =
            FM_MAX(strtol(space->name + strcspn(space->name, "0123456789"), NULL, 10), 0);
    if (space->flags & FM_SPACE_WHOLE_DEVICE)
        event.metadata = "{\"device_used_scope\": \"device_total\"}";
    event.world_size = FM_MAX(ranks->world_size, 1);
    for (size_t i = ranks->list.count; i-- > 0;) {
        const fm_rank *rank = &ranks->list.items[i];
        if (rank->session == session && rank->space == index)
            event.rank = event.local_rank = rank->rank;
    }
    if (session->first_rank > 0 && event.rank >= session->first_rank)
        event.local_rank -= session->first_rank;
    return event;
}

static void put_event(fm_export *export, size_t *written, const fm_telemetry_event *event)
{
    fm_buf_text(&export->text, (*written)++ ? ",\n" : "\n");
    fm_telemetry_json(&export->text, event, FM_TELEMETRY_ITEM);
    fm_export_drain(export, false);
}

/* `event` is the last sample before the refusal. */
static fm_telemetry_event as_refusal(fm_telemetry_event event, const fm_session *session,
                                     const fm_event *refusal)
{
    event.event_type = "error";
    event.context = "OOM detected (refused request)";
    event.timestamp_ns = FM_MAX(session->start_unix_ns, 0) + refusal->time;
    if (fm_known(refusal->levels[FM_ALLOCATED]))
        event.allocated = refusal->levels[FM_ALLOCATED];
    if (fm_known(refusal->levels[FM_RESERVED]))
        event.reserved = refusal->levels[FM_RESERVED];
    event.change = fm_known(event.allocated) ? 0 : FM_CHANGE_UNKNOWN;
    return event;
}

static void put_space(fm_export *export, size_t *written, const fm_session *session, uint32_t index,
                      const fm_ranks *ranks)
{
    const fm_space *space = &session->spaces.items[index];
    fm_telemetry_event event = identify(session, index, ranks);
    fm_rows rows = {.session = session, .space = index};
    const fm_event *refusal = fm_event_latest(session, FM_EVENT_REFUSAL, index);
    for (fm_row row;;) {
        bool more = fm_rows_next(&row, &rows);
        if (refusal && (!more || row.time > refusal->time)) {
            fm_telemetry_event error = as_refusal(event, session, refusal);
            put_event(export, written, &error);
            refusal = NULL;
        }
        if (!more)
            break;
        int64_t before = event.allocated, everyone = row.levels[FM_EVERYONE];
        event.timestamp_ns = FM_MAX(session->start_unix_ns, 0) + row.time;
        event.allocated = row.levels[FM_ALLOCATED];
        event.reserved = row.levels[FM_RESERVED];
        event.used = row.levels[FM_USED];
        event.change = !fm_known(event.allocated) ? FM_CHANGE_UNKNOWN
                       : fm_known(before)         ? event.allocated - before
                                                  : 0;
        event.total = event.used <= space->limit ? space->limit : FM_UNKNOWN;
        event.free =
            fm_known(everyone) && everyone <= event.total ? event.total - everyone : FM_UNKNOWN;
        put_event(export, written, &event);
    }
}

int fm_export_stormlog(fm_export *export)
{
    /* Stormlog pools a session's rows whatever their device, so the host's would spoil a GPU's. */
    const fm_session *chosen;
    uint32_t index;
    FM_TRY(fm_export_choose(&chosen, &index, export, false));
    fm_space_kind kind = chosen->spaces.items[index].kind;
    fm_ranks ranks = {0};
    int rc = fm_ranks_gather(&ranks, export->job);
    size_t written = 0;
    fm_buf_text(&export->text, "[");
    FM_EACH (session, &export->job->sessions)
        for (uint32_t i = 0; rc == 0 && i < (*session)->spaces.count; i++)
            if ((*session)->spaces.items[i].kind == kind &&
                fm_export_wants(export, &(*session)->spaces.items[i]))
                put_space(export, &written, *session, i, &ranks);
    fm_buf_text(&export->text, "\n]\n");
    fm_ranks_free(&ranks);
    return rc;
}
