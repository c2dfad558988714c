/* Putting a sink's directory right after a writer has died. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "formats/input.h"
#include "os/file.h"
#include "os/presence.h"
#include "record/sink_store.h"

int fm_sink_mark_path(char *out, const char *directory, const char *session_id)
{
    return fm_path_format(out, "%s/.writer-%016" PRIx64, directory,
                          fm_map_hash(session_id, strlen(session_id), 0));
}

bool fm_sink_session_alive(const char *directory, const char *session_id)
{
    char path[PATH_MAX];
    if (fm_sink_mark_path(path, directory, session_id) < 0 || !fm_known(fm_path_size(path)))
        return false;
    int fd;
    if (fm_presence_lock(&fd, path, FM_LOCK_SOLE, 0) < 0)
        return true;
    unlink(path);
    fm_presence_unlock(&fd);
    return false;
}

typedef struct survey {
    int64_t events, latest;
    int64_t torn; /* the bytes of a last line that is not whole */
} survey;

/* A segment that cannot be read to its end counts as far as it can. */
static int survey_segment(survey *out, const char *path)
{
    *out = (survey){.latest = FM_UNKNOWN};
    fm_input *input = NULL;
    fm_json_document document = {0};
    fm_input_line line;
    int rc = fm_input_open(&input, path);
    while (rc >= 0 && (rc = fm_input_next_line(&line, input)) > 0) {
        int parsed = fm_json_parse_all(&document, line.text, line.size, FM_JSON_PLAIN);
        if (parsed == 0) {
            out->events++;
            out->latest = FM_MAX(out->latest, fm_json_count(document.values.items, "timestamp_ns"));
        } else if (parsed == FM_ENOMEM) {
            rc = parsed;
        } else if (!line.ended) {
            out->torn = (int64_t)line.size;
        }
    }
    fm_json_document_free(&document);
    if (input)
        fm_input_free(input);
    return rc == FM_ENOMEM ? rc : 0;
}

static int recount(int64_t *latest, fm_sink_segment *segment, const char *directory)
{
    char path[PATH_MAX];
    survey found;
    FM_TRY(fm_path_format(path, "%s/%s", directory, segment->filename));
    FM_TRY(survey_segment(&found, path));
    if (!segment->closed && found.torn && truncate(path, segment->size_bytes - found.torn) == 0)
        segment->size_bytes -= found.torn;
    segment->event_count = found.events;
    segment->closed = true;
    *latest = FM_MAX(*latest, found.latest);
    return 0;
}

static int interrupt(fm_telemetry_session *session, fm_sink_manifest *manifest,
                     const char *directory)
{
    int64_t latest = FM_UNKNOWN;
    for (size_t i = manifest->segments.count; i-- > 0;) {
        fm_sink_segment *segment = &manifest->segments.items[i];
        /* The pool makes equal ids the same address. */
        if (segment->session_id == session->session_id && (!segment->closed || !fm_known(latest)))
            FM_TRY(recount(&latest, segment, directory));
    }
    session->status = FM_INTERRUPTED;
    session->ended_at_ns = FM_MAX(latest, session->started_at_ns);
    return 0;
}

int fm_sink_recover_sessions(fm_sink_manifest *manifest, const char *directory)
{
    FM_EACH (session, &manifest->sessions)
        if (session->status == FM_RUNNING && !fm_sink_session_alive(directory, session->session_id))
            FM_TRY(interrupt(session, manifest, directory));
    FM_EACH (segment, &manifest->segments) {
        const fm_telemetry_session *owner =
            segment->closed ? NULL : fm_sink_manifest_session(manifest, segment->session_id);
        int64_t latest = FM_UNKNOWN;
        if (!segment->closed && (!owner || owner->status != FM_RUNNING))
            FM_TRY(recount(&latest, segment, directory));
    }
    return 0;
}

int fm_sink_count_adopted(fm_sink_manifest *manifest, const char *directory)
{
    int64_t latest = FM_UNKNOWN;
    FM_EACH (segment, &manifest->segments)
        if (segment->closed && !fm_known(segment->event_count))
            FM_TRY(recount(&latest, segment, directory));
    return 0;
}
