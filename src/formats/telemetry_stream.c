/* Finds the files behind a path, and passes their events on. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/legacy_id.h"
#include "formats/sink_manifest.h"
#include "formats/telemetry_source.h"
#include "os/file.h"

/* So that a file whose every row names a new session cannot use up the memory. */
#define SESSION_LIMIT 20000

int fm_source_reject(fm_telemetry_source *source, int64_t line)
{
    if (source->visitor->strict)
        return fm_fail(FM_EINPUT, "%s, line %" PRId64 ": %s", source->path, line,
                       fm_error_message());
    fm_input_skip(source->input, line, "%s", fm_error_message());
    return 0;
}

int fm_source_event(fm_telemetry_source *source, fm_telemetry_row *row)
{
    fm_telemetry_event *event = &row->event;
    if (!event->session_id)
        event->session_id = source->session_id;
    source->rows++;
    if (source->unit) {
        uint64_t key = fm_map_hash(event->session_id, strlen(event->session_id), event->rank);
        uint32_t owner = fm_map_get(&source->owners, key);
        if (owner == FM_NONE)
            FM_TRY(fm_map_put(&source->owners, key, source->unit));
        else if (owner != source->unit)
            return 0;
    }
    FM_TRY(fm_telemetry_catalog_count(&row->entry, source->catalog, event, source->path));
    if (source->catalog->entries.count > SESSION_LIMIT)
        return fm_fail(FM_EINPUT, "%s is over the limit of %d sessions", source->path,
                       SESSION_LIMIT);
    return source->visitor->visit(source->visitor->context, row);
}

int fm_source_record(fm_telemetry_source *source, const fm_telemetry_record *record, int64_t line)
{
    fm_telemetry_row row = {.metadata = record->values[FM_KEY_METADATA]};
    bool resembles = fm_telemetry_resembles(record);
    source->telemetry |= resembles;
    int rc =
        resembles || source->visitor->strict
            ? fm_telemetry_decode(&row.event, &source->decoder, record)
            : fm_fail(FM_EINVALID, "this is not an event: it needs a time, and a type or a size");
    if (rc == FM_EINVALID)
        return fm_source_reject(source, line);
    return rc < 0 ? rc : fm_source_event(source, &row);
}

bool fm_source_sample(fm_telemetry_row *out, double seconds, double allocated)
{
    if (!(seconds >= 0 && seconds < 9e9 && allocated >= 0 && allocated < (double)FM_BYTES_MAX))
        return false;
    *out = (fm_telemetry_row){.event = fm_telemetry_event_blank()};
    out->event.schema_version = 4;
    out->event.timestamp_ns = (int64_t)(seconds * 1e9);
    out->event.event_type = "sample";
    out->event.collector = "legacy.unknown";
    out->event.host = "unknown";
    out->event.allocated = (int64_t)allocated;
    return true;
}

static int keep_legacy_id(fm_telemetry_source *source, const char *path, const char *kind)
{
    char absolute[PATH_MAX], name[PATH_MAX + 8];
    snprintf(name, sizeof name, "%s::%s", realpath(path, absolute) ? absolute : path, kind);
    return fm_pool_keep(&source->session_id, &source->catalog->pool, fm_legacy_id(name).text);
}

static int read_input(fm_telemetry_source *source, fm_input *input, const char *session_id)
{
    const char *name = fm_input_name(input);
    bool segment = fm_known(fm_sink_segment_number(fm_text_basename(name)));
    source->input = input;
    source->rows = 0;
    source->lines = source->telemetry = segment || fm_text_ends(name, ".jsonl");
    FM_TRY(fm_pool_keep(&source->path, &source->catalog->pool, name));
    FM_TRY(session_id ? fm_pool_keep(&source->session_id, &source->catalog->pool, session_id)
                      : keep_legacy_id(source, name, segment ? "sink" : "json"));
    bool csv = fm_source_is_csv(fm_input_head(input), source->visitor->profiles);
    FM_TRY(csv ? fm_source_csv(source) : fm_source_json(source));
    if (!source->telemetry && !source->rows)
        return fm_fail(FM_EABSENT, "%s holds no telemetry events", name);
    return fm_input_warn(&source->catalog->remarks, input);
}

int fm_source_file(fm_telemetry_source *source, const char *path, const char *session_id)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    int rc = read_input(source, input, session_id);
    fm_input_free(input);
    return rc;
}

static int read_segments(fm_telemetry_source *source, const fm_sink_manifest *manifest,
                         const char *directory, fm_input *only)
{
    uint32_t entry;
    FM_EACH (session, &manifest->sessions)
        FM_TRY(fm_telemetry_catalog_list(&entry, source->catalog, session));
    FM_EACH (segment, &manifest->segments) {
        if (only && strcmp(segment->filename, fm_text_basename(fm_input_name(only))) == 0)
            return read_input(source, only, segment->session_id);
        if (only)
            continue;
        char path[PATH_MAX];
        FM_TRY(fm_path_format(path, "%s%s%s", directory, fm_text_ends(directory, "/") ? "" : "/",
                              segment->filename));
        int rc = fm_source_file(source, path, segment->session_id);
        if (rc == FM_EINPUT && !fm_known(fm_path_size(path)))
            continue; /* a writer has just pruned it */
        if (rc == FM_EINPUT && !source->visitor->strict)
            rc = fm_job_warn(&source->catalog->remarks, fm_error_message());
        FM_TRY(rc);
    }
    return only ? read_input(source, only, NULL) : 0;
}

/* Reads a sink, or just its segment `only`. With a NULL source it only checks that it is one. */
static int read_sink(fm_telemetry_source *source, const char *directory, fm_input *only)
{
    fm_sink_manifest manifest = {0};
    char damage[1024];
    int listed = fm_sink_manifest_read(&manifest, directory);
    snprintf(damage, sizeof damage, "%s; the sink was read without it.", fm_error_message());
    int rc = listed == FM_ENOMEM ? listed : fm_sink_manifest_match(&manifest, directory);
    if (rc == 0 && listed < 0 && !manifest.segments.count && !only)
        rc = fm_fail(FM_EABSENT, "%s is not a sink", directory);
    if (rc == 0 && source && listed == FM_EINPUT)
        rc = fm_job_warn(&source->catalog->remarks, damage);
    if (rc == 0 && source)
        rc = read_segments(source, &manifest, directory, only);
    fm_sink_manifest_free(&manifest);
    return rc;
}

bool fm_telemetry_recognise_directory(const char *path)
{
    return read_sink(NULL, path, NULL) == 0 || fm_source_bundle(NULL, path) == 0;
}

static int read_whole(fm_telemetry_source *source, const char *directory)
{
    int rc = read_sink(source, directory, NULL);
    return rc == FM_EABSENT ? fm_source_bundle(source, directory) : rc;
}

static bool has_array(fm_slice head, const char *key)
{
    const char *at = memmem(head.data, head.size, key, strlen(key));
    return at && at[strlen(key) + strspn(at + strlen(key), ": \t\r\n")] == '[';
}

/* A job's structured log has times and types of event too, but not these sizes. */
bool fm_telemetry_recognise(fm_slice head)
{
    size_t start = strspn(head.data, " \t\r\n");
    bool json = start < head.size && (head.data[start] == '{' || head.data[start] == '[');
    if (fm_slice_has(head, "\"timestamp_ns\"") &&
        (fm_slice_has(head, "\"schema_version\"") || (json && fm_slice_has(head, "_bytes\""))))
        return true;
    if (!json)
        return fm_source_is_csv(head, true);
    return has_array(head, "\"memory_usage\"") || fm_slice_has(head, FM_SINK_FORMAT) ||
           fm_slice_has(head, "\"session_status\"") ||
           (fm_slice_has(head, "\"timestamp") &&
            (fm_slice_has(head, "\"memory_allocated\"") || fm_slice_has(head, "\"memory_mb\"") ||
             (fm_slice_has(head, "\"allocated_memory\"") && fm_slice_has(head, "\"operation\"")) ||
             fm_slice_has(head, "_allocated_bytes\"") || fm_slice_has(head, "_used_bytes\"")));
}

/* A manifest stands for its directory, and a segment is read with the manifest beside it. */
static int read_named(fm_telemetry_source *source, fm_input *input)
{
    const char *path = fm_input_name(input), *name = fm_text_basename(path);
    char directory[PATH_MAX];
    FM_TRY(fm_path_format(directory, "%.*s%s", (int)(name - path), path, name == path ? "." : ""));
    if (strcmp(name, FM_SINK_MANIFEST) == 0 && fm_telemetry_recognise_directory(directory))
        return read_whole(source, directory);
    if (fm_known(fm_sink_segment_number(name)))
        return read_sink(source, directory, input);
    return read_input(source, input, NULL);
}

static int read_path(fm_telemetry_source *source, const char *path, bool sift)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    int rc = !sift || fm_telemetry_recognise(fm_input_head(input)) ? read_named(source, input)
                                                                   : FM_EABSENT;
    fm_input_free(input);
    return rc;
}

/* Sinks hold the most and bundles the least, so that is the order in which they are read. */
static int read_entry(fm_telemetry_source *source, const char *path, int pass)
{
    if (pass == 1)
        return fm_known(fm_path_size(path)) ? read_path(source, path, true) : FM_EABSENT;
    if (!fm_path_is_directory(path))
        return FM_EABSENT;
    return pass == 0 ? read_sink(source, path, NULL) : fm_source_bundle(source, path);
}

static int read_entries(fm_telemetry_source *source, const char *directory, const fm_names *names)
{
    bool any = false;
    for (int pass = 0; pass < 3; pass++) {
        FM_EACH (name, names) {
            char path[PATH_MAX];
            FM_TRY(fm_path_format(path, "%s/%s", directory, *name));
            source->unit++;
            source->telemetry = false;
            int rc = read_entry(source, path, pass);
            if (rc == FM_EABSENT || (rc == FM_EINPUT && pass == 1 && !source->telemetry))
                continue;
            any = true;
            if (rc == FM_EINPUT && !source->visitor->strict)
                rc = fm_job_warn(&source->catalog->remarks, fm_error_message());
            FM_TRY(rc);
        }
    }
    return any ? 0 : fm_fail(FM_EABSENT, "%s holds no telemetry", directory);
}

static int read_directory(fm_telemetry_source *source, const char *directory)
{
    int rc = read_whole(source, directory);
    if (rc != FM_EABSENT)
        return rc;
    fm_names names = {0};
    rc = fm_directory_list(&names, directory);
    rc = rc < 0 ? rc : read_entries(source, directory, &names);
    fm_names_free(&names);
    return rc;
}

static int stream(fm_telemetry_catalog *catalog, const char *path, fm_input *input,
                  const fm_telemetry_visitor *visitor)
{
    fm_telemetry_source source = {
        .catalog = catalog,
        .visitor = visitor,
        .decoder = {.strict = visitor->strict,
                    .refuse_legacy = visitor->refuse_legacy,
                    .skip_metadata = visitor->skip_metadata},
    };
    int rc = input                        ? read_named(&source, input)
             : fm_path_is_directory(path) ? read_directory(&source, path)
                                          : read_path(&source, path, false);
    fm_telemetry_decoder_free(&source.decoder);
    fm_map_free(&source.owners);
    return rc;
}

int fm_telemetry_stream(fm_telemetry_catalog *catalog, const char *path,
                        const fm_telemetry_visitor *visitor)
{
    return stream(catalog, path, NULL, visitor);
}

int fm_telemetry_stream_input(fm_telemetry_catalog *catalog, fm_input *input,
                              const fm_telemetry_visitor *visitor)
{
    return stream(catalog, NULL, input, visitor);
}
