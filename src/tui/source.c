#include "tui/source.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"

int64_t tui_cpu_time(void)
{
    return fm_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

int64_t tui_next_due(int64_t began, int64_t soonest, int64_t latest)
{
    int64_t wait = 400 * (tui_cpu_time() - began);
    return fm_clock_steady() + FM_MAX(FM_MIN(wait, latest), soonest);
}

int tui_names_add(fm_names *names, const char *text)
{
    FM_TRY(FM_RESERVE(names, names->count + 1));
    names->items[names->count] = strdup(text);
    if (!names->items[names->count])
        return fm_fail_memory();
    names->count++;
    return 0;
}

static uint64_t sign(const char *path, uint64_t seed)
{
    struct stat status = {0};
    if (stat(path, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return seed;
    int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    return fm_map_hash(facts, sizeof facts, seed);
}

uint64_t tui_paths_signature(const char *const *paths, size_t count)
{
    uint64_t signature = 0;
    for (size_t i = 0; i < count; i++) {
        fm_names names = {0};
        signature = sign(paths[i], signature);
        if (fm_path_is_directory(paths[i]))
            fm_directory_list(&names, paths[i]);
        FM_EACH (name, &names) {
            char path[PATH_MAX];
            if (fm_path_format(path, "%s/%s", paths[i], *name) == 0)
                signature = sign(path, signature);
        }
        fm_names_free(&names);
    }
    return signature;
}

static void drop_job(tui_source *source)
{
    FM_EACH (follower, &source->followers)
        fm_follower_free(*follower);
    FM_RELEASE(&source->followers);
    fm_findings_free(&source->report.findings);
    fm_job_free(&source->report.job);
    source->report = (fm_report){0};
}

static uint64_t state_of(const fm_job *job)
{
    uint64_t state = 1;
    FM_EACH (session, &job->sessions) {
        size_t facts[] = {(*session)->status, (*session)->events.count};
        state = fm_map_hash(facts, sizeof facts, state);
    }
    return state;
}

static int analyse(tui_source *source)
{
    int64_t began = tui_cpu_time();
    fm_report *report = &source->report;
    fm_findings_free(&report->findings);
    fm_remarks_free(&source->remarks);
    report->findings = (fm_findings){0};
    source->remarks = (fm_remarks){0};
    source->judged = state_of(&report->job);
    source->stale = false;
    int rc = fm_analyze(&report->findings, &report->job);
    rc = rc < 0 ? rc : fm_remarks_gather(&source->remarks, &report->job);
    source->analysis_due = tui_next_due(began, 2 * FM_SECOND, 120 * FM_SECOND);
    return rc;
}

/* The index of the capture that is already in view and has this identity, or FM_NONE. */
static uint32_t held_already(const tui_source *source, const fm_session *wanted)
{
    for (uint32_t i = 0; i < source->report.job.sessions.count && !wanted->origin; i++) {
        const fm_session *held = source->report.job.sessions.items[i];
        if (held && !held->origin && strcmp(held->id, wanted->id) == 0 &&
            strcmp(held->path, wanted->path) == 0)
            return i;
    }
    return FM_NONE;
}

/* Reads the captures that are not in view yet. A job outlives the loss of one of several. */
static int read_captures(tui_source *next, const tui_source *source)
{
    fm_job *job = &next->report.job;
    FM_TRY(FM_EXTEND(&next->followers, job->sessions.count));
    for (size_t i = 0; i < job->sessions.count; i++) {
        fm_session *identity = job->sessions.items[i], *read;
        if (identity->origin || held_already(source, identity) != FM_NONE)
            continue;
        int rc = fm_follower_open(&next->followers.items[i], &read, identity->path,
                                  identity->resolution);
        if (rc == 0) {
            job->sessions.items[i] = read;
            fm_session_free(identity);
        }
        FM_TRY(rc == FM_EINPUT && job->sessions.count > 1 ? fm_job_warn(job, fm_error_message())
                                                          : rc);
    }
    return 0;
}

static int load(tui_source *source, const char *const *paths, size_t count, const char *only)
{
    int64_t began = tui_cpu_time();
    tui_source next = {0};
    uint64_t signature = tui_paths_signature(paths, count);
    fm_load_options options = {
        .paths = paths, .path_count = count, .session = only, .unread_captures = true};
    int rc = fm_load(&next.report.job, &options);
    rc = rc < 0 ? rc : read_captures(&next, source);
    source->load_due = tui_next_due(began, FM_SECOND, 120 * FM_SECOND);
    if (rc < 0) {
        drop_job(&next);
        return rc;
    }
    for (size_t i = 0; i < next.report.job.sessions.count; i++) {
        fm_session **session = &next.report.job.sessions.items[i];
        uint32_t held = held_already(source, *session);
        if (held == FM_NONE)
            continue;
        fm_session_free(*session);
        *session = source->report.job.sessions.items[held];
        next.followers.items[i] = source->followers.items[held];
        source->report.job.sessions.items[held] = NULL;
        source->followers.items[held] = NULL;
    }
    drop_job(source);
    source->report = next.report;
    source->followers = next.followers;
    source->signature = signature;
    source->judged = 0;
    return 0;
}

int tui_source_open(tui_source *source, const char *const *paths, size_t count, const char *only)
{
    fm_names kept = {0};
    char *id = only ? strdup(only) : NULL;
    int rc = only && !id ? fm_fail_memory() : 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = strcmp(paths[i], "-") == 0
                 ? fm_fail(FM_EINVALID, "top reads keys from standard input, so name a file")
                 : tui_names_add(&kept, paths[i]);
    rc = rc < 0 ? rc : load(source, paths, count, only);
    fm_names_free(rc < 0 ? &kept : &source->paths);
    free(rc < 0 ? id : source->only);
    FM_TRY(rc);
    source->paths = kept;
    source->only = id;
    return analyse(source);
}

/* Sessions may join a directory of captures, and other tools' files can only be read anew. One
 * capture that was named itself needs neither. */
static bool may_gain_sessions(const tui_source *source)
{
    const fm_job *job = &source->report.job;
    return job->sessions.count != 1 || source->paths.count != 1 || job->sessions.items[0]->origin ||
           (!source->only && strcmp(job->sessions.items[0]->path, source->paths.items[0]) != 0);
}

static int reload(tui_source *source, bool thorough)
{
    const char *const *paths = (const char *const *)source->paths.items;
    if (!may_gain_sessions(source) || (!thorough && fm_clock_steady() < source->load_due))
        return 0;
    int64_t began = tui_cpu_time();
    uint64_t signature = tui_paths_signature(paths, source->paths.count);
    source->load_due = tui_next_due(began, FM_SECOND, 120 * FM_SECOND);
    if (signature == source->signature && !thorough)
        return 0;
    source->signature = signature;
    FM_TRY(load(source, paths, source->paths.count, source->only));
    return 1;
}

int tui_source_update(tui_source *source, bool thorough)
{
    const fm_job *job = &source->report.job;
    if (!job->sessions.count)
        return 0;
    int rc = reload(source, thorough);
    bool changed = rc > 0;
    for (size_t i = 0; i < job->sessions.count; i++) {
        fm_follower **follower = &source->followers.items[i];
        int news = *follower ? fm_follower_update(*follower) : 0;
        changed |= news != 0;
        rc = FM_MIN(rc, news);
        fm_status status = job->sessions.items[i]->status;
        if (news < 0 || status == FM_COMPLETED || status == FM_INCOMPLETE) {
            fm_follower_free(*follower);
            *follower = NULL;
        }
    }
    source->stale |= changed;
    bool due = thorough || fm_clock_steady() >= source->analysis_due;
    if (source->judged != state_of(job) || (source->stale && due)) {
        FM_TRY(analyse(source));
        changed = true;
    }
    return rc < 0 ? rc : changed;
}

bool tui_session_live(const fm_session *session)
{
    /* A bundle says "running" for ever, so other tools' files must also have a recent reading. */
    int64_t age = fm_clock_wall() - session->start_unix_ns - session->duration;
    return session->status == FM_RUNNING &&
           (!session->origin || age < 60 * FM_SECOND + FM_MAX(session->interval, 0));
}

bool tui_source_live(const tui_source *source)
{
    FM_EACH (session, &source->report.job.sessions)
        if (tui_session_live(*session))
            return true;
    return false;
}

void tui_source_free(tui_source *source)
{
    drop_job(source);
    fm_remarks_free(&source->remarks);
    fm_names_free(&source->paths);
    free(source->only);
    *source = (tui_source){0};
}
