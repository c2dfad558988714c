#include "formats/sink_manifest.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "os/file.h"

static int keep_member(const char **out, fm_pool *pool, const fm_json_value *object,
                       const char *key, const char *otherwise)
{
    fm_buf scratch = {0};
    const char *text = fm_json_string(&scratch, fm_json_member(object, key));
    int rc = scratch.failed ? fm_fail_memory()
                            : fm_pool_keep(out, pool, text && *text ? text : otherwise);
    fm_buf_free(&scratch);
    return rc;
}

int fm_telemetry_session_read(fm_telemetry_session *out, fm_pool *pool, const fm_json_value *object)
{
    *out = (fm_telemetry_session){
        .started_at_ns = fm_json_count(object, "started_at_ns"),
        .ended_at_ns = fm_json_count(object, "ended_at_ns"),
        .pid = fm_json_count(object, "pid"),
        .rank = FM_MAX(fm_json_count(object, "rank"), 0),
        .local_rank = FM_MAX(fm_json_count(object, "local_rank"), 0),
        .world_size = FM_MAX(fm_json_count(object, "world_size"), 1),
    };
    FM_TRY(keep_member(&out->session_id, pool, object, "session_id", NULL));
    FM_TRY(keep_member(&out->host, pool, object, "host", "unknown"));
    FM_TRY(keep_member(&out->job_id, pool, object, "job_id", NULL));
    FM_TRY(keep_member(&out->source, pool, object, "source", "stormlog.session"));
    if (!out->session_id || !fm_known(out->started_at_ns))
        return fm_fail(FM_EINVALID, "a session needs session_id and started_at_ns");
    if (out->pid > INT32_MAX || out->rank >= INT32_MAX)
        return fm_fail(FM_EINVALID, "a session's pid or rank is out of range");
    for (out->status = FM_RUNNING; out->status <= FM_INCOMPLETE; out->status++)
        if (fm_json_is(fm_json_member(object, "status"), fm_status_name(out->status)))
            return 0;
    return fm_fail(FM_EINVALID, "a session has an unknown status");
}

void fm_telemetry_session_write(fm_json *json, const char *key, const fm_telemetry_session *session)
{
    fm_json_object(json, key);
    fm_json_text(json, "session_id", session->session_id);
    fm_json_text(json, "status", fm_status_name(session->status));
    fm_json_known(json, "started_at_ns", session->started_at_ns);
    fm_json_known(json, "ended_at_ns", session->ended_at_ns);
    fm_json_text(json, "host", session->host);
    fm_json_integer(json, "pid", session->pid);
    fm_json_text(json, "job_id", session->job_id);
    fm_json_integer(json, "rank", session->rank);
    fm_json_integer(json, "local_rank", session->local_rank);
    fm_json_integer(json, "world_size", session->world_size);
    fm_json_text(json, "source", session->source);
    fm_json_object_end(json);
}

int fm_telemetry_session_keep(fm_telemetry_session *session, fm_pool *pool)
{
    FM_TRY(fm_pool_keep(&session->session_id, pool, session->session_id));
    FM_TRY(fm_pool_keep(&session->host, pool, session->host));
    FM_TRY(fm_pool_keep(&session->job_id, pool, session->job_id));
    return fm_pool_keep(&session->source, pool, session->source);
}

int64_t fm_sink_segment_number(const char *name)
{
    static const char prefix[] = "segment-";
    if (!fm_text_starts(name, prefix))
        return FM_UNKNOWN;
    const char *digits = name + sizeof prefix - 1;
    size_t count = strspn(digits, "0123456789");
    return count && count <= 15 && strcmp(digits + count, ".jsonl") == 0 ? strtoll(digits, NULL, 10)
                                                                         : FM_UNKNOWN;
}

static int compare_segments(const void *a, const void *b)
{
    int64_t first = fm_sink_segment_number(((const fm_sink_segment *)a)->filename);
    int64_t second = fm_sink_segment_number(((const fm_sink_segment *)b)->filename);
    return (first > second) - (first < second);
}

static int read_segment(fm_sink_manifest *out, const fm_json_value *object)
{
    fm_sink_segment segment = {
        .event_count = FM_MIN(fm_json_count(object, "event_count"), INT32_MAX),
        .size_bytes = FM_MAX(fm_json_count(object, "size_bytes"), 0),
        .closed = fm_json_has(fm_json_member(object, "closed"), FM_JSON_TRUE),
    };
    FM_TRY(keep_member(&segment.filename, &out->pool, object, "filename", ""));
    FM_TRY(keep_member(&segment.session_id, &out->pool, object, "session_id", NULL));
    /* Retention deletes these files, so no name may lead anywhere else. */
    return fm_known(fm_sink_segment_number(segment.filename)) ? FM_PUSH(&out->segments, segment)
                                                              : 0;
}

static int read_root(fm_sink_manifest *out, const fm_json_value *root, const char *path)
{
    const fm_json_value *sessions = fm_json_member(root, "sessions");
    const fm_json_value *segments = fm_json_member(root, "segments");
    const fm_json_value *format = fm_json_member(root, "format");
    if (!fm_json_has(segments, FM_JSON_ARRAY) || (format && !fm_json_is(format, FM_SINK_FORMAT)))
        return fm_fail(FM_EABSENT, "%s is not a sink's manifest", path);
    out->schema_version = FM_MAX(fm_json_count(root, "schema_version"), 1);
    FM_JSON_EACH(item, segments)
    FM_TRY(read_segment(out, item));
    FM_SORT(&out->segments, compare_segments);
    if (!fm_json_has(sessions, FM_JSON_ARRAY))
        return 0;
    FM_JSON_EACH(item, sessions)
    {
        fm_telemetry_session session;
        int rc = fm_telemetry_session_read(&session, &out->pool, item);
        if (rc != FM_EINVALID) /* Its events still speak for it. */
            FM_TRY(rc < 0 ? rc : FM_PUSH(&out->sessions, session));
    }
    return 0;
}

int fm_sink_manifest_read(fm_sink_manifest *out, const char *directory)
{
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/" FM_SINK_MANIFEST, directory));
    if (!fm_known(fm_path_size(path)))
        return fm_fail(FM_EABSENT, "there is no %s", path);
    fm_json_document document = {0};
    fm_buf text = {0};
    int rc = fm_json_read_file(&document, &text, path);
    rc = rc < 0 ? rc : read_root(out, document.values.items, path);
    fm_json_document_free(&document);
    fm_buf_free(&text);
    return rc;
}

static int match_file(fm_sink_manifest *found, const fm_sink_manifest *listed, fm_pool *pool,
                      const char *directory, const char *name)
{
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/%s", directory, name));
    fm_sink_segment segment = {.filename = name, .event_count = FM_UNKNOWN, .closed = true};
    const fm_sink_segment *known =
        listed->segments.count ? bsearch(&segment, listed->segments.items, listed->segments.count,
                                         sizeof segment, compare_segments)
                               : NULL;
    if (known)
        segment = *known;
    int64_t size = fm_path_size(path);
    if (!fm_known(size))
        return 0;
    if (segment.closed && size != segment.size_bytes)
        segment.event_count = FM_UNKNOWN;
    segment.size_bytes = size;
    FM_TRY(fm_pool_keep(&segment.filename, pool, name));
    return FM_PUSH(&found->segments, segment);
}

int fm_sink_manifest_match(fm_sink_manifest *manifest, const char *directory)
{
    fm_names names = {0};
    fm_sink_manifest found = {0};
    int rc = fm_directory_list(&names, directory);
    FM_EACH (name, &names)
        if (rc == 0 && fm_known(fm_sink_segment_number(*name)))
            rc = match_file(&found, manifest, &manifest->pool, directory, *name);
    FM_SORT(&found.segments, compare_segments);
    FM_RELEASE(&manifest->segments);
    manifest->segments = found.segments;
    fm_names_free(&names);
    return rc;
}

fm_telemetry_session *fm_sink_manifest_session(const fm_sink_manifest *manifest, const char *id)
{
    FM_EACH (session, &manifest->sessions)
        if (id && strcmp(session->session_id, id) == 0)
            return session;
    return NULL;
}

int fm_sink_manifest_put(fm_sink_manifest *manifest, const fm_telemetry_session *session)
{
    fm_telemetry_session copy = *session;
    FM_TRY(fm_telemetry_session_keep(&copy, &manifest->pool));
    fm_telemetry_session *place = fm_sink_manifest_session(manifest, copy.session_id);
    if (!place) {
        FM_TRY(FM_PUSH(&manifest->sessions, copy));
        fm_telemetry_session *first = manifest->sessions.items;
        place = first + manifest->sessions.count - 1;
        for (; place > first && place[-1].started_at_ns > copy.started_at_ns; place--)
            place[0] = place[-1];
    }
    *place = copy;
    return 0;
}

int fm_sink_manifest_json(fm_buf *out, const fm_sink_manifest *manifest)
{
    fm_json json;
    fm_json_open(&json, out, true);
    fm_json_object(&json, NULL);
    fm_json_known(&json, "schema_version", manifest->schema_version);
    fm_json_text(&json, "format", FM_SINK_FORMAT);
    fm_json_array(&json, "sessions");
    FM_EACH (session, &manifest->sessions)
        fm_telemetry_session_write(&json, NULL, session);
    fm_json_array_end(&json);
    fm_json_array(&json, "segments");
    FM_EACH (segment, &manifest->segments) {
        fm_json_object(&json, NULL);
        fm_json_text(&json, "filename", segment->filename);
        fm_json_known(&json, "event_count", FM_MAX(segment->event_count, 0));
        fm_json_known(&json, "size_bytes", segment->size_bytes);
        fm_json_flag(&json, "closed", segment->closed);
        fm_json_text(&json, "session_id", segment->session_id);
        fm_json_object_end(&json);
    }
    fm_json_array_end(&json);
    fm_json_object_end(&json);
    return fm_json_close(&json);
}

void fm_sink_manifest_free(fm_sink_manifest *manifest)
{
    FM_RELEASE(&manifest->sessions);
    FM_RELEASE(&manifest->segments);
    fm_pool_free(&manifest->pool);
}
