#include "formats/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "formats/encoding.h"
#include "os/file.h"

enum {
    READ_SIZE = 256 * 1024,
    /* zlib drops all that one call inflated if it then meets damage. */
    SMALL_SIZE = 16 * 1024,
    KEPT_WARNINGS = 3,
};

struct fm_input {
    gzFile file;
    char *name;
    bool ended;
    fm_encoding encoding;
    fm_buf wide;   /* read but not yet decoded, for UTF-16 and UTF-32 */
    fm_buf window; /* decoded; what lies before `next` has been given out */
    size_t next;
    int64_t line, delivered;
    bool has_line_feeds; /* then a bare CR redraws a line, and does not count as a new one */

    fm_buf warnings; /* one after another, each with its NUL */
    int64_t skipped, last_skipped, remarks;

    int64_t total, progress_due;
    bool progress_shown;
};

static _Thread_local fm_progress *listener;

void fm_input_set_progress(fm_progress *progress)
{
    listener = progress;
}

static void show_progress(fm_input *input)
{
    int64_t now = listener ? fm_clock_steady() : 0;
    if (!listener || now < input->progress_due)
        return;
    input->progress_due = now + 200 * FM_MILLISECOND;
    input->progress_shown = true;
    listener(input->name, fm_known(input->total) ? gzoffset(input->file) : input->delivered,
             input->total);
}

static int note_end(fm_input *input)
{
    int code;
    (void)gzerror(input->file, &code);
    input->ended = true;
    if (code == Z_ERRNO)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", input->name);
    if (code == Z_MEM_ERROR)
        return fm_fail_memory();
    if (code != Z_OK)
        fm_buf_printf(&input->warnings, "%s: the gzip data is %s after %s; the rest is lost.%c",
                      input->name, code == Z_BUF_ERROR ? "cut short" : "damaged",
                      fm_bytes_label(input->delivered).text, 0);
    return 0;
}

static int read_into(fm_buf *out, fm_input *input)
{
    int rc = 0;
    for (int size = 0; size < READ_SIZE && !input->ended;) {
        /* A small file stays on the heap: unmapping a buffer would interrupt the job's threads. */
        int step = input->delivered && gzdirect(input->file) ? READ_SIZE - size : SMALL_SIZE;
        char *room = fm_buf_room(out, (size_t)step);
        if (!room)
            return fm_fail_memory();
        int got = gzread(input->file, room, (unsigned)step);
        rc = got < step ? note_end(input) : 0;
        got = FM_MAX(got, 0);
        fm_buf_commit(out, (size_t)got);
        size += got;
        input->delivered += got;
    }
    if (input->delivered > FM_INPUT_LIMIT)
        return fm_fail(FM_EINPUT, "%s is larger than the limit of %s", input->name,
                       fm_bytes_label(FM_INPUT_LIMIT).text);
    return rc;
}

static void drop_front(fm_buf *buf, size_t size)
{
    if (!size)
        return;
    memmove(buf->data, buf->data + size, buf->size - size + 1);
    buf->size -= size;
}

static int decode(fm_input *input)
{
    fm_buf *wide = &input->wide;
    drop_front(wide, fm_encoding_decode(&input->window, input->encoding, wide->data, wide->size));
    return fm_buf_status(&input->window);
}

static int fill(fm_input *input)
{
    drop_front(&input->window, input->next);
    input->next = 0;
    show_progress(input);
    if (input->encoding.width == 1)
        return read_into(&input->window, input);
    FM_TRY(read_into(&input->wide, input));
    return decode(input);
}

static int begin(fm_input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    input->name = strdup(standard ? "stdin" : path);
    if (!input->name)
        return fm_fail_memory();
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", input->name);
    input->file = gzdopen(fd, "r");
    if (!input->file) {
        fm_file_close(&fd);
        return fm_fail_memory();
    }
    input->total = standard ? FM_UNKNOWN : fm_path_size(path);
    FM_TRY(read_into(&input->window, input));
    input->progress_due = fm_clock_steady() + 500 * FM_MILLISECOND;

    input->encoding = fm_encoding_detect(input->window.data, input->window.size);
    drop_front(&input->window, input->encoding.mark_size);
    if (input->encoding.width > 1) {
        input->wide = input->window;
        input->window = (fm_buf){0};
        FM_TRY(decode(input));
    }
    input->has_line_feeds = fm_slice_has(fm_input_head(input), "\n");
    return 0;
}

int fm_input_open(fm_input **out, const char *path)
{
    fm_input *input = calloc(1, sizeof *input);
    int rc = input ? begin(input, path) : fm_fail_memory();
    if (rc < 0)
        fm_input_free(input);
    *out = rc < 0 ? NULL : input;
    return rc;
}

void fm_input_free(fm_input *input)
{
    if (!input)
        return;
    if (input->progress_shown && listener)
        listener(NULL, input->total, input->total);
    if (input->file)
        gzclose(input->file);
    fm_buf_free(&input->wide);
    fm_buf_free(&input->window);
    fm_buf_free(&input->warnings);
    free(input->name);
    free(input);
}

const char *fm_input_name(const fm_input *input)
{
    return input->name;
}

fm_slice fm_input_head(const fm_input *input)
{
    return (fm_slice){fm_buf_string(&input->window), FM_MIN(input->window.size, FM_INPUT_HEAD)};
}

int fm_input_chunk(fm_slice *out, fm_input *input)
{
    while (input->next == input->window.size && !input->ended)
        FM_TRY(fill(input));
    *out =
        (fm_slice){fm_buf_string(&input->window) + input->next, input->window.size - input->next};
    input->next = input->window.size;
    return out->size > 0;
}

/* Reads on until the window holds the whole line, and what follows a CR. */
static int measure_line(size_t *size, fm_input *input)
{
    for (*size = 0;;) {
        const char *text = fm_buf_string(&input->window) + input->next;
        size_t held = input->window.size - input->next;
        *size += strcspn(text + *size, "\r\n");
        if (*size > FM_LINE_LIMIT)
            return fm_fail(FM_EINPUT, "%s, line %" PRId64 ": longer than the limit of %s",
                           input->name, input->line + 1, fm_bytes_label(FM_LINE_LIMIT).text);
        if (*size < held && !text[*size])
            ++*size;
        else if (text[*size] == '\n' || *size + 1 < held || input->ended)
            return 0;
        else
            FM_TRY(fill(input));
    }
}

int fm_input_next_line(fm_input_line *out, fm_input *input)
{
    size_t size;
    FM_TRY(measure_line(&size, input));
    if (input->next == input->window.size)
        return 0;
    char *text = input->window.data + input->next;
    size_t ending = text[size] == '\r' && text[size + 1] == '\n' ? 2 : text[size] != 0;
    *out = (fm_input_line){text, size, input->line + 1, ending > 0};
    input->line += ending != 1 || text[size] == '\n' || !input->has_line_feeds;
    input->next += size + ending;
    text[size] = 0;
    return 1;
}

void fm_input_skip(fm_input *input, int64_t line, const char *format, ...)
{
    input->last_skipped = line;
    if (++input->skipped > KEPT_WARNINGS)
        return;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fm_buf_printf(&input->warnings, "%s, line %" PRId64 ": %s; the line was skipped.%c",
                  input->name, line, cause, 0);
}

void fm_input_remark(fm_input *input, int64_t line, const char *text)
{
    if (++input->remarks <= KEPT_WARNINGS)
        fm_buf_printf(&input->warnings, "%s, line %" PRId64 ": %s.%c", input->name, line, text, 0);
}

const char *fm_input_first_warning(const fm_input *input)
{
    return input->warnings.size ? input->warnings.data : NULL;
}

int fm_input_warn(fm_job *job, fm_input *input)
{
    fm_buf *all = &input->warnings;
    if (input->skipped > KEPT_WARNINGS)
        fm_buf_printf(all,
                      "%s: %" PRId64 " lines were skipped in all, the last at line %" PRId64 ".%c",
                      input->name, input->skipped, input->last_skipped, 0);
    FM_TRY(fm_buf_status(all));
    for (size_t at = 0; at < all->size; at += strlen(all->data + at) + 1)
        FM_TRY(fm_job_warn(job, all->data + at));
    fm_buf_clear(all);
    input->skipped = 0;
    return 0;
}

bool fm_slice_line(fm_slice *out, fm_slice *rest)
{
    const char *at = rest->data, *end = at + rest->size;
    while (at < end && (*at == '\r' || *at == '\n'))
        at++;
    out->data = at;
    while (at < end && *at != '\r' && *at != '\n')
        at++;
    out->size = (size_t)(at - out->data);
    *rest = (fm_slice){at, (size_t)(end - at)};
    return out->size > 0;
}

bool fm_slice_has(fm_slice slice, const char *text)
{
    return memmem(slice.data, slice.size, text, strlen(text)) != NULL;
}
