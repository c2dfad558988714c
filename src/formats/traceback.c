#include "formats/traceback.h"

#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define EDGE "│"

enum {
    FRAME_LIMIT = 2000, /* more than Python prints */
    HEADING_LIMIT = 4096,
    PATIENCE = 2, /* other lines that may come between the last frame and its error */
};

void fm_traceback_free(fm_traceback *traceback)
{
    FM_RELEASE(&traceback->frames);
    fm_pool_free(&traceback->pool);
    fm_buf_free(&traceback->heading);
    *traceback = (fm_traceback){0};
}

/* Ends the text at `mark`, and returns what followed it, or NULL. */
static char *cut(char *text, const char *mark)
{
    char *found = text ? strstr(text, mark) : NULL;
    if (found)
        *found = 0;
    return found ? found + strlen(mark) : NULL;
}

static int line_number(const char *text)
{
    size_t digits = text ? strspn(text, DIGITS) : 0;
    return digits && digits < 9 ? (int)strtol(text, NULL, 10) : FM_UNKNOWN;
}

/* File "train.py", line 58, in main */
static bool read_python(fm_frame *out, char *text)
{
    char *file = strstr(text, "File \"");
    char *number = file ? cut(file, "\", line ") : NULL;
    if (!number)
        return false;
    *out = (fm_frame){.file = file + strlen("File \""), .line = line_number(number)};
    out->function = cut(number, ", in ");
    return true;
}

/* "File ~/train.py:58, in main(args)", "Cell In[3], line 5", "Input In [3], in main()" or
 * "/x/train.py in main(args)". */
static bool read_ipython(fm_frame *out, char *text)
{
    *out = (fm_frame){.file = text, .line = FM_UNKNOWN};
    const char *space = strchr(text, ' ');
    bool old = space && fm_text_starts(space, " in ") &&
               (fm_text_starts(text, "<ipython-input-") ||
                (space - text > 3 && fm_text_starts(space - 3, ".py")));
    char *function = NULL;
    if (fm_text_starts(text, "Cell In")) {
        function = cut(text, ", line ");
        out->line = line_number(function);
        function = cut(function, ", in ");
    } else if (fm_text_starts(text, "Input In [")) {
        function = cut(text, ", in ");
    } else if (fm_text_starts(text, "File ") && (strstr(text, ".py:") || strstr(text, ">:"))) {
        function = cut(text, ", in ");
        out->file += strlen("File ");
        char *colon = strrchr(text, ':');
        out->line = colon ? line_number(colon + 1) : FM_UNKNOWN;
        *(colon ? colon : text) = 0;
    } else if (old) {
        function = cut(text, " in ");
    } else {
        return false;
    }
    if (function && function[0] != '<')
        (void)cut(function, "(");
    out->function = function;
    return true;
}

static int add_frame(fm_traceback *traceback, fm_frame frame, bool ipython)
{
    if (traceback->raised || traceback->since > PATIENCE || traceback->frames.count == FRAME_LIMIT)
        fm_traceback_free(traceback);
    traceback->since = 0;
    traceback->ipython = ipython;
    traceback->marked = false;
    frame.kind = fm_frame_kind_of(frame.file);
    FM_TRY(fm_pool_keep(&frame.file, &traceback->pool, frame.file));
    FM_TRY(fm_pool_keep(&frame.function, &traceback->pool, frame.function));
    return FM_PUSH(&traceback->frames, frame);
}

/* "RuntimeError: ...", "jobs.Timeout". TensorFlow names its "Node:" between frames and message. */
static bool is_exception(const char *text)
{
    size_t size = strcspn(text, ": ");
    return size && text[size] != ' ' && !strchr(DIGITS "[", *text) &&
           !fm_text_starts(text, "Node:");
}

/* Rich heads a frame "/x/train.py:58 in main", and wraps that anywhere, dropping a space there. */
static int read_heading(fm_traceback *traceback, const char *text)
{
    fm_buf_text(&traceback->heading, text);
    FM_TRY(fm_buf_status(&traceback->heading));
    char *file = traceback->heading.data, *colon = strrchr(file, ':');
    const char *in = colon ? colon + 1 + strspn(colon + 1, DIGITS " ") : "";
    if (!colon || !fm_known(line_number(colon + 1)) || !fm_text_starts(in, "in") || !in[2])
        return 0;
    *colon = 0;
    fm_frame frame = {.file = file, .line = line_number(colon + 1)};
    frame.function = in + 2 + (in[2] == ' ');
    fm_buf heading = traceback->heading;
    traceback->heading = (fm_buf){0};
    int rc = add_frame(traceback, frame, false);
    fm_buf_free(&heading);
    return rc;
}

/* A row inside Rich's box, from after its left edge. */
static int read_boxed(fm_traceback *traceback, char *text)
{
    size_t size = strlen(text);
    size -= fm_text_ends(text, EDGE) ? strlen(EDGE) : 0;
    while (size && text[size - 1] == ' ')
        size--;
    text[size] = 0;
    if (*text > ' ' && *text < 0x7f && traceback->heading.size < HEADING_LIMIT)
        return fm_text_starts(text, "in ") && !traceback->heading.size
                   ? 0 /* code with no file */
                   : read_heading(traceback, text);
    traceback->mixed |= traceback->heading.size > 0;
    if (!fm_text_starts(text, "❱") || !traceback->frames.count)
        return 0;
    for (text += strlen("❱"), text += strspn(text, DIGITS " "); fm_text_starts(text, EDGE);)
        text += strlen(EDGE) + strspn(text + strlen(EDGE), " ");
    return fm_pool_keep(&traceback->frames.items[traceback->frames.count - 1].source,
                        &traceback->pool, text);
}

int fm_traceback_line(fm_traceback *traceback, char *text)
{
    fm_frame frame;
    if (strstr(text, "Traceback (most recent call last)")) {
        bool mixed = traceback->begun && !traceback->raised && traceback->since <= PATIENCE;
        fm_traceback_free(traceback);
        traceback->begun = true;
        traceback->mixed = mixed;
        traceback->boxed = strstr(text, "─ Traceback") != NULL;
        return 0;
    }
    if (traceback->boxed) {
        char *edge = strstr(text, EDGE " ");
        traceback->boxed = edge != NULL;
        traceback->mixed |= !edge && !strstr(text, "╰─");
        return edge ? read_boxed(traceback, edge + strlen(EDGE " ")) : 0;
    }
    if (read_python(&frame, text))
        return add_frame(traceback, frame, false);
    if (read_ipython(&frame, text))
        return add_frame(traceback, frame, true);
    if (!traceback->frames.count || traceback->since > PATIENCE)
        return 0;

    fm_frame *last = &traceback->frames.items[traceback->frames.count - 1];
    const char *body = text + strspn(text, " \t"), *arrow = text + strspn(text, "-");
    if (traceback->ipython && arrow > text && fm_text_starts(arrow, "> ")) {
        traceback->mixed |= traceback->marked; /* a frame's heading was missed */
        traceback->marked = true;
        last->line = line_number(arrow + 2);
        body = arrow + 2 + strspn(arrow + 2, DIGITS);
        return fm_pool_keep(&last->source, &traceback->pool, body + strspn(body, " "));
    }
    if (body == text && *body) {
        traceback->raised |= is_exception(text);
        traceback->since++;
    } else if (*body && !traceback->ipython && !traceback->since && !last->source) {
        return fm_pool_keep(&last->source, &traceback->pool, body);
    }
    return 0;
}

int fm_traceback_stack(uint32_t *out, const fm_traceback *traceback, fm_session *session)
{
    *out = FM_NONE;
    if (traceback->raised || traceback->mixed || traceback->since > PATIENCE)
        return 0;
    FM_EACH (each, &traceback->frames) {
        uint32_t frame;
        FM_TRY(fm_stacks_frame(&frame, &session->stacks, &session->pool, *each));
        FM_TRY(fm_stacks_push(out, &session->stacks, *out, frame));
    }
    return 0;
}
