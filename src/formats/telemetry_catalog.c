/* The sessions that a stream of events has shown. */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/sink_manifest.h"
#include "formats/telemetry_stream.h"

static int find(uint32_t *out, fm_telemetry_catalog *catalog, const char *id)
{
    uint64_t key = fm_map_hash(id, strlen(id), 0);
    *out = fm_map_get(&catalog->by_id, key);
    if (*out != FM_NONE)
        return 0;
    fm_telemetry_entry entry = {
        .summary = {.status = FM_INCOMPLETE, .ended_at_ns = FM_UNKNOWN},
        .first_ns = FM_UNKNOWN,
        .last_ns = FM_UNKNOWN,
        .peak = FM_UNKNOWN,
        .oom_count = FM_UNKNOWN,
    };
    *out = (uint32_t)catalog->entries.count;
    FM_TRY(FM_PUSH(&catalog->entries, entry));
    return fm_map_put(&catalog->by_id, key, *out);
}

int fm_telemetry_catalog_list(uint32_t *out, fm_telemetry_catalog *catalog,
                              const fm_telemetry_session *session)
{
    FM_TRY(find(out, catalog, session->session_id));
    fm_telemetry_entry *entry = &catalog->entries.items[*out];
    /* A bundle shows its session as it was mid-run. */
    if (session->status == FM_RUNNING && entry->summary.session_id &&
        (entry->listed || entry->summary.status == FM_COMPLETED))
        return 0;
    entry->listed = true;
    entry->summary = *session;
    return fm_telemetry_session_keep(&entry->summary, &catalog->pool);
}

static int infer_identity(fm_telemetry_session *summary, fm_pool *pool,
                          const fm_telemetry_event *event, const char *path)
{
    char source[NAME_MAX + 16];
    snprintf(source, sizeof source, "artifact:%s", fm_text_basename(path));
    summary->session_id = event->session_id;
    summary->host = event->host;
    summary->pid = event->pid;
    summary->job_id = event->job_id;
    summary->rank = event->rank;
    summary->local_rank = event->local_rank;
    summary->world_size = event->world_size;
    summary->source = source;
    int rc = fm_telemetry_session_keep(summary, pool);
    if (rc < 0)
        *summary = (fm_telemetry_session){0};
    return rc;
}

int fm_telemetry_catalog_count(uint32_t *out, fm_telemetry_catalog *catalog,
                               const fm_telemetry_event *event, const char *path)
{
    FM_TRY(find(out, catalog, event->session_id));
    fm_telemetry_entry *entry = &catalog->entries.items[*out];
    bool earliest = !entry->event_count++ || event->timestamp_ns < entry->first_ns;
    if (earliest)
        entry->first_ns = event->timestamp_ns;
    entry->last_ns = FM_MAX(entry->last_ns, event->timestamp_ns);
    if (!entry->listed) {
        fm_telemetry_session *summary = &entry->summary;
        if (earliest)
            FM_TRY(infer_identity(summary, &catalog->pool, event, path));
        if (strcmp(event->event_type, "stop") == 0)
            summary->status = FM_COMPLETED;
        summary->started_at_ns = entry->first_ns;
        summary->ended_at_ns = summary->status == FM_COMPLETED ? entry->last_ns : FM_UNKNOWN;
    }
    size_t count = entry->sources.count;
    return count && entry->sources.items[count - 1] == path ? 0 : FM_PUSH(&entry->sources, path);
}

static bool preferred(const fm_telemetry_session *a, const fm_telemetry_session *b)
{
    static const int order[] = {
        [FM_COMPLETED] = 0, [FM_INTERRUPTED] = 1, [FM_INCOMPLETE] = 2, [FM_RUNNING] = 3};
    if (a->status != b->status)
        return order[a->status] < order[b->status];
    return (fm_known(a->ended_at_ns) ? a->ended_at_ns : a->started_at_ns) >
           (fm_known(b->ended_at_ns) ? b->ended_at_ns : b->started_at_ns);
}

const fm_telemetry_entry *fm_telemetry_catalog_default(const fm_telemetry_catalog *catalog)
{
    const fm_telemetry_entry *best = NULL;
    FM_EACH (entry, &catalog->entries)
        if (entry->event_count && (!best || preferred(&entry->summary, &best->summary)))
            best = entry;
    return best;
}

void fm_telemetry_catalog_free(fm_telemetry_catalog *catalog)
{
    FM_EACH (entry, &catalog->entries)
        FM_RELEASE(&entry->sources);
    FM_RELEASE(&catalog->entries);
    fm_job_free(&catalog->remarks);
    fm_pool_free(&catalog->pool);
    fm_map_free(&catalog->by_id);
}

bool fm_telemetry_is_oom(const fm_telemetry_row *row)
{
    const fm_telemetry_event *event = &row->event;
    return strcmp(event->event_type, "error") == 0 &&
           (fm_json_has(fm_json_member(row->metadata, "oom_reason"), FM_JSON_STRING) ||
            (event->context && fm_text_starts(event->context, "OOM detected")));
}
