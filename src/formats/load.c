#include "formats/load.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/blocks.h"
#include "formats/capture.h"

/* The points in each of a space's series: at most, and summed over a job's sessions. */
enum {
    RESOLUTION = 16384,
    JOB_RESOLUTION = 4 * RESOLUTION,
    LEAST_RESOLUTION = 256
};

static int identify(fm_job *found, const char *path)
{
    fm_session *session;
    FM_TRY(fm_capture_read(&session, path, FM_DEPTH_IDENTITY, LEAST_RESOLUTION));
    FM_EACH (other, &found->sessions) {
        if (strcmp((*other)->id, session->id) == 0) {
            fm_session_free(session);
            return 0;
        }
    }
    return fm_job_add(found, session);
}

static bool is_session_directory(const char *path)
{
    fm_names segments = {0};
    bool any = fm_capture_segments(&segments, path) == 0 && segments.count;
    fm_names_free(&segments);
    return any;
}

static int search_directory(fm_job *found, const char *directory)
{
    fm_names names = {0};
    int rc = fm_directory_list(&names, directory);
    size_t candidates = 0;
    for (size_t i = 0; i < names.count && rc == 0; i++) {
        char path[PATH_MAX];
        rc = fm_path_format(path, "%s/%s", directory, names.items[i]);
        if (rc < 0 || !is_session_directory(path))
            continue;
        candidates++;
        rc = identify(found, path);
        if (rc == FM_EINPUT)
            rc = fm_job_warn(found, fm_error_message());
    }
    fm_names_free(&names);
    return rc < 0 || candidates ? rc : fm_fail(FM_EINPUT, "%s holds no capture", directory);
}

static int search(fm_job *found, const char *path)
{
    if (fm_path_is_directory(path))
        return is_session_directory(path) ? identify(found, path) : search_directory(found, path);
    char head[64];
    size_t size;
    FM_TRY(fm_file_head(head, &size, sizeof head, path));
    if (!fm_blocks_recognise(head, size))
        return fm_fail(FM_EINPUT, "%s is %s", path, size ? "not a Floodmark capture" : "empty");
    return identify(found, path);
}

static int choose(const fm_session **out, const fm_job *found, const char *id)
{
    *out = id ? NULL : found->sessions.items[found->sessions.count - 1];
    if (!id)
        return 0;
    FM_EACH (session, &found->sessions) {
        if (!fm_text_starts((*session)->id, id))
            continue;
        if (*out)
            return fm_fail(FM_EINPUT, "more than one session's id starts with \"%s\"", id);
        *out = *session;
    }
    return *out ? 0 : fm_fail(FM_EINPUT, "no session has the id \"%s\"", id);
}

static bool wanted(const fm_session *session, const fm_session *chosen,
                   const fm_load_options *options)
{
    if (options->list || session == chosen)
        return true;
    return !options->session && session->job_id && chosen->job_id &&
           strcmp(session->job_id, chosen->job_id) == 0;
}

static int read_wanted(fm_job *out, const fm_job *found, const fm_load_options *options)
{
    if (!found->sessions.count)
        return fm_fail(FM_EINPUT, "%s",
                       found->warnings.count ? found->warnings.items[0] : "there is no capture");
    FM_EACH (warning, &found->warnings)
        FM_TRY(fm_job_warn(out, *warning));
    const fm_session *chosen;
    FM_TRY(choose(&chosen, found, options->session));
    size_t count = 0;
    FM_EACH (session, &found->sessions)
        count += wanted(*session, chosen, options);
    size_t resolution = FM_MIN(RESOLUTION, JOB_RESOLUTION / FM_MAX(count, 1));
    if (options->list || resolution < LEAST_RESOLUTION)
        resolution = LEAST_RESOLUTION;

    FM_EACH (session, &found->sessions) {
        if (!wanted(*session, chosen, options))
            continue;
        fm_session *whole;
        int rc = fm_capture_read(&whole, (*session)->path,
                                 options->list ? FM_DEPTH_OUTCOME : FM_DEPTH_ALL,
                                 options->every_reading ? 0 : resolution);
        if (rc == FM_EINPUT && count > 1)
            FM_TRY(fm_job_warn(out, fm_error_message()));
        else
            FM_TRY(rc < 0 ? rc : fm_job_add(out, whole));
    }
    return out->sessions.count ? 0 : FM_EINPUT;
}

int fm_load(fm_job *out, const fm_load_options *options)
{
    fm_job found = {0};
    int rc = options->path_count ? 0 : search(&found, FM_DEFAULT_DIRECTORY);
    for (size_t i = 0; i < options->path_count && rc == 0; i++)
        rc = search(&found, options->paths[i]);
    if (rc == 0)
        rc = read_wanted(out, &found, options);
    fm_job_free(&found);
    return rc;
}
