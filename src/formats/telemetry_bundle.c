/* Stormlog's diagnose and OOM bundles: directories of small JSON files around a manifest. */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/legacy_id.h"
#include "formats/sink_manifest.h"
#include "formats/telemetry_source.h"
#include "os/file.h"

typedef enum part {
    MANIFEST,
    METADATA, /* only in an OOM bundle */
    SUMMARY,  /* this and the rest only in a diagnose bundle */
    TIMELINE,
    ENVIRONMENT,
    PARTS,
} part;

static const char *const part_names[PARTS] = {"manifest.json", "metadata.json",
                                              "diagnostic_summary.json", "telemetry_timeline.json",
                                              "environment.json"};

typedef struct bundle {
    fm_telemetry_source *source;
    const char *directory;
    fm_buf texts[PARTS], scratch;
    fm_json_document documents[PARTS];
    const fm_json_value *roots[PARTS]; /* NULL for a file that is missing or damaged */
    uint32_t entry;                    /* in the catalog, or FM_NONE */
} bundle;

static bool has_file(const char *directory, const char *name)
{
    char path[PATH_MAX];
    return fm_path_format(path, "%s/%s", directory, name) == 0 && fm_known(fm_path_size(path));
}

static int read_part(bundle *b, part which)
{
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/%s", b->directory, part_names[which]));
    if (!fm_known(fm_path_size(path)))
        return 0;
    int rc = fm_json_read_file(&b->documents[which], &b->texts[which], path);
    if (rc == 0)
        b->roots[which] = b->documents[which].values.items;
    if (rc != FM_EINPUT || b->source->visitor->strict)
        return rc;
    fm_error_set(0, "%s; the bundle was read without it.", fm_error_message());
    return fm_job_warn(&b->source->catalog->remarks, fm_error_message());
}

static int keep_member(const char **out, bundle *b, part which, const char *key)
{
    const char *text = fm_json_string(&b->scratch, fm_json_member(b->roots[which], key));
    return fm_pool_keep(out, &b->source->catalog->pool, text);
}

/* The oldest bundles name no session. */
static int list_session(bundle *b)
{
    fm_telemetry_catalog *catalog = b->source->catalog;
    fm_telemetry_session session;
    int rc = fm_telemetry_session_read(&session, &catalog->pool,
                                       fm_json_member(b->roots[MANIFEST], "session"));
    if (rc < 0)
        return rc == FM_EINVALID ? 0 : rc;
    return fm_telemetry_catalog_list(&b->entry, catalog, &session);
}

static int read_oom(bundle *b)
{
    fm_telemetry_catalog *catalog = b->source->catalog;
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/events.json", b->directory));
    FM_TRY(read_part(b, METADATA));
    FM_TRY(fm_source_file(
        b->source, path,
        b->entry == FM_NONE ? NULL : catalog->entries.items[b->entry].summary.session_id));
    if (!catalog->entries.count)
        return 0;
    fm_telemetry_entry *entry =
        &catalog->entries.items[b->entry == FM_NONE ? catalog->entries.count - 1 : b->entry];
    entry->oom_count = 1;
    FM_TRY(fm_pool_keep(&entry->oom_directory, &catalog->pool, b->directory));
    return keep_member(&entry->oom_message, b, METADATA, "exception_message");
}

/* The columns of a timeline. Only Floodmark writes USED, for a job that it saw from outside. */
enum {
    TIME,
    ALLOCATED,
    RESERVED,
    USED,
    COLUMNS
};

static int64_t size_of(double value)
{
    return value < 0 ? FM_UNKNOWN : (int64_t)value;
}

/* `model` has what all of the bundle's samples share. A negative size is unknown. */
static int pass_sample(bundle *b, const fm_telemetry_event *model, const double values[COLUMNS])
{
    fm_telemetry_row row;
    if (!fm_source_sample(&row, values[TIME], FM_MAX(values[ALLOCATED], values[USED])) ||
        !(values[RESERVED] < (double)FM_BYTES_MAX))
        return fm_fail(FM_EINPUT, "%s holds a time or a size that is not one", b->source->path);
    fm_telemetry_event event = *model;
    event.timestamp_ns = row.event.timestamp_ns;
    event.allocated = size_of(values[ALLOCATED]);
    event.reserved = size_of(values[RESERVED]);
    /* On a CPU these are the resident size. */
    event.used = event.device_id == -1 ? event.allocated : size_of(values[USED]);
    if (values[USED] >= 0) /* the zeros from before a job's context are no allocator's */
        event.allocated = event.reserved = FM_UNKNOWN;
    row.event = event;
    FM_TRY(fm_source_event(b->source, &row));
    b->entry = b->entry == FM_NONE ? row.entry : b->entry;
    return 0;
}

static int pass_timeline(double *latest, bundle *b, const fm_telemetry_event *model)
{
    static const char *const keys[COLUMNS] = {"timestamps", "allocated", "reserved", "device_used"};
    const fm_json_value *lists[COLUMNS];
    for (size_t k = 0; k < COLUMNS; k++) {
        lists[k] = fm_json_member(b->roots[TIMELINE], keys[k]);
        if (k == USED && !lists[k])
            break;
        if (!fm_json_has(lists[k], FM_JSON_ARRAY))
            return 0;
        if (lists[k]->span != lists[0]->span)
            return fm_fail(FM_EINPUT, "%s: its lists differ in length", b->source->path);
    }
    for (size_t i = 1; i < lists[0]->span; i++) {
        double values[COLUMNS];
        for (size_t k = 0; k < COLUMNS; k++)
            if (!lists[k] || !fm_json_to_real(&values[k], lists[k] + i))
                values[k] = -1;
        *latest = FM_MAX(*latest, values[TIME]);
        /* Stormlog's timeline starts with a zero from before the first reading. */
        if (values[USED] >= 0 || values[ALLOCATED] > 0 ||
            (values[ALLOCATED] == 0 && (i > 1 || values[RESERVED] > 0)))
            FM_TRY(pass_sample(b, model, values));
    }
    return 0;
}

static int read_diagnosis(bundle *b)
{
    fm_telemetry_source *source = b->source;
    for (part which = SUMMARY; which < PARTS; which++)
        FM_TRY(read_part(b, which));
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/%s", b->directory, part_names[TIMELINE]));
    FM_TRY(fm_pool_keep(&source->path, &source->catalog->pool, path));
    FM_TRY(fm_pool_keep(&source->session_id, &source->catalog->pool, fm_legacy_id(path).text));

    const fm_json_value *summary = b->roots[SUMMARY];
    int64_t total = fm_json_count(summary, "total_bytes");
    int64_t device = fm_json_count(fm_json_member(b->roots[ENVIRONMENT], "gpu"), "device_id");
    fm_telemetry_row model;
    fm_source_sample(&model, 0, 0);
    model.event.device_id = fm_json_is(fm_json_member(summary, "backend"), "cpu") ? -1
                            : summary ? FM_MAX(device, 0)
                                      : FM_DEVICE_UNSTATED;
    model.event.total = total > 0 && total < FM_BYTES_MAX ? total : FM_UNKNOWN;
    double latest = 0;
    if (b->entry != FM_NONE) {
        fm_telemetry_session session = source->catalog->entries.items[b->entry].summary;
        model.event.session_id = session.session_id;
        model.event.host = session.host;
        model.event.pid = session.pid;
        model.event.job_id = session.job_id;
        model.event.rank = session.rank;
        model.event.local_rank = session.local_rank;
        model.event.world_size = session.world_size;
        latest = (double)FM_MAX(session.started_at_ns, session.ended_at_ns) / 1e9;
    }
    FM_TRY(pass_timeline(&latest, b, &model.event));

    /* The summary is a last reading, unless it is the zeros that Stormlog writes on a CPU. */
    int64_t allocated = fm_json_count(summary, "allocated_bytes");
    int64_t used = fm_json_count(summary, "device_used_bytes");
    bool measured = fm_known(used) || allocated > 0 || (allocated == 0 && total > 0);
    const double last[COLUMNS] = {latest, (double)allocated,
                                  (double)fm_json_count(summary, "reserved_bytes"), (double)used};
    if (measured)
        FM_TRY(pass_sample(b, &model.event, last));
    if (b->entry == FM_NONE)
        return 0;
    fm_telemetry_entry *entry = &source->catalog->entries.items[b->entry];
    entry->peak =
        measured ? FM_MIN(fm_json_count(summary, "peak_bytes"), FM_BYTES_MAX) : FM_UNKNOWN;
    entry->peak_is_used = fm_known(used);
    entry->oom_count = FM_MIN(fm_json_count(summary, "num_ooms"), INT32_MAX);
    return keep_member(&entry->command, b, MANIFEST, "command_line");
}

int fm_source_bundle(fm_telemetry_source *source, const char *directory)
{
    bool oom = has_file(directory, "events.json") && has_file(directory, part_names[MANIFEST]) &&
               has_file(directory, part_names[METADATA]);
    if (!oom && !has_file(directory, part_names[SUMMARY]) &&
        !has_file(directory, part_names[TIMELINE]))
        return fm_fail(FM_EABSENT, "%s is not a bundle", directory);
    if (!source)
        return 0;
    bundle b = {.source = source, .directory = directory, .entry = FM_NONE};
    int rc = read_part(&b, MANIFEST);
    rc = rc < 0 ? rc : list_session(&b);
    rc = rc < 0 ? rc : oom ? read_oom(&b) : read_diagnosis(&b);
    for (part which = 0; which < PARTS; which++) {
        fm_json_document_free(&b.documents[which]);
        fm_buf_free(&b.texts[which]);
    }
    fm_buf_free(&b.scratch);
    return rc;
}
