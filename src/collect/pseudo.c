#include "collect/pseudo.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

static int choose_root(char *out, const char *given, const char *variable, const char *real)
{
    const char *path = given ? given : secure_getenv(variable);
    return fm_path_format(out, "%s", path && *path ? path : real);
}

int fm_roots_init(fm_roots *out, const char *proc, const char *sys, const char *shm)
{
    FM_TRY(choose_root(out->proc, proc, "FLOODMARK_PROC_ROOT", "/proc"));
    FM_TRY(choose_root(out->sys, sys, "FLOODMARK_SYS_ROOT", "/sys"));
    return choose_root(out->shm, shm, "FLOODMARK_SHM_ROOT", "/dev/shm");
}

static int fail_read(const char *what)
{
    return fm_fail_errno(errno == ENOENT || errno == ESRCH ? FM_EABSENT : FM_EINPUT,
                         "cannot read %s", what);
}

/* Starts over when the room is too small: two parts would come from two moments. */
static int read_whole(fm_buf *out, int fd)
{
    for (size_t size = 4000; size < 4 * FM_MIB; size *= 4) {
        char *room = fm_buf_room(out, size);
        if (!room) {
            errno = ENOMEM;
            return fm_fail_memory();
        }
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, room, size, 0));
        if (got >= 0 && (size_t)got == size)
            continue;
        fm_buf_commit(out, got > 0 ? (size_t)got : 0);
        return got < 0 ? fail_read("a kernel file") : 0;
    }
    out->data[0] = '\0';
    errno = EFBIG;
    return fail_read("a kernel file");
}

int fm_pseudo_read(fm_buf *out, int *kept, const char *format, ...)
{
    fm_buf_clear(out);
    int fd = kept ? *kept : -1;
    if (fd < 0) {
        char path[PATH_MAX];
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(path, sizeof path, format, arguments);
        va_end(arguments);
        errno = ENAMETOOLONG;
        if (length < 0 || length >= PATH_MAX || (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            return fail_read(path);
    }
    int rc = read_whole(out, fd);
    if (!kept || rc < 0)
        fm_file_close(&fd);
    if (kept)
        *kept = fd;
    return rc;
}

FM_HOT int64_t fm_pseudo_number(const char *text)
{
    if (!text || *text < '0' || *text > '9')
        return FM_UNKNOWN;
    /* Every tick comes here with cold caches, where strtoull() and its locale are slow. */
    uint64_t value = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        if ((value = value * 10 + (uint64_t)(*text - '0')) > (uint64_t)FM_BYTES_MAX)
            return FM_UNKNOWN;
    int64_t unit = 1;
    if (text[0] != ' ' || text[1] <= '9')
        return (int64_t)value;
    if (fm_text_starts(text, " kB") || fm_text_starts(text, " KiB"))
        unit = FM_KIB;
    else if (fm_text_starts(text, " MiB"))
        unit = FM_MIB;
    return value > (uint64_t)(FM_BYTES_MAX / unit) ? FM_UNKNOWN : (int64_t)value * unit;
}

const char *fm_pseudo_find(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length) {
        size_t gap = strspn(at + length, ":= \t");
        if (gap && (at == text || at[-1] == '\n'))
            return at + length + gap;
    }
    return NULL;
}

void fm_pseudo_text(char *out, size_t size, const fm_buf *text, const char *key)
{
    const char *value = fm_pseudo_find(fm_buf_string(text), key);
    snprintf(out, size, "%.*s", value ? (int)strcspn(value, "\n") : 0, value ? value : "");
}
