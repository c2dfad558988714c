#include "formats/bundle_lines.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/json_reader.h"
#include "formats/readers.h"
#include "model/chart.h"
#include "os/file.h"

enum {
    RESOLUTION = 64 /* of a snapshot's series, which go unused */
};

static fm_event *refusal_of(fm_session *session)
{
    return &session->events.items[session->events.count - 1];
}

static int push_frame(uint32_t *stack, fm_session *session, fm_frame frame)
{
    uint32_t index;
    FM_TRY(fm_stacks_frame(&index, &session->stacks, &session->pool, frame));
    return fm_stacks_push(stack, &session->stacks, *stack, index);
}

static int hold(fm_session *session, uint32_t stack, uint32_t flags, int64_t bytes)
{
    uint32_t index;
    FM_TRY(fm_session_site(&index, session, refusal_of(session)->space, stack,
                           session->processes.items[0].rank, flags));
    fm_site *site = &session->sites.items[index];
    site->high = site->at[FM_AT_OOM] = fm_add_known(site->at[FM_AT_OOM], bytes);
    return 0;
}

static int64_t size_in(const fm_json_value *object, const char *key)
{
    int64_t bytes = fm_json_count(object, key);
    return bytes < FM_BYTES_MAX ? bytes : FM_UNKNOWN;
}

/* A row of lines_at_oom.json as a stack of one frame, or FM_NONE for a group. */
static int read_place(uint32_t *stack, uint32_t *flags, fm_session *session,
                      const fm_json_value *row)
{
    fm_buf texts[3] = {0};
    int64_t line = fm_json_count(row, "line");
    fm_frame frame = {.line = line > INT32_MAX ? FM_UNKNOWN : (int)line,
                      .file = fm_json_string(&texts[0], fm_json_member(row, "file")),
                      .function = fm_json_string(&texts[1], fm_json_member(row, "function")),
                      .source = fm_json_string(&texts[2], fm_json_member(row, "source"))};
    int rc = 0;
    *stack = FM_NONE;
    *flags = fm_json_has(fm_json_member(row, "inferred"), FM_JSON_TRUE) ? FM_SITE_INFERRED : 0;
    *flags |= fm_json_has(fm_json_member(row, "estimated"), FM_JSON_TRUE) ? FM_SITE_ESTIMATED : 0;
    if (frame.file && strcmp(frame.file, "<imports>") == 0) {
        *flags |= FM_SITE_IMPORT;
    } else if (frame.file && strcmp(frame.file, "<other>") == 0) {
        *flags |= FM_SITE_OVERFLOW;
    } else if (frame.file && strcmp(frame.file, "<unknown>") != 0) {
        frame.kind = fm_known(frame.line) ? fm_frame_kind_of(frame.file) : FM_FRAME_NATIVE;
        rc = push_frame(stack, session, frame);
    }
    for (size_t i = 0; i < FM_COUNT(texts); i++) {
        rc = rc < 0 ? rc : fm_buf_status(&texts[i]);
        fm_buf_free(&texts[i]);
    }
    return rc;
}

static bool is_host(const fm_json_value *root)
{
    int64_t device;
    return fm_json_to_integer(&device, fm_json_member(root, "device_index")) && device == -1;
}

/* The device that refused need not be the one that was tracked. */
static int place_refusal(fm_session *session, const fm_json_value *root)
{
    fm_event *event = refusal_of(session);
    uint32_t space;
    fm_label name = fm_format_gpu_name(fm_json_count(root, "device_index"));
    FM_TRY(is_host(root) ? fm_session_space(&space, session, FM_SPACE_HOST, "host")
                         : fm_session_space(&space, session, FM_SPACE_GPU, name.text));
    for (fm_level level = 0; level < FM_LEVELS && space != event->space; level++)
        event->levels[level] = FM_UNKNOWN;
    event->space = space;
    static const char *const keys[] = {"allocated_bytes", "reserved_bytes"};
    for (fm_level level = FM_ALLOCATED; level <= FM_RESERVED; level++) {
        int64_t bytes = size_in(root, keys[level]);
        event->levels[level] = fm_known(bytes) ? bytes : event->levels[level];
        fm_gauge_raise(&session->spaces.items[space].levels[level], event->time, bytes);
    }
    return 0;
}

static int add_listed(fm_session *session, const fm_json_value *root, const char *path)
{
    const fm_json_value *lines = fm_json_member(root, "lines");
    const fm_json_value *request = fm_json_member(root, "request");
    if (!fm_json_has(lines, FM_JSON_ARRAY) || !fm_known(size_in(request, "bytes")) ||
        !(is_host(root) || fm_known(fm_json_count(root, "device_index"))))
        return fm_fail(FM_EINPUT, "%s lacks its device, its request or its lines", path);
    FM_TRY(place_refusal(session, root));
    uint32_t stack, flags;
    FM_TRY(read_place(&stack, &flags, session, request));
    fm_event *event = refusal_of(session);
    event->stack = stack;
    event->flags |= flags & FM_SITE_INFERRED ? FM_EVENT_INFERRED : 0;
    event->bytes = size_in(request, "bytes");
    FM_JSON_EACH(row, lines)
    {
        FM_TRY(read_place(&stack, &flags, session, row));
        FM_TRY(hold(session, stack, flags, FM_MAX(size_in(row, "bytes"), 0)));
    }
    return 0;
}

static int read_listed(fm_session *session, const char *path)
{
    fm_json_document document = {0};
    fm_buf text = {0};
    int rc = fm_json_read_file(&document, &text, path);
    rc = rc < 0 ? rc : add_listed(session, document.values.items, path);
    fm_json_document_free(&document);
    fm_buf_free(&text);
    return rc;
}

/* Copies every stack. `out` gives the new index of each. A caller comes before what it calls. */
static int copy_stacks(uint32_t *out, fm_session *session, const fm_stacks *from)
{
    for (size_t i = 0; i < from->nodes.count; i++) {
        const fm_stack *node = &from->nodes.items[i];
        out[i] = node->caller == FM_NONE ? FM_NONE : out[node->caller];
        if (node->frame != FM_NONE)
            FM_TRY(push_frame(&out[i], session, from->frames.items[node->frame]));
    }
    return 0;
}

static int copy_space(fm_session *session, const fm_session *from, uint32_t space,
                      const uint32_t *stacks)
{
    fm_event *event = refusal_of(session);
    bool exact = fm_known(fm_moment_time(from, space, FM_AT_OOM));
    fm_moment moment = exact ? FM_AT_OOM : FM_AT_END;
    FM_EACH (site, &from->sites)
        if (site->space == space && site->at[moment] > 0)
            FM_TRY(hold(session, site->stack == FM_NONE ? FM_NONE : stacks[site->stack],
                        site->flags, site->at[moment]));
    FM_EACH (other, &from->events)
        if (other->space == space && other->kind == FM_EVENT_REFUSAL)
            event->stack = other->stack == FM_NONE ? FM_NONE : stacks[other->stack];
    if (!exact)
        return fm_session_note(session, false,
                               "The lines show what was held when the bundle was written, just "
                               "after the OOM.");
    session->spaces.items[event->space].layouts[FM_AT_OOM] =
        from->spaces.items[space].layouts[FM_AT_OOM];
    return 0;
}

static int copy_lines(fm_session *session, const fm_session *from)
{
    const char *name = session->spaces.items[refusal_of(session)->space].name;
    uint32_t *stacks = calloc(from->stacks.nodes.count + 1, sizeof *stacks);
    int rc = stacks ? copy_stacks(stacks, session, &from->stacks) : fm_fail_memory();
    for (uint32_t i = 0; i < from->spaces.count && rc == 0; i++)
        if (strcmp(from->spaces.items[i].name, name) == 0)
            rc = copy_space(session, from, i, stacks);
    free(stacks);
    return rc;
}

static int read_profile(fm_session *session, const char *path, const fm_file_format *format)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    fm_job job = {0};
    int rc = format->read(&job, input, RESOLUTION);
    rc = rc < 0 ? rc : copy_lines(session, job.sessions.items[0]);
    fm_job_free(&job);
    fm_input_free(input);
    return rc;
}

int fm_bundle_lines_add(fm_session *session, const char *directory)
{
    static const struct {
        const char *start, *end;
        const fm_file_format *format;
    } files[] = {
        {"lines_at_oom", ".json", NULL},
        {"cuda_allocator_snapshot", ".pickle", &fm_snapshot_format},
        {"jax-device-memory", ".prof", &fm_pprof_format},
    };
    fm_names names = {0};
    int rc = session->events.count ? fm_directory_list(&names, directory) : 0;
    for (size_t i = 0; i < FM_COUNT(files); i++) {
        FM_EACH (name, &names) {
            if (rc < 0 || session->sites.count || !fm_text_starts(*name, files[i].start) ||
                !fm_text_ends(*name, files[i].end))
                continue;
            char path[PATH_MAX];
            rc = fm_path_format(path, "%s/%s", directory, *name);
            if (rc == 0)
                rc = files[i].format ? read_profile(session, path, files[i].format)
                                     : read_listed(session, path);
            if (rc == FM_EINPUT || rc == FM_EABSENT)
                rc = fm_session_note(session, true, "%s; the bundle was read without it.",
                                     fm_error_message());
        }
    }
    fm_names_free(&names);
    return rc;
}
