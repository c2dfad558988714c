#include "formats/capture.h"

#include <limits.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/blocks.h"
#include "formats/capture_reading.h"
#include "formats/capture_summary.h"
#include "formats/input.h"
#include "os/presence.h"

/* Which rank rose first is told from the shares, so however wide the job, they keep this many. */
#define LEAST_SHARE_RESOLUTION 512
/* A session's directory is marked a moment after it is made. */
#define MARKING (100 * FM_MILLISECOND)

int fm_capture_segments(fm_names *out, const char *directory)
{
    size_t kept = out->count;
    int rc = fm_directory_list(out, directory);
    for (size_t i = kept; i < out->count; i++) {
        if (fm_text_ends(out->items[i], FM_SEGMENT_SUFFIX) ||
            fm_text_ends(out->items[i], FM_SEGMENT_SUFFIX ".gz"))
            out->items[kept++] = out->items[i];
        else
            free(out->items[i]);
    }
    out->count = kept;
    return rc;
}

static int inflate_segment(fm_buf *out, const char *path)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    fm_buf_clear(out);
    fm_slice chunk;
    int rc;
    while ((rc = fm_input_chunk(&chunk, input)) > 0 && out->size + chunk.size <= FM_SEGMENT_LIMIT)
        fm_buf_add(out, chunk.data, chunk.size);
    fm_input_free(input);
    if (rc > 0)
        return fm_fail(FM_EINPUT, "%s unpacks to more than the limit of %s", path,
                       fm_bytes_label(FM_SEGMENT_LIMIT).text);
    return rc < 0 ? rc : fm_buf_status(out);
}

int fm_reading_begin(fm_reading *out, fm_depth depth, size_t resolution)
{
    *out = (fm_reading){.depth = depth};
    FM_TRY(fm_session_create(&out->decoder.session, resolution));
    size_t *shares = &out->decoder.session->share_resolution;
    if (resolution && depth == FM_DEPTH_ALL)
        *shares = FM_MAX(*shares, LEAST_SHARE_RESOLUTION);
    return 0;
}

int fm_reading_decode(fm_reading *state, const char *path, size_t skipped)
{
    state->gzipped = fm_text_starts(fm_buf_string(&state->content), "\x1f\x8b");
    if (state->gzipped)
        FM_TRY(inflate_segment(&state->content, path));
    fm_blocks blocks;
    FM_TRY(fm_blocks_open(&blocks, &state->content, path));
    fm_wire batch;
    int rc;
    state->sound = blocks.offset;
    while ((rc = fm_blocks_next(&batch, &blocks)) > 0) {
        state->sound = blocks.offset;
        rc = fm_decoder_batch(&state->decoder, batch);
        if (rc < 0 || (state->depth == FM_DEPTH_IDENTITY && state->decoder.session->id[0]))
            break;
    }
    if (blocks.damaged && !state->harms)
        fm_buf_printf(&state->damage, "%s is damaged at byte %zu", path,
                      skipped + blocks.first_damage);
    state->harms += blocks.damaged;
    state->cut = blocks.cut;
    state->modified = fm_path_modified(path);
    fm_blocks_close(&blocks);
    return rc;
}

static int read_segment(fm_reading *state, const char *path)
{
    int rc = fm_file_read(&state->content, path, FM_SEGMENT_LIMIT);
    rc = rc < 0 ? rc : fm_reading_decode(state, path, 0);
    /* One that has gone was pruned meanwhile, and an empty one is about to be written. */
    if (rc == FM_EINPUT && fm_path_size(path) > 0 && !state->harms++)
        fm_buf_text(&state->damage, fm_error_message());
    return rc;
}

/* Returns 1 if the segment's summary was read in its place. Whatever is amiss, the segment tells.
 */
static int read_summary(fm_reading *state, const char *path)
{
    char head[64];
    size_t size;
    if (fm_file_head(head, &size, sizeof head, path) < 0)
        return 0;
    size = fm_blocks_first_end(head, size);
    fm_buf_clear(&state->content);
    char *room = fm_buf_room(&state->content, size);
    if (!room || fm_file_head(room, &size, size, path) < 0)
        return 0;
    fm_buf_commit(&state->content, size);
    fm_blocks blocks;
    fm_wire batch;
    if (fm_blocks_open(&blocks, &state->content, path) < 0)
        return 0;
    int rc = fm_blocks_next(&batch, &blocks);
    rc = rc > 0 && !blocks.damaged ? fm_decoder_summary(&state->decoder, batch) : FM_MIN(rc, 0);
    fm_blocks_close(&blocks);
    if (rc > 0) {
        state->cut = false;
        state->modified = fm_path_modified(path);
    }
    return rc;
}

/* The size of the largest segment whose summary has as many points as its part of the session may.
 */
static int64_t summarised_up_to(const fm_reading *state, const char *directory,
                                const fm_names *names)
{
    const fm_session *session = state->decoder.session;
    size_t resolution = FM_MAX(session->resolution, 4 * session->share_resolution);
    if (!resolution || state->depth == FM_DEPTH_IDENTITY)
        return FM_UNKNOWN;
    int64_t total = 0;
    char path[PATH_MAX];
    FM_EACH (name, names)
        if (fm_path_format(path, "%s/%s", directory, *name) == 0)
            total = fm_add_known(total, fm_path_size(path));
    return total / (int64_t)FM_MAX(resolution, FM_SUMMARY_RESOLUTION) * FM_SUMMARY_RESOLUTION;
}

static int read_directory(fm_reading *state, const char *directory)
{
    fm_names names = {0};
    int rc = fm_capture_segments(&names, directory);
    /* Each segment restates the outcome so far. The newest may have only just been begun. */
    size_t first = state->depth == FM_DEPTH_OUTCOME && names.count > 2 ? names.count - 2 : 0;
    int64_t brief = summarised_up_to(state, directory, &names);
    for (size_t i = first; i < names.count && rc == 0; i++) {
        char path[PATH_MAX];
        size_t turn = state->depth == FM_DEPTH_IDENTITY ? names.count - 1 - i : i;
        rc = fm_path_format(path, "%s/%s", directory, names.items[turn]);
        if (rc == 0 && fm_path_size(path) < brief)
            rc = read_summary(state, path);
        rc = rc ? FM_MIN(rc, 0) : read_segment(state, path);
        rc = rc == FM_EINPUT ? 0 : rc;
        if (state->depth == FM_DEPTH_IDENTITY && state->decoder.session->id[0])
            break;
    }
    fm_names_free(&names);
    return rc;
}

bool fm_reading_goes_on(const fm_reading *state)
{
    const fm_session *session = state->decoder.session;
    const char *path = session->path;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s.", (int)(fm_text_basename(path) - path), path);
    if (fm_presence_held(fm_path_is_directory(path) ? path : parent))
        return true;
    /* A mark made on another host may not show here, so go by the last write. */
    int64_t patience = 30 * FM_SECOND + FM_MAX(session->interval, 0);
    bool elsewhere = session->host && strcmp(session->host, fm_host_name().text) != 0;
    return elsewhere && fm_clock_wall() - state->modified < patience;
}

/* Says whose end is unknown, since the job's other ranks may have recordings that tell theirs. */
static int note_stop(fm_session *session, bool cut)
{
    int first = session->first_rank, last = first;
    FM_EACH (process, &session->processes)
        last = FM_MAX(last, process->rank);
    bool all =
        first == 0 && (fm_known(session->world_size) ? last >= session->world_size - 1 : last > 0);
    char whose[48] = "the job";
    if (fm_known(first) && !all && last == first)
        snprintf(whose, sizeof whose, "rank %d", first);
    else if (fm_known(first) && !all)
        snprintf(whose, sizeof whose, "the session with rank %d", first);
    return fm_session_note(session, true,
                           "The recording stops after %s%s: how %s ended is unknown.",
                           fm_duration_label(session->duration).text,
                           cut ? ", in a file that is cut short" : "", whose);
}

static int state_losses(const fm_reading *state)
{
    const fm_decoder *decoder = &state->decoder;
    fm_session *session = decoder->session;
    if (state->harms)
        FM_TRY(fm_session_note(session, true, "%s%s; the rest was read.",
                               fm_buf_string(&state->damage),
                               state->harms > 1 ? ", and there is more damage after it" : ""));
    if (decoder->malformed)
        FM_TRY(fm_session_note(session, true, "%s has %zu records that make no sense.",
                               session->path, decoder->malformed));
    if (decoder->gaps)
        FM_TRY(fm_session_note(session, true, "%s of the timeline is missing, %s %s in.",
                               fm_duration_label(decoder->gap_time).text,
                               decoder->gaps > 1 ? "in several gaps that begin" : "from",
                               fm_duration_label(decoder->first_gap).text));
    if (decoder->starts_late && state->depth == FM_DEPTH_ALL && decoder->first_time > FM_SECOND)
        FM_TRY(fm_session_note(session, false,
                               "The first %s is kept only as its peaks and a coarse timeline.",
                               fm_duration_label(decoder->first_time).text));
    /* A lost beginning leaves no gap, and only the recorder can tell it from a pruned one. */
    if (session->status == FM_COMPLETED && (state->harms || decoder->malformed || decoder->gaps ||
                                            fm_session_noted(session, FM_NOTE_UNSAVED)))
        session->status = FM_INCOMPLETE;
    return session->status == FM_INTERRUPTED ? note_stop(session, state->cut) : 0;
}

static void hold_last_as_end(fm_session *session)
{
    FM_EACH (site, &session->sites)
        site->at[FM_AT_END] = FM_MAX(fm_series_at(&site->series, session->duration), 0);
}

int fm_reading_conclude(fm_reading *state, bool goes_on)
{
    fm_session *session = state->decoder.session;
    if (!session->id[0] && state->harms)
        return fm_fail(FM_EINPUT, "%s", fm_buf_string(&state->damage));
    if (!session->id[0])
        return fm_fail(FM_EINPUT, "%s ends before its first whole block", session->path);
    FM_TRY(fm_decoder_finish(&state->decoder));
    if (state->depth == FM_DEPTH_IDENTITY)
        return 0;

    if (session->status == FM_RUNNING && !goes_on)
        session->status = FM_INTERRUPTED;
    /* With no end on record, the last that is known stands for it. */
    if (!fm_known(session->exit_code) && !fm_known(session->signal) &&
        session->status != FM_COMPLETED)
        hold_last_as_end(session);
    return state_losses(state);
}

static int read_session(fm_reading *state, const char *path)
{
    fm_session *session = state->decoder.session;
    FM_TRY(fm_pool_keep(&session->path, &session->pool, path));
    FM_TRY(fm_path_is_directory(path) ? read_directory(state, path) : read_segment(state, path));
    bool open = state->depth != FM_DEPTH_IDENTITY && session->status == FM_RUNNING;
    return fm_reading_conclude(state, open && fm_reading_goes_on(state));
}

void fm_reading_free(fm_reading *state)
{
    fm_decoder_free(&state->decoder);
    fm_buf_free(&state->content);
    fm_buf_free(&state->damage);
}

bool fm_capture_is_blank(const char *path)
{
    fm_reading state = {.depth = FM_DEPTH_IDENTITY};
    if (fm_session_create(&state.decoder.session, 1) < 0)
        return false;
    bool blank = read_session(&state, path) == FM_EINPUT && state.content.data && !state.harms &&
                 !state.decoder.session->id[0] && !fm_reading_goes_on(&state);
    fm_session_free(state.decoder.session);
    fm_reading_free(&state);
    return blank;
}

int64_t fm_capture_made(const char *path)
{
    struct tm parts = {0};
    if (!strptime(fm_text_basename(path), "%Y%m%dT%H%M%SZ-", &parts) || parts.tm_year < 70 ||
        parts.tm_year > 300)
        return FM_UNKNOWN;
    /* The name gives the second. The directory's own time is finer, but a failed write or a copy
     * makes it later. */
    int64_t named = timegm(&parts) * FM_SECOND;
    return FM_MIN(FM_MAX(fm_path_modified(path), named), named + FM_SECOND - 1);
}

bool fm_capture_is_empty(const char *path)
{
    fm_names names = {0};
    bool empty =
        fm_known(fm_capture_made(path)) && fm_directory_list(&names, path) == 0 && !names.count;
    fm_names_free(&names);
    return empty;
}

bool fm_capture_is_unwritten(const char *path)
{
    int64_t made = FM_MIN(fm_capture_made(path), fm_path_modified(path));
    /* The mark first: a recorder that lets go of it has made its files. */
    return fm_known(made) && fm_clock_wall() - made > MARKING && !fm_presence_held(path) &&
           fm_capture_is_empty(path);
}

int fm_capture_read(fm_session **out, const char *path, fm_depth depth, size_t resolution)
{
    fm_reading state;
    FM_TRY(fm_reading_begin(&state, depth, resolution));
    int rc = read_session(&state, path);
    *out = rc < 0 ? NULL : state.decoder.session;
    if (rc < 0)
        fm_session_free(state.decoder.session);
    fm_reading_free(&state);
    return rc < 0 ? rc : 0;
}
