#include "record/sink_store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/rollups.h"
#include "os/file.h"
#include "os/presence.h"

#define LOCK_WAIT (30 * FM_SECOND)

typedef enum occasion {
    PUBLISH,
    RECOVER,
    NEW_SEGMENT,
    END,
} occasion;

static int path_of(char *out, const fm_sink_store *store, const char *name)
{
    return fm_path_format(out, "%s/%s", store->config->directory, name);
}

/* A manifest that makes no sense is set aside, and rebuilt from the files. */
static int load(fm_sink_manifest *out, const fm_sink_store *store)
{
    char path[PATH_MAX], aside[PATH_MAX], byte;
    size_t size;
    FM_TRY(path_of(path, store, FM_SINK_MANIFEST));
    FM_TRY(path_of(aside, store, ".manifest.damaged"));
    int rc = fm_sink_manifest_read(out, store->config->directory);
    if (rc == FM_ENOMEM)
        return rc;
    if (rc < 0 && fm_known(fm_path_size(path))) {
        FM_TRY(fm_file_head(&byte, &size, 1, path));
        if (rename(path, aside) < 0)
            return fm_fail_errno(FM_EOUTPUT, "cannot replace %s", path);
    }
    out->schema_version = 2;
    return fm_sink_manifest_match(out, store->config->directory);
}

static int create_segment(fm_sink_store *store, fm_sink_manifest *manifest)
{
    size_t count = manifest->segments.count;
    int64_t last = count ? fm_sink_segment_number(manifest->segments.items[count - 1].filename) : 0;
    char name[sizeof store->filename], path[PATH_MAX];
    int fd;
    do { /* The name is taken only where the file system has no locks. */
        snprintf(name, sizeof name, "segment-%06" PRId64 ".jsonl", ++last);
        FM_TRY(path_of(path, store, name));
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (fd < 0 && errno == EEXIST);
    if (fd < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    fm_file_close(&fd);
    memcpy(store->filename, name, sizeof name);
    store->event_count = store->size_bytes = 0;
    store->full = false;
    fm_sink_segment segment = {0};
    FM_TRY(fm_pool_keep(&segment.filename, &manifest->pool, name));
    return FM_PUSH(&manifest->segments, segment);
}

static int describe_segment(const fm_sink_store *store, fm_sink_manifest *manifest)
{
    FM_EACH (segment, &manifest->segments) {
        if (strcmp(segment->filename, store->filename) != 0)
            continue;
        segment->event_count = store->event_count;
        segment->closed = store->full;
        return fm_pool_keep(&segment->session_id, &manifest->pool, store->session.session_id);
    }
    return 0;
}

/* Each session that runs beside this one keeps its newest segment, so that no rank is wiped out. */
static int find_protected(fm_map *out, const fm_sink_store *store, const fm_sink_manifest *manifest)
{
    fm_map beside = {0};
    int rc = 0;
    FM_EACH (session, &manifest->sessions)
        if (rc == 0 &&
            (session->status == FM_RUNNING || session->ended_at_ns >= store->session.started_at_ns))
            rc = fm_map_put(&beside, (uintptr_t)session->session_id, 0);
    for (size_t i = manifest->segments.count; i-- > 0 && rc == 0;) {
        const fm_sink_segment *segment = &manifest->segments.items[i];
        if (!segment->closed || fm_map_get(&beside, (uintptr_t)segment->session_id) != FM_NONE)
            rc = fm_map_put(out, i, 0);
        fm_map_remove(&beside, (uintptr_t)segment->session_id);
    }
    fm_map_free(&beside);
    return rc;
}

static void delete_oldest(fm_sink_store *store, fm_sink_manifest *manifest, const fm_map *protected,
                          size_t excess)
{
    size_t kept = 0;
    for (size_t i = 0; i < manifest->segments.count; i++) {
        fm_sink_segment segment = manifest->segments.items[i];
        char path[PATH_MAX];
        bool goes = excess && fm_map_get(protected, i) == FM_NONE;
        excess -= goes;
        if (goes && path_of(path, store, segment.filename) == 0 && unlink(path) == 0) {
            store->of.pruned_segment_count++;
            store->of.pruned_bytes += segment.size_bytes;
        } else {
            manifest->segments.items[kept++] = segment;
        }
    }
    manifest->segments.count = kept;
}

static int prune(fm_sink_store *store, fm_sink_manifest *manifest)
{
    fm_map protected = {0};
    FM_VEC(int64_t) sizes = {0};
    int rc = find_protected(&protected, store, manifest);
    for (int last = 0; last < 2; last++)
        for (size_t i = 0; i < manifest->segments.count && rc == 0; i++)
            if ((fm_map_get(&protected, i) != FM_NONE) == last)
                rc = FM_PUSH(&sizes, manifest->segments.items[i].size_bytes);
    if (rc == 0)
        delete_oldest(store, manifest, &protected,
                      fm_retention_excess(store->config->retention, sizes.items, sizes.count,
                                          protected.count));
    FM_RELEASE(&sizes);
    fm_map_free(&protected);
    return rc;
}

static int save(fm_sink_store *store, const char *name, const fm_buf *text)
{
    char path[PATH_MAX];
    FM_TRY(path_of(path, store, name));
    return fm_file_replace(path, text->data, text->size);
}

static int save_manifest(fm_sink_store *store, const fm_sink_manifest *manifest)
{
    store->of.final_retained_files = (int64_t)manifest->segments.count;
    store->of.final_retained_bytes = 0;
    FM_EACH (segment, &manifest->segments)
        store->of.final_retained_bytes += segment->size_bytes;
    if (!manifest->sessions.count && !manifest->segments.count)
        return 0;
    fm_buf text = {0};
    int rc = fm_sink_manifest_json(&text, manifest);
    rc = rc < 0 ? rc : save(store, FM_SINK_MANIFEST, &text);
    fm_buf_free(&text);
    return rc;
}

static int list_session(fm_sink_store *store, fm_sink_manifest *manifest, occasion why)
{
    const char *directory = store->config->directory;
    fm_telemetry_session session = store->session;
    if (why == END) {
        fm_presence_unlock(&store->mark);
        /* Writers may share a session, and the last of them ends it. */
        if (fm_sink_session_alive(directory, session.session_id)) {
            session.status = FM_RUNNING;
            session.ended_at_ns = FM_UNKNOWN;
        }
    } else if (store->mark < 0) {
        char path[PATH_MAX];
        FM_TRY(fm_sink_mark_path(path, directory, session.session_id));
        FM_TRY(fm_presence_lock(&store->mark, path, FM_LOCK_SHARED, FM_SECOND));
    }
    FM_TRY(fm_sink_manifest_put(manifest, &session));
    return describe_segment(store, manifest);
}

static int revise(fm_sink_store *store, fm_sink_manifest *manifest, occasion why)
{
    bool writing = store->session.session_id;
    FM_TRY(load(manifest, store));
    if (writing)
        FM_TRY(list_session(store, manifest, why));
    if (why == NEW_SEGMENT) {
        FM_TRY(create_segment(store, manifest));
        FM_TRY(describe_segment(store, manifest));
    }
    if (why == RECOVER || why == END)
        FM_TRY(fm_sink_recover_sessions(manifest, store->config->directory));
    FM_TRY(fm_sink_count_adopted(manifest, store->config->directory));
    if (writing && why != RECOVER)
        FM_TRY(prune(store, manifest));
    return save_manifest(store, manifest);
}

/* Written lines already outlive the process. A sync, which costs more than all the rest of a batch,
 * makes them outlive the machine before the manifest counts them. */
static int sync_segment(fm_sink_store *store)
{
    char path[PATH_MAX];
    if (!store->unsynced)
        return 0;
    store->unsynced = false;
    FM_TRY(path_of(path, store, store->filename));
    int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    bool failed = fd >= 0 && fdatasync(fd) < 0 && errno != EINVAL;
    fm_file_close(&fd);
    store->damaged |= failed;
    return failed ? fm_fail_errno(FM_EOUTPUT, "cannot write %s", path) : 0;
}

/* Leaves the manifest as written in `out`, which may be NULL. */
static int update(fm_sink_manifest *out, fm_sink_store *store, occasion why)
{
    char path[PATH_MAX];
    int lock;
    store->stale = true;
    FM_TRY(sync_segment(store));
    if (!fm_path_is_directory(store->config->directory)) {
        fm_presence_unlock(&store->mark);
        FM_TRY(fm_directory_create(store->config->directory));
    }
    FM_TRY(path_of(path, store, ".lock"));
    FM_TRY(fm_presence_lock(&lock, path, FM_LOCK_SOLE, LOCK_WAIT));
    fm_sink_manifest own = {0};
    int rc = revise(store, out ? out : &own, why);
    fm_presence_unlock(&lock);
    fm_sink_manifest_free(&own);
    store->stale = rc < 0;
    store->published = fm_clock_steady();
    return rc;
}

int fm_sink_store_recover(fm_sink_store *store)
{
    return update(NULL, store, RECOVER);
}

int fm_sink_store_publish(fm_sink_store *store)
{
    return update(NULL, store, PUBLISH);
}

static bool over_limit(const fm_sink_store *store, int64_t events, size_t size)
{
    return store->event_count + events >= store->config->rollover_events ||
           store->size_bytes + (int64_t)size >= store->config->rollover_bytes;
}

/* The whole lines that go into this segment. A backlog is cut where its flushes would have been. */
static size_t measure(int64_t *events, const fm_sink_store *store, const char *lines, size_t size)
{
    size_t taken = 0;
    *events = 0;
    for (const char *end; (end = memchr(lines + taken, '\n', size - taken));) {
        taken = (size_t)(end + 1 - lines);
        if (++*events % store->config->flush_events == 0 && over_limit(store, *events, taken))
            break;
    }
    return taken;
}

static int append(size_t *done, fm_sink_store *store, const char *lines, size_t size)
{
    char path[PATH_MAX];
    FM_TRY(path_of(path, store, store->filename));
    int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        store->full = errno == ENOENT; /* it was deleted, so the next try starts another */
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    }
    int64_t events;
    size_t taken = measure(&events, store, lines, size);
    lseek(fd, store->size_bytes, SEEK_SET);
    int rc = fm_file_write(fd, lines, taken, path);
    if (rc < 0) {
        int64_t written = lseek(fd, 0, SEEK_CUR) - store->size_bytes;
        taken = measure(&events, store, lines, (size_t)FM_MAX(written, 0));
    } else if (close(fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 && errno != EBADF) {
        /* A network file system may report a full disk only at a close. */
        rc = fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
        taken = events = 0;
    }
    store->event_count += events;
    store->size_bytes += (int64_t)taken;
    store->of.final_retained_bytes += (int64_t)taken;
    store->stale = store->unsynced = true;
    *done += taken;
    /* If the torn line cannot be cut off, it must stay the segment's last. */
    store->full = rc < 0 && ftruncate(fd, store->size_bytes) < 0;
    fm_file_close(&fd);
    if (over_limit(store, 0, 0)) {
        store->full = true;
        store->of.rollover_count++;
    }
    return rc;
}

int fm_sink_store_write(size_t *done, fm_sink_store *store, const char *lines, size_t size)
{
    for (*done = 0; *done < size;) {
        if (!store->filename[0] || store->full)
            FM_TRY(update(NULL, store, NEW_SEGMENT));
        FM_TRY(append(done, store, lines + *done, size - *done));
    }
    return 0;
}

static int save_rollups(fm_sink_store *store, const fm_sink_manifest *manifest)
{
    fm_rollups rollups = {.window_ns = store->config->rollup_window_ns,
                          .pruned_count = store->of.pruned_segment_count,
                          .pruned_bytes = store->of.pruned_bytes};
    fm_telemetry_visitor visitor = {fm_rollups_add, &rollups, .skip_metadata = true};
    fm_buf text = {0};
    int rc = fm_telemetry_stream(&rollups.catalog, store->config->directory, &visitor);
    rc = rc < 0 ? rc : fm_rollups_json(&text, &rollups, manifest);
    rc = rc < 0 ? rc : save(store, FM_ROLLUPS_FILE, &text);
    fm_buf_free(&text);
    fm_rollups_free(&rollups);
    return rc;
}

int fm_sink_store_end(fm_sink_store *store, fm_status status)
{
    int synced = sync_segment(store);
    store->session.status = store->damaged ? FM_INCOMPLETE : status;
    store->session.ended_at_ns = FM_MAX(fm_clock_wall(), store->session.started_at_ns);
    store->full = true;
    fm_sink_manifest manifest = {0};
    int rc = update(&manifest, store, END);
    fm_presence_unlock(&store->mark);
    bool wanted = rc == 0 && store->config->write_rollups;
    FM_EACH (session, &manifest.sessions)
        wanted &= session->status != FM_RUNNING;
    if (wanted)
        rc = save_rollups(store, &manifest);
    fm_sink_manifest_free(&manifest);
    return rc < 0 ? rc : synced;
}
