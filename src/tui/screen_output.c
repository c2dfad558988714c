/* The end of what a command that top started has printed. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tui/app.h"

#define TAIL (64 * FM_KIB)

static struct {
    char path[PATH_MAX];
    int64_t size;
    fm_buf text; /* lines, each with its NUL */
    tui_page page;
    bool scrolled; /* away from the end */
} output;

/* Past an escape sequence: colours and cursor movements mean nothing here. */
static const char *skip_escape(const char *at, const char *end)
{
    char kind = ++at < end ? *at++ : '\0';
    while (kind == '[' && at < end && *at >= ' ' && *at < '@')
        at++;
    while (kind == ']' && at < end && *at != '\a' && *at != '\033' && *at != '\n')
        at++;
    return at + (at < end && (kind == '[' || (kind == ']' && *at == '\a')));
}

/* A progress bar rewrites its line after a carriage return, and only its last state is kept. */
static void split(const char *at, const char *end)
{
    fm_buf *text = &output.text;
    size_t line = 0;
    bool returned = false;
    while (at < end) {
        if (*at == '\033') {
            at = skip_escape(at, end);
            continue;
        }
        char c = *at++;
        if (returned && c != '\n' && c != '\r')
            text->size = line;
        returned = c == '\r';
        if (!returned)
            fm_buf_add(text, c == '\n' ? "" : c ? &c : "?", 1);
        line = c == '\n' ? text->size : line;
    }
    if (text->size > line)
        fm_buf_add(text, "", 1);
}

static bool tick(tui_app *app, bool thorough)
{
    const fm_job *job = &app->source.report.job;
    char path[PATH_MAX] = "";
    if (job->sessions.count && job->sessions.items[0]->path)
        fm_path_format(path, "%s/output.log", job->sessions.items[0]->path);
    if (!fm_known(fm_path_size(path)))
        memcpy(path, app->job.log, sizeof path);
    int64_t size = fm_path_size(path);
    if (!thorough && strcmp(path, output.path) == 0 && (size == output.size || output.scrolled))
        return false;
    memcpy(output.path, path, sizeof path);
    output.size = size;
    fm_buf_clear(&output.text);

    char *raw = size > 0 ? malloc(TAIL) : NULL;
    int fd = raw ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t got = fd < 0 ? 0 : pread(fd, raw, TAIL, FM_MAX(size - TAIL, 0));
    if (got > 0) {
        const char *whole = size > TAIL ? memchr(raw, '\n', (size_t)got - 1) : NULL;
        split(whole ? whole + 1 : raw, raw + got);
    }
    fm_file_close(&fd);
    free(raw);
    return true;
}

static void put_lines(tui_page *page)
{
    const fm_buf *text = &output.text;
    for (size_t at = 0; at < text->size; at += strlen(text->data + at) + 1) {
        if (text->data[at])
            tui_page_wrap(page, TUI_PLAIN, 1, text->data + at);
        else
            tui_page_row(page);
    }
}

static void draw(tui_app *app, tui_box box)
{
    (void)app;
    if (!output.path[0]) {
        tui_notice(box, "This shows the output of a command that top has started. ! runs one.");
        return;
    }
    tui_pen pen = tui_row(tui_take(&box, 1), 0);
    tui_put(&pen, TUI_DIM, " %s ", output.path);
    tui_rule(&pen);
    if (!output.text.size)
        tui_notice(box, "Nothing has been printed.");
    tui_page measure = {.box = {.width = box.width}};
    put_lines(&measure);
    output.page.row = measure.row;
    output.page.first = output.scrolled ? output.page.first : measure.row;
    tui_page_begin(&output.page, box);
    put_lines(&output.page);
    tui_page_end(&output.page);
}

static bool take_key(tui_app *app, int key)
{
    (void)app;
    bool used = tui_page_key(&output.page, key);
    output.scrolled = output.page.first + output.page.box.height < output.page.row;
    return used;
}

static void release(void)
{
    fm_buf_free(&output.text);
}

const tui_screen tui_output_screen = {
    .name = "Output",
    .keys = "Up/Down scroll|End follow|! run a command|k end it",
    .draw = draw,
    .key = take_key,
    .tick = tick,
    .free = release,
};
