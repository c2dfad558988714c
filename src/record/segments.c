#include "record/segments.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/blocks.h"
#include "formats/capture_summary.h"
#include "os/file.h"
#include "os/presence.h"
#include "os/thread.h"
#include "record/retention.h"

/* Below this, compressing saves little, and small blocks keep damage smaller. */
#define COMPRESS_FROM (256 * FM_KIB)
/* A smaller segment is soon read. A larger one is mostly tables, which a summary repeats. */
#define SUMMARISE_FROM FM_MIB
#define SUMMARISE_TO (4 * FM_MIB)

int fm_segments_init(fm_segments *out, const char *directory, int64_t max_bytes)
{
    *out = (fm_segments){.max_bytes = max_bytes, .fd = -1, .presence = -1};
    return fm_path_format(out->directory, "%s", directory);
}

static int path_of(char *out, const fm_segments *segments, unsigned number)
{
    return fm_path_format(out, "%s/%08u" FM_SEGMENT_SUFFIX, segments->directory, number);
}

static int pack(fm_buf *out, const fm_buf *raw)
{
    fm_blocks_put_header(out);
    if (raw->size >= SUMMARISE_FROM && raw->size <= SUMMARISE_TO)
        fm_summary_put(out, raw); /* a segment is whole without one */
    return fm_blocks_repack(out, raw);
}

/* On any failure the segment simply stays as it is, and the thread's last error too. */
static void compress_last(fm_segments *segments)
{
    char error[512];
    snprintf(error, sizeof error, "%s", fm_error_message());
    int64_t *size = &segments->closed_sizes.items[segments->closed.count - 1];
    char path[PATH_MAX];
    fm_buf raw = {0}, packed = {0};
    if (*size >= COMPRESS_FROM &&
        path_of(path, segments, segments->closed.items[segments->closed.count - 1]) == 0 &&
        fm_file_read(&raw, path, FM_SEGMENT_LIMIT) == 0 && pack(&packed, &raw) == 0 &&
        fm_file_replace(path, packed.data, packed.size) == 0)
        *size = (int64_t)packed.size;
    fm_buf_free(&raw);
    fm_buf_free(&packed);
    fm_error_set(0, "%s", error);
}

void fm_segments_settle(fm_segments *segments)
{
    if (segments->tidying)
        pthread_join(segments->tidier, NULL);
    segments->tidying = false;
}

/* Returns whether it added a segment to those that are closed. */
static bool close_segment(fm_segments *segments)
{
    fm_segments_settle(segments);
    if (segments->fd < 0)
        return false;
    fm_file_close(&segments->fd);
    if (FM_RESERVE(&segments->closed_sizes, segments->closed.count + 1) < 0 ||
        FM_PUSH(&segments->closed, segments->number) < 0)
        return false;
    segments->closed_sizes.items[segments->closed_sizes.count++] = segments->size;
    return true;
}

/* Only once a new segment holds a restatement, so that pruning never loses the peak. */
static void prune(fm_segments *segments)
{
    size_t count = segments->closed.count;
    int64_t open = FM_MAX(segments->max_bytes / 4, fm_segment_room(segments->opening));
    fm_retention budget = {.max_bytes = FM_MAX(segments->max_bytes - open, 1)};
    size_t gone = fm_retention_excess(budget, segments->closed_sizes.items, count, 0);
    if (!gone)
        return;
    for (size_t i = 0; i < gone; i++) {
        char path[PATH_MAX];
        if (path_of(path, segments, segments->closed.items[i]) == 0)
            unlink(path);
    }
    count -= gone;
    memmove(segments->closed.items, segments->closed.items + gone, count * sizeof(unsigned));
    memmove(segments->closed_sizes.items, segments->closed_sizes.items + gone,
            count * sizeof(int64_t));
    segments->closed.count = segments->closed_sizes.count = count;
}

static void *tidy(void *segments)
{
    compress_last(segments);
    prune(segments);
    return NULL;
}

static bool deleted(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_nlink == 0;
}

static int open_segment(fm_segments *segments, const void *blocks, size_t size)
{
    char path[PATH_MAX];
    FM_TRY(path_of(path, segments, segments->number + 1));
    FM_TRY(fm_directory_create(segments->directory));
    if (segments->presence < 0 || deleted(segments->presence)) {
        fm_file_close(&segments->presence);
        segments->presence = fm_presence_mark(segments->directory);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);

    fm_buf start = {0};
    fm_blocks_put_header(&start);
    fm_buf_add(&start, blocks, size);
    int rc = start.failed ? fm_fail_memory() : fm_file_write(fd, start.data, start.size, path);
    if (rc < 0) {
        unlink(path);
        close(fd);
    } else {
        segments->fd = fd;
        segments->number++;
        segments->size = segments->opening = (int64_t)start.size;
    }
    fm_buf_free(&start);
    return rc;
}

int fm_segments_begin(fm_segments *segments, const void *blocks, size_t size)
{
    /* The new data goes first: a kill while the old is being compressed must not lose it. */
    bool closed = close_segment(segments);
    int rc = open_segment(segments, blocks, size);
    /* With many sites that takes longer than the next blocks may wait. */
    segments->tidying =
        closed && rc == 0 && fm_thread_start(&segments->tidier, "fm-tidy", tidy, segments) == 0;
    if (segments->tidying)
        return 0;
    if (closed)
        compress_last(segments);
    if (rc == 0)
        prune(segments);
    return rc;
}

int fm_segments_append(fm_segments *segments, const void *blocks, size_t size)
{
    char path[PATH_MAX];
    FM_TRY(path_of(path, segments, segments->number));
    int rc = segments->fd >= 0 && deleted(segments->fd)
                 ? fm_fail(FM_EOUTPUT, "%s was deleted", path)
                 : fm_file_write(segments->fd, blocks, size, path);
    if (rc == 0)
        segments->size += (int64_t)size;
    else if (close_segment(segments))
        compress_last(segments);
    return rc;
}

void fm_segments_free(fm_segments *segments)
{
    if (close_segment(segments))
        compress_last(segments);
    fm_file_close(&segments->presence);
    FM_RELEASE(&segments->closed);
    FM_RELEASE(&segments->closed_sizes);
}
