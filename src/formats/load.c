#include "formats/load.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/blocks.h"
#include "formats/capture.h"
#include "formats/gmprof.h"
#include "formats/load_search.h"
#include "formats/readers.h"
#include "os/parallel.h"

/* Every format but Floodmark's own. The first that recognises a file or a directory reads it. */
/* clang-format off */
static const fm_file_format *const formats[] = {
    &fm_snapshot_format,
    &fm_pprof_format,
    &fm_gmprof_format,
    &fm_mprof_format,
    &fm_stormlog_format,
    &fm_nvidia_smi_format,
    &fm_log_format, /* takes any text, so it stays last */
    NULL,
};
/* clang-format on */

/* The points in each of a space's series: at most, and summed over a job's sessions. */
enum {
    RESOLUTION = 16384,
    JOB_RESOLUTION = 16 * RESOLUTION
};

/* Takes the session. One that is found twice, as in two exports of it, counts once. */
static int keep(search *state, fm_session *session, bool capture)
{
    bool again = false;
    FM_EACH (other, &state->found)
        again |= strcmp(other->session->id, session->id) == 0 &&
                 other->session->pid == session->pid &&
                 (capture || (other->session->start_unix_ns == session->start_unix_ns &&
                              other->session->first_rank == session->first_rank));
    candidate added = {session, state->argument, state->files, .capture = capture};
    int rc = again ? 0 : FM_PUSH(&state->found, added);
    if (again || rc < 0)
        fm_session_free(session);
    return rc;
}

static int identify(search *state, const char *path)
{
    fm_session *session;
    int rc = fm_capture_read(&session, path, FM_DEPTH_IDENTITY, LEAST_RESOLUTION);
    if (rc == FM_EINPUT && fm_capture_is_blank(path))
        snprintf(state->blank, sizeof state->blank, "%s", path);
    FM_TRY(rc);
    state->files++;
    return keep(state, session, true);
}

static int fill_in(fm_session *session, const fm_file_format *format, const char *path,
                   size_t number)
{
    /* Short enough to type, and the same however the path is spelt. */
    char id[PATH_MAX];
    const char *whole = realpath(path, id) ? id : path;
    uint32_t hash = (uint32_t)fm_map_hash(whole, strlen(whole), number);
    snprintf(id, sizeof id, "%08x", hash);
    session->origin = session->origin ? session->origin : format->name;
    if (!session->path)
        FM_TRY(fm_pool_keep(&session->path, &session->pool, path));
    return session->id[0] ? 0 : fm_pool_keep(&session->id, &session->pool, id);
}

/* Reads `input`, or the directory if there is none. */
static int read_as(search *state, const fm_file_format *format, const char *path, fm_input *input)
{
    const fm_load_options *options = state->options;
    size_t resolution = options->list ? LEAST_RESOLUTION : options->every_reading ? 0 : RESOLUTION;
    fm_job read = {0};
    int rc = input ? format->read(&read, input, resolution)
                   : format->read_directory(&read, path, resolution);
    if (rc == FM_EINPUT && input && fm_input_first_warning(input))
        fm_error_set(0, "%s. %s", fm_error_message(), fm_input_first_warning(input));
    rc = rc < 0 || !input ? rc : fm_input_warn(&read, input);
    FM_EACH (warning, &read.warnings)
        rc = rc < 0 ? rc : fm_job_warn(state->out, *warning);
    for (size_t i = 0; i < read.sessions.count && rc >= 0; i++) {
        fm_session *session = read.sessions.items[i];
        rc = fill_in(session, format, path, i);
        if (rc < 0)
            break;
        state->files += i == 0 || !format->whole;
        read.sessions.items[i] = NULL;
        rc = keep(state, session, false);
    }
    fm_job_free(&read);
    return rc;
}

/* Gzip is the one kind of packing that is read. */
static const char *packing_of(fm_slice head)
{
    static const char *const marks[][2] = {
        {"PK\3\4", "zip (or a workbook, or torch.save's)"},
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"\xfd\x37zXZ", "xz"},
        {"BZh9", "bzip2"},
    };
    for (size_t i = 0; i < FM_COUNT(marks); i++)
        if (fm_text_starts(head.data, marks[i][0]))
            return marks[i][1];
    return NULL;
}

static int read_input(search *state, fm_input *input, const char *path)
{
    const char *name = fm_input_name(input);
    fm_slice head = fm_input_head(input);
    if (!head.size && fm_input_first_warning(input))
        return fm_fail(FM_EINPUT, "%s", fm_input_first_warning(input));
    if (!head.size)
        return fm_fail(FM_EABSENT, "%s is empty", name);
    if (fm_blocks_recognise(head.data, FM_MIN(head.size, 64)))
        return fm_known(fm_path_size(path))
                   ? identify(state, path)
                   : fm_fail(FM_EINPUT, "%s is a capture, which cannot be read from a pipe", name);
    if (packing_of(head))
        return fm_fail(FM_EABSENT, "%s is packed as %s: unpack it, or save it as plain text", name,
                       packing_of(head));
    for (const fm_file_format *const *format = formats; *format; format++)
        if ((*format)->recognise && (*format)->recognise(head))
            return read_as(state, *format, name, input);
    return fm_fail(FM_EABSENT, "%s is not a Floodmark capture, nor in another format that it reads",
                   name);
}

/* FM_EABSENT for a file that has nothing to do with memory. */
static int read_file(search *state, const char *path)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    int rc = read_input(state, input, path);
    fm_input_free(input);
    return rc;
}

static bool is_session_directory(const char *path)
{
    fm_names segments = {0};
    bool any = fm_capture_segments(&segments, path) == 0 && segments.count;
    fm_names_free(&segments);
    return any;
}

/* A session's directory is named for its second and the start of its id. */
static int describe_blank(fm_session *session, const char *path)
{
    static const fm_file_format format = {.name = "empty capture"};
    int64_t made = fm_capture_made(path);
    if (fm_known(made)) {
        session->start_unix_ns = made / FM_SECOND * FM_SECOND;
        FM_TRY(fm_pool_keep(&session->id, &session->pool, strchr(fm_text_basename(path), '-') + 1));
    }
    session->status = FM_INTERRUPTED;
    FM_TRY(fill_in(session, &format, path, 0));
    return fm_session_note(session, true,
                           "The recording stopped, or its file was cut, before its first reading.");
}

static int keep_blank(search *state, const char *path)
{
    fm_session *session;
    FM_TRY(fm_session_create(&session, LEAST_RESOLUTION));
    int rc = describe_blank(session, path);
    if (rc < 0)
        fm_session_free(session);
    state->files++;
    return rc < 0 ? rc : keep(state, session, false);
}

static void hold_latest(char latest[PATH_MAX], const char *path)
{
    if (fm_capture_made(path) > fm_capture_made(latest))
        snprintf(latest, PATH_MAX, "%s", path);
}

static int read_capture(search *state, const char *path)
{
    bool empty = fm_capture_is_empty(path);
    int rc = !empty && is_session_directory(path) ? identify(state, path) : FM_EABSENT;
    if (rc == FM_EINPUT || empty)
        hold_latest(state->unread, path);
    if (!empty || !fm_capture_is_unwritten(path))
        return rc;
    hold_latest(state->unwritten, path);
    if (state->options->list || state->options->session)
        FM_TRY(keep_blank(state, path));
    return FM_EABSENT;
}

/* A file, or a directory that is one thing, such as a sink. */
static int read_other(search *state, const char *path)
{
    if (fm_known(fm_path_size(path)))
        return read_file(state, path);
    for (const fm_file_format *const *format = formats; *format; format++)
        if ((*format)->recognise_directory && fm_path_is_directory(path) &&
            (*format)->recognise_directory(path))
            return read_as(state, *format, path, NULL);
    return FM_EABSENT;
}

/* Reads the directory if `reader` knows it, else each of its entries that it knows. */
static int read_within(search *state, const char *directory, int (*reader)(search *, const char *))
{
    int rc = reader(state, directory);
    if (rc != FM_EABSENT)
        return rc;
    fm_names names = {0};
    bool any = false;
    rc = fm_directory_list(&names, directory);
    for (size_t i = 0; i < names.count && rc == 0; i++) {
        char path[PATH_MAX];
        rc = fm_path_format(path, "%s%s%s", directory, fm_text_ends(directory, "/") ? "" : "/",
                            names.items[i]);
        rc = rc < 0 ? rc : reader(state, path);
        any |= rc != FM_EABSENT;
        rc = rc == FM_EINPUT ? fm_job_warn(state->out, fm_error_message()) : rc;
        rc = rc == FM_EABSENT ? 0 : rc;
    }
    fm_names_free(&names);
    return rc < 0 || any ? rc : FM_EABSENT;
}

/* Whoever asks for a path's newest job must not take an older one for it. */
static int warn_of_unread(const search *state)
{
    int64_t made = fm_capture_made(state->unread), newest = FM_UNKNOWN;
    FM_EACH (each, &state->found)
        if (each->argument == state->argument)
            newest = FM_MAX(newest, each->session->start_unix_ns);
    if (!fm_known(newest) || newest > made || state->options->list || state->options->session)
        return 0;
    char text[PATH_MAX];
    snprintf(text, sizeof text, "A %s, %s, is empty or unreadable.",
             newest / FM_SECOND < made / FM_SECOND ? "later recording"
                                                   : "recording of the same second",
             fm_text_basename(state->unread));
    FM_TRY(fm_pool_keep(&state->out->superseded, &state->out->pool, text));
    return fm_job_warn(state->out, text);
}

static int search_path(search *state, const char *path)
{
    if (strcmp(path, "-") == 0 || !fm_path_is_directory(path)) {
        int rc = read_file(state, path);
        return rc == FM_EABSENT ? FM_EINPUT : rc;
    }
    size_t before = state->found.count;
    state->unread[0] = '\0';
    /* Files that lie beside captures are most likely exports of them. */
    int rc = read_within(state, path, read_capture);
    rc = rc == FM_EABSENT ? read_within(state, path, read_other) : rc;
    if (rc == FM_EABSENT && state->found.count == before)
        return fm_fail(FM_EINPUT, "%s holds no capture, nor any file that Floodmark reads", path);
    return rc < 0 && rc != FM_EABSENT ? rc : warn_of_unread(state);
}

/* Replaces a wanted capture's identity with the whole session. It runs on any thread. */
static void read_whole(size_t index, void *context)
{
    const search *state = context;
    const fm_load_options *options = state->options;
    candidate *chosen = &state->found.items[index];
    if (!chosen->wanted || !chosen->capture)
        return;
    size_t resolution = FM_MIN(RESOLUTION, JOB_RESOLUTION / state->wanted);
    if (options->list || resolution < LEAST_RESOLUTION)
        resolution = LEAST_RESOLUTION;
    if (options->unread_captures) {
        chosen->session->resolution = resolution;
        return;
    }
    fm_session *whole;
    chosen->rc = fm_capture_read(&whole, chosen->session->path,
                                 options->list ? FM_DEPTH_OUTCOME : FM_DEPTH_ALL,
                                 options->every_reading ? 0 : resolution);
    if (chosen->rc == 0) {
        fm_session_free(chosen->session);
        chosen->session = whole;
    } else if (fm_pool_keep(&chosen->error, &chosen->session->pool, fm_error_message()) < 0) {
        chosen->error = "out of memory";
    }
}

static int hand_on(search *state, candidate *chosen)
{
    fm_session *session = chosen->session;
    if (chosen->rc < 0) {
        int rc = fm_fail(chosen->rc, "%s", chosen->error);
        state->out->left_out = true;
        return rc == FM_EINPUT && state->wanted > 1 ? fm_job_warn(state->out, chosen->error) : rc;
    }
    chosen->session = NULL;
    return fm_job_add(state->out, session);
}

static int read_wanted(search *state)
{
    const fm_load_options *options = state->options;
    fm_job *out = state->out;
    if (!state->found.count)
        return fm_fail(FM_EINPUT, "%s",
                       out->warnings.count ? out->warnings.items[0] : "there is no session");
    FM_TRY(fm_load_choose(state));

    size_t others = 0;
    FM_EACH (each, &state->found) {
        state->wanted += each->wanted;
        others += !each->wanted && !each->capture;
    }
    fm_parallel_for(state->found.count, read_whole, state);
    FM_EACH (each, &state->found)
        if (each->wanted)
            FM_TRY(hand_on(state, each));
    if (!out->sessions.count)
        return FM_EINPUT;
    if (others && !options->session)
        return fm_session_note(out->sessions.items[0], false,
                               "Only the newest job is shown. floodmark sessions lists %zu more "
                               "session%s, for --session.",
                               others, others > 1 ? "s" : "");
    return 0;
}

/* It names no job, so unless it is asked for, it is shown only where there is nothing else. */
static int add_blank(search *state, const char *path)
{
    fm_session *session;
    FM_TRY(fm_format_session(&session, state->out, LEAST_RESOLUTION));
    return describe_blank(session, path);
}

int fm_load(fm_job *out, const fm_load_options *options)
{
    search state = {.options = options, .out = out};
    int rc = 0;
    out->one_node = options->one_node;
    for (; state.argument < FM_MAX(options->path_count, 1) && rc == 0; state.argument++)
        rc = search_path(&state, options->path_count ? options->paths[state.argument]
                                                     : FM_DEFAULT_DIRECTORY);
    const char *blank = state.blank[0] ? state.blank : state.unwritten;
    bool wants_newest = options->path_count <= 1 && !options->session;
    if (blank[0] && !state.found.count && wants_newest)
        rc = add_blank(&state, blank);
    else if (rc == 0)
        rc = read_wanted(&state);
    FM_EACH (each, &state.found)
        fm_session_free(each->session);
    FM_RELEASE(&state.found);
    return rc;
}
