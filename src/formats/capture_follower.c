#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/blocks.h"
#include "formats/capture_reading.h"

struct fm_follower {
    fm_reading reading;
    bool concluded, went_on;

    /* The newest segment so far. */
    char path[PATH_MAX];
    ino_t inode;
    size_t decoded, seen; /* bytes: to the end of its last whole block, and all */

    /* What concluding changes, as the recorder wrote it. */
    fm_session raw;
    FM_VEC(int64_t) at_end;
};

#define COPY_TABLE(table)                                                                          \
    FM_TRY(FM_RESERVE(&to->table, from->table.count));                                             \
    if ((to->table.count = from->table.count))                                                     \
        memcpy(to->table.items, from->table.items, to->table.count * sizeof *to->table.items);

static int copy_tables(fm_session *to, const fm_session *from)
{
    FM_DECODER_TIDIED(COPY_TABLE)
    to->status = from->status;
    return 0;
}

static int conclude(fm_follower *follower)
{
    const fm_session *session = follower->reading.decoder.session;
    FM_TRY(copy_tables(&follower->raw, session));
    follower->at_end.count = 0;
    FM_EACH (site, &session->sites)
        FM_TRY(FM_PUSH(&follower->at_end, site->at[FM_AT_END]));
    follower->concluded = true;
    return fm_reading_conclude(&follower->reading, follower->went_on);
}

static int resume(fm_follower *follower)
{
    fm_session *session = follower->reading.decoder.session;
    if (!follower->concluded)
        return 0;
    FM_TRY(copy_tables(session, &follower->raw));
    for (size_t i = 0; i < follower->at_end.count; i++)
        session->sites.items[i].at[FM_AT_END] = follower->at_end.items[i];
    follower->concluded = false;
    return 0;
}

static int read_rest(fm_follower *follower, int fd, size_t size)
{
    fm_reading *reading = &follower->reading;
    fm_buf *content = &reading->content;
    fm_buf_clear(content);
    if (follower->decoded)
        fm_blocks_put_header(content);
    size_t skipped = follower->decoded - content->size, wanted = size - follower->decoded;
    char *room = fm_buf_room(content, wanted);
    if (!room)
        return fm_fail_memory();
    ssize_t got = pread(fd, room, wanted, (off_t)follower->decoded);
    if (got < 0)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", follower->path);
    fm_buf_commit(content, (size_t)got);
    follower->seen = follower->decoded + (size_t)got;
    FM_TRY(resume(follower));
    FM_TRY(fm_reading_decode(reading, follower->path, skipped));
    if (!reading->gzipped)
        follower->decoded = skipped + (reading->cut ? reading->sound : content->size);
    return 0;
}

static int read_segment(fm_follower *follower, const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), rc = 0;
    if (fd < 0 || fstat(fd, &status) < 0) {
        /* One that has gone was pruned meanwhile. */
        rc = errno == ENOENT ? 0 : fm_fail_errno(FM_EINPUT, "cannot read %s", path);
        fm_file_close(&fd);
        return rc;
    }
    size_t size = (size_t)status.st_size;
    /* A closed segment is replaced by a compressed one. The decoder skips batches that it has had.
     */
    if (strcmp(path, follower->path) != 0 || status.st_ino != follower->inode ||
        size < follower->seen) {
        snprintf(follower->path, sizeof follower->path, "%s", path);
        follower->inode = status.st_ino;
        follower->decoded = follower->seen = 0;
    }
    if (size > FM_SEGMENT_LIMIT)
        rc = fm_fail(FM_EINPUT, "%s is too large for a segment", path);
    else if (size > follower->seen)
        rc = read_rest(follower, fd, size);
    fm_file_close(&fd);
    return rc;
}

static int read_news(fm_follower *follower)
{
    fm_reading *reading = &follower->reading;
    const char *directory = reading->decoder.session->path;
    if (!fm_path_is_directory(directory))
        return read_segment(follower, directory);
    fm_names names = {0};
    int rc = fm_capture_segments(&names, directory);
    for (size_t i = 0; i < names.count && rc == 0; i++) {
        char path[PATH_MAX];
        rc = fm_path_format(path, "%s/%s", directory, names.items[i]);
        if (rc == 0 && strcmp(path, follower->path) >= 0)
            rc = read_segment(follower, path);
        if (rc == FM_EINPUT && !reading->harms++)
            fm_buf_text(&reading->damage, fm_error_message());
        rc = rc == FM_EINPUT ? 0 : rc;
    }
    fm_names_free(&names);
    return rc;
}

int fm_follower_update(fm_follower *follower)
{
    /* Asked first, so that a recorder which finishes meanwhile is not taken for a dead one. */
    bool goes_on = fm_reading_goes_on(&follower->reading);
    int rc = read_news(follower);
    goes_on = goes_on || (!follower->concluded && fm_reading_goes_on(&follower->reading));
    if (goes_on != follower->went_on)
        FM_TRY(resume(follower));
    follower->went_on = goes_on;
    if (follower->concluded)
        return rc;
    FM_TRY(conclude(follower));
    return rc < 0 ? rc : 1;
}

int fm_follower_open(fm_follower **out, fm_session **session, const char *path, size_t resolution)
{
    fm_follower *follower = calloc(1, sizeof *follower);
    int rc = follower ? fm_reading_begin(&follower->reading, FM_DEPTH_ALL, resolution)
                      : fm_fail_memory();
    fm_session *made = rc == 0 ? follower->reading.decoder.session : NULL;
    if (rc == 0) {
        rc = fm_pool_keep(&made->path, &made->pool, path);
        rc = rc < 0 ? rc : fm_follower_update(follower);
    }
    if (rc < 0) {
        fm_follower_free(follower);
        fm_session_free(made);
    }
    *out = rc < 0 ? NULL : follower;
    *session = rc < 0 ? NULL : made;
    return rc < 0 ? rc : 0;
}

#define RELEASE_TABLE(table) FM_RELEASE(&follower->raw.table);

void fm_follower_free(fm_follower *follower)
{
    if (!follower)
        return;
    FM_DECODER_TIDIED(RELEASE_TABLE)
    FM_RELEASE(&follower->at_end);
    fm_reading_free(&follower->reading);
    free(follower);
}
