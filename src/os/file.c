#include "os/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

static int read_to_end(fm_buf *out, int fd, const char *path, size_t limit)
{
    struct stat status;
    size_t expected = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    while (FM_MAX(expected, out->size) <= limit) {
        size_t chunk = expected > out->size ? expected - out->size : 4096;
        char *room = fm_buf_room(out, chunk);
        if (!room)
            return fm_fail_memory();
        ssize_t got = read(fd, room, chunk);
        if (got < 0 && errno != EINTR)
            return fm_fail_errno(FM_EINPUT, "cannot read %s", path);
        fm_buf_commit(out, got > 0 ? (size_t)got : 0);
        if (got == 0)
            return 0;
    }
    return fm_fail(FM_EINPUT, "%s is over the limit of %s", path,
                   fm_bytes_label((int64_t)limit).text);
}

int fm_file_read(fm_buf *out, const char *path, size_t limit)
{
    fm_buf_clear(out);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", path);
    int rc = read_to_end(out, fd, path, limit);
    fm_file_close(&fd);
    return rc;
}

int fm_file_head(void *out, size_t *size, size_t capacity, const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, out, capacity, 0);
    fm_file_close(&fd);
    *size = got < 0 ? 0 : (size_t)got;
    return got < 0 ? fm_fail_errno(FM_EINPUT, "cannot read %s", path) : 0;
}

int fm_file_write(int fd, const void *data, size_t size, const char *path)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

int fm_path_draft(char *out, const char *path)
{
    const char *name = fm_text_basename(path);
    return fm_path_format(out, "%.*s.%s.%d.tmp", (int)(name - path), path, name, (int)gettid());
}

int fm_file_replace(const char *path, const void *data, size_t size)
{
    char draft[PATH_MAX];
    FM_TRY(fm_path_draft(draft, path));
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    int rc = fm_file_write(fd, data, size, path);
    /* A network file system may report a full disk only at close. */
    if ((close(fd) < 0 || (rc == 0 && rename(draft, path) < 0)) && rc == 0)
        rc = fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    if (rc < 0)
        unlink(draft);
    return rc;
}

void fm_file_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fm_directory_create(const char *path)
{
    char partial[PATH_MAX];
    FM_TRY(fm_path_format(partial, "%s/", path));
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) < 0) {
            int cause = errno == EEXIST ? ENOTDIR : errno;
            if (!fm_path_is_directory(partial)) {
                errno = cause;
                return fm_fail_errno(FM_EOUTPUT, "cannot create the directory %s", path);
            }
        }
        *slash = '/';
    }
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int fm_directory_list(fm_names *out, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", path);
    int rc = 0;
    for (struct dirent *entry; rc == 0 && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        char *name = strdup(entry->d_name);
        if (!name || FM_PUSH(out, name) < 0) {
            free(name);
            rc = fm_fail_memory();
        }
    }
    closedir(directory);
    FM_SORT(out, compare_names);
    return rc;
}

void fm_names_free(fm_names *names)
{
    FM_EACH (name, names)
        free(*name);
    FM_RELEASE(names);
}

int fm_path_format(char *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return fm_fail(FM_EINVALID, "the path is too long: %.80s...", out);
    return 0;
}

bool fm_path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

int64_t fm_path_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : FM_UNKNOWN;
}

int64_t fm_path_modified(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return FM_UNKNOWN;
    return FM_MIN(status.st_mtim.tv_sec, INT64_MAX / FM_SECOND - 1) * FM_SECOND +
           status.st_mtim.tv_nsec;
}

bool fm_path_same(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
