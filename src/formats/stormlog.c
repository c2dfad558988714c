/* Stormlog's files as sessions of the model: one for each rank of each of its sessions. */
#include <string.h>

#include "formats/readers.h"
#include "formats/stormlog_run.h"

enum {
    RANK_LIMIT = 20000,
    FINE_RANKS = 16, /* later ones get coarser series, so that memory stays bounded */
    LEAST_RESOLUTION = 256,
};

typedef struct member {
    fm_stormlog_run *run;
    fm_session *session;
    uint32_t entry;
} member;

typedef struct reader {
    fm_job *out;
    size_t resolution;
    fm_telemetry_catalog catalog;
    FM_VEC(member) members;
    fm_map by_rank;
} reader;

static int add_member(reader *r, uint32_t entry, const fm_telemetry_event *first)
{
    size_t count = r->members.count, resolution = r->resolution;
    if (count == RANK_LIMIT)
        return fm_fail(FM_EINPUT, "the input is over the limit of %d ranks and sessions",
                       RANK_LIMIT);
    if (count > FINE_RANKS && resolution > LEAST_RESOLUTION)
        resolution = FM_MAX(resolution * FINE_RANKS / count, LEAST_RESOLUTION);
    FM_TRY(FM_PUSH(&r->members, (member){.entry = entry}));
    member *added = &r->members.items[count];
    FM_TRY(fm_format_session(&added->session, r->out, resolution));
    return fm_stormlog_run_create(&added->run, added->session, first);
}

static int visit(void *context, const fm_telemetry_row *row)
{
    reader *r = context;
    const fm_telemetry_event *event = &row->event;
    uint64_t key = fm_map_hash(event->host, strlen(event->host),
                               fm_map_pair(row->entry, (uint32_t)event->rank));
    uint32_t index = fm_map_get(&r->by_rank, key);
    if (index == FM_NONE) {
        index = (uint32_t)r->members.count;
        FM_TRY(add_member(r, row->entry, event));
        FM_TRY(fm_map_put(&r->by_rank, key, index));
    }
    return fm_stormlog_run_add(r->members.items[index].run, row);
}

/* A session without events is shown only when there is no other. */
static int add_empty(reader *r)
{
    uint32_t last = (uint32_t)r->catalog.entries.count - 1;
    const fm_telemetry_session *summary = &r->catalog.entries.items[last].summary;
    fm_telemetry_event identity = fm_telemetry_event_blank();
    identity.host = summary->host;
    identity.pid = summary->pid;
    identity.job_id = summary->job_id;
    identity.rank = summary->rank;
    identity.world_size = summary->world_size;
    return add_member(r, last, &identity);
}

static int finish(reader *r, const char *name)
{
    FM_EACH (warning, &r->catalog.remarks.warnings)
        FM_TRY(fm_job_warn(r->out, *warning));
    if (!r->catalog.entries.count)
        return fm_fail(FM_EINPUT, "%s holds no telemetry event that can be read%s%s", name,
                       r->out->warnings.count ? ". " : "",
                       r->out->warnings.count ? r->out->warnings.items[0] : "");
    if (!r->members.count)
        FM_TRY(add_empty(r));
    FM_EACH (each, &r->members) {
        fm_session *session = each->session;
        FM_TRY(fm_stormlog_run_finish(each->run, &r->catalog.entries.items[each->entry]));
        /* Ranks that share a session are one job, named or not. */
        if (!session->job_id && r->members.count > r->catalog.entries.count &&
            r->catalog.entries.count == 1)
            session->job_id = session->id;
    }
    return 0;
}

static int read_any(fm_job *out, const char *path, fm_input *input, size_t resolution)
{
    reader r = {.out = out, .resolution = resolution};
    fm_telemetry_visitor visitor = {visit, &r, .profiles = true, .skip_metadata = true};
    int rc = input ? fm_telemetry_stream_input(&r.catalog, input, &visitor)
                   : fm_telemetry_stream(&r.catalog, path, &visitor);
    rc = rc < 0 ? rc : finish(&r, path);
    FM_EACH (each, &r.members)
        fm_stormlog_run_free(each->run);
    FM_RELEASE(&r.members);
    fm_map_free(&r.by_rank);
    fm_telemetry_catalog_free(&r.catalog);
    return rc;
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    return read_any(out, fm_input_name(input), input, resolution);
}

static int read_directory(fm_job *out, const char *path, size_t resolution)
{
    return read_any(out, path, NULL, resolution);
}

const fm_file_format fm_stormlog_format = {
    .name = "Stormlog telemetry",
    .recognise = fm_telemetry_recognise,
    .read = read_file,
    .recognise_directory = fm_telemetry_recognise_directory,
    .read_directory = read_directory,
};
