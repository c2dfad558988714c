/* A job's log, or a pasted error: its out-of-memory messages and the tracebacks above them. */
#include <string.h>

#include "base/text.h"
#include "formats/log_escapes.h"
#include "formats/log_events.h"
#include "formats/readers.h"
#include "formats/traceback.h"

#define DIGITS "0123456789"

enum {
    SPEAKER_LIMIT = 4096,
    MESSAGE_LINES = 12, /* that one message may be wrapped over */
    LINE_PART = 8192,   /* what is looked at of each line */
    LABEL_REACH = 120,  /* how much a logger may put before a launcher's label */
    ESCAPE_DEPTH = 2,   /* a structured logger's record, inside Docker's */
};

/* Who wrote a line, as far as its launcher says. */
typedef struct label {
    int rank, pid;
} label;

/* One process's part of the log. They write at once, so their lines interleave. */
typedef struct speaker {
    int rank;
    fm_traceback traceback;
    size_t margin; /* the width of what a logger put before the last frame */
    fm_buf message;
    int message_lines;
    uint32_t stack;
} speaker;

typedef struct reader {
    fm_log log;
    FM_VEC(speaker) speakers;
    fm_map by_label;
    fm_log_escapes escapes[ESCAPE_DEPTH];
    fm_buf unescaped[ESCAPE_DEPTH];
    bool padded; /* the current line ended in a space, which may be one between words */
} reader;

/* Text may have a stray zero; other files start with many. */
static bool recognise(fm_slice head)
{
    size_t zeros = 0;
    for (size_t i = 0; i < FM_MIN(head.size, 256); i++)
        zeros += !head.data[i];
    return zeros < 4;
}

/* Drops zeros and a terminal's colours, and makes a web page's no-break spaces plain. */
static void clean(fm_input_line *line)
{
    if (strcspn(line->text, "\033\xc2") == line->size)
        return;
    char *out = line->text;
    for (const char *at = out, *end = at + line->size; at < end; at++) {
        if (fm_text_starts(at, "\033[")) {
            at += 2 + strspn(at + 2, DIGITS ";?");
        } else if (fm_text_starts(at, "\xc2\xa0")) {
            *out++ = ' ';
            at++;
        } else if (*at) {
            *out++ = *at;
        }
    }
    *out = 0;
}

/* What is copied from a terminal is often padded to its width. Returns whether it was. */
static bool trim(char *text)
{
    size_t size = strlen(text);
    while (size && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    bool padded = text[size];
    text[size] = 0;
    return padded;
}

/* Reads `before`, a number and `after`, and returns what follows, or NULL. */
static char *numbered(int *out, char *text, const char *before, const char *after)
{
    if (!text || !fm_text_starts(text, before))
        return NULL;
    text += strlen(before);
    size_t digits = strspn(text, DIGITS);
    if (!digits || digits > 8 || !fm_text_starts(text + digits, after))
        return NULL;
    *out = (int)strtol(text, NULL, 10);
    return text + digits + strlen(after);
}

/* "(Worker rank=3 pid=4242) ", from vLLM and Ray. */
static char *process_label(label *out, char *text)
{
    char *end = text + strcspn(text + 1, "()") + 1, *pid = NULL;
    if (*end == ')' && (end[1] == ' ' || !end[1]))
        pid = memmem(text, (size_t)(end - text), "pid=", 4);
    if (!numbered(&out->pid, pid, "pid=", ""))
        return NULL;
    (void)numbered(&out->rank, memmem(text, (size_t)(end - text), "rank=", 5), "rank=", "");
    return end + 1 + (end[1] == ' ');
}

/* "[rank3]: " from PyTorch, or "[default3]:" from torchrun. */
static char *rank_label(label *out, char *text)
{
    char *rest = numbered(&out->rank, text, "[rank", "]: ");
    rest = rest ? rest : numbered(&out->rank, text, "[rank", "]:");
    return rest ? rest : numbered(&out->rank, text, "[default", "]:");
}

/* Moves past the launchers' labels, and past what a logger put before them. */
static label take_labels(char **text)
{
    label found = {FM_UNKNOWN, FM_UNKNOWN};
    char *rest = numbered(&found.rank, *text + strspn(*text, " "), "", ":"); /* srun --label */
    rest = rest && (!*rest || *rest++ == ' ') ? rest : NULL;
    found.rank = rest ? found.rank : FM_UNKNOWN;
    *text = rest ? rest : *text;
    for (char *at = *text; *(at += strcspn(at, "[(")) && at - *text < LABEL_REACH;) {
        label more = found;
        rest = *at == '[' ? rank_label(&more, at) : process_label(&more, at);
        if (rest && memmem(*text, (size_t)(at - *text), "emory", 5))
            break; /* it is part of a message */
        found = rest ? more : found;
        *text = rest ? rest : *text;
        at = rest ? rest : at + 1;
    }
    return found;
}

/* The first speaker has the lines with no label. */
static int find_speaker(uint32_t *out, reader *state, label who)
{
    uint64_t key = fm_map_pair((uint32_t)who.rank, (uint32_t)who.pid);
    *out = fm_map_get(&state->by_label, key);
    if (*out != FM_NONE)
        return 0;
    /* So many can only be numbered steps, not ranks. */
    *out = state->speakers.count < SPEAKER_LIMIT ? (uint32_t)state->speakers.count : 0;
    if (*out < state->speakers.count)
        return 0;
    FM_TRY(FM_PUSH(&state->speakers, (speaker){.rank = who.rank}));
    return fm_map_put(&state->by_label, key, *out);
}

static size_t count_figures(const fm_oom_message *it)
{
    const int64_t figures[] = {it->device,    it->tried,    it->capacity,     it->free,
                               it->allocated, it->reserved, it->this_process, it->private_pools,
                               it->other,     it->limit};
    size_t count = it->process_count;
    for (size_t i = 0; i < FM_COUNT(figures); i++)
        count += fm_known(figures[i]);
    return count;
}

/* An editor wraps between words; a terminal wraps anywhere, even inside a number. Joining the lines
 * mends the second kind, and can only lose figures from the first. Changes the text. */
static bool parse_wrapped(fm_oom_message *out, fm_buf *text)
{
    if (!fm_oom_message_parse(out, fm_buf_string(text)))
        return false;
    char *end = text->data;
    for (const char *at = text->data; *at; at++)
        if (*at != '\n')
            *end++ = *at;
    *end = 0;
    fm_oom_message joined;
    if (fm_oom_message_parse(&joined, text->data) && joined.backend == out->backend &&
        count_figures(&joined) >= count_figures(out))
        *out = joined;
    return true;
}

static int end_message(reader *state, speaker *who)
{
    fm_oom_message message;
    if (!who->message_lines)
        return 0;
    FM_TRY(fm_buf_status(&who->message));
    who->message_lines = 0;
    bool parsed = parse_wrapped(&message, &who->message);
    fm_buf_clear(&who->message);
    return parsed ? fm_log_refusal(&state->log, &message, who->rank, who->stack) : 0;
}

/* Whether the clause that ends at `end` speaks of what could happen, as advice does. */
static bool is_supposed(const char *text, const char *end)
{
    static const char *const cues[] = {"if ",          "If ",        "may ",     "might ",
                                       "avoid ",       "prevent ",   "risk of ", "can cause ",
                                       "could cause ", "in case of "};
    for (const char *at = end; at > text && !strchr(":.;!]", at[-1]);) {
        at--;
        for (size_t i = 0; i < FM_COUNT(cues) && (at == text || strchr(" ,(", at[-1])); i++)
            if (fm_text_starts(at, cues[i]))
                return true;
    }
    return false;
}

static int follow(reader *state, speaker *who, char *text)
{
    const char *opening = strstr(text, "Traceback (most recent call last)");
    fm_oom_message message;
    bool starts = fm_oom_message_parse(&message, text);
    /* The bare words in quotes or in advice are code or prose about the error. */
    if (starts && message.offset && !fm_known(message.tried))
        starts =
            !strchr("\"'`", text[message.offset - 1]) && !is_supposed(text, text + message.offset);
    if (starts || opening || !text[0] || who->message_lines == MESSAGE_LINES)
        FM_TRY(end_message(state, who));
    /* An indented line in a traceback is source, such as: if "CUDA out of memory" in str(e). */
    size_t margin = who->traceback.frames.count ? strnlen(text, who->margin) : 0;
    starts &= !(who->traceback.frames.count && !who->traceback.since &&
                fm_text_starts(text + margin, "    "));
    if (starts)
        FM_TRY(fm_traceback_stack(&who->stack, &who->traceback, state->log.session));
    if (starts || who->message_lines) {
        fm_buf_printf(&who->message, "%.*s%s\n", LINE_PART, text + (starts ? message.offset : 0),
                      state->padded ? " " : "");
        who->message_lines++;
    }
    /* A logger puts the same width before every line. Before "Traceback" may be a progress bar. */
    const char *frame = strstr(text, "File \"");
    if (opening || frame)
        who->margin = frame && frame - text > 2 ? (size_t)(frame - text) - 2 : 0;
    if (strlen(text) > LINE_PART)
        text[LINE_PART] = 0;
    if (starts) {
        fm_traceback_free(&who->traceback);
        return 0;
    }
    margin = opening || frame ? 0 : strnlen(text, margin);
    return fm_traceback_line(&who->traceback, text + margin);
}

static int read_plain(reader *state, char *text)
{
    while (*text == '>' && (text[1] == ' ' || text[1] == '>' || !text[1])) /* quoted in a mail */
        text += 1 + (text[1] == ' ');
    uint32_t who;
    FM_TRY(find_speaker(&who, state, take_labels(&text)));
    return follow(state, &state->speakers.items[who], text);
}

/* NOLINTNEXTLINE(misc-no-recursion): to ESCAPE_DEPTH */
static int read_line(reader *state, fm_input_line *line, size_t depth)
{
    clean(line);
    state->padded = trim(line->text);
    FM_TRY(depth ? 0 : fm_log_ending(&state->log, line->text));
    fm_buf *inner = depth < ESCAPE_DEPTH ? &state->unescaped[depth] : NULL;
    if (!inner || !fm_log_unescape(inner, &state->escapes[depth], line->text))
        return read_plain(state, line->text);
    FM_TRY(fm_buf_status(inner));
    for (size_t at = 0; at < inner->size;) {
        fm_input_line part = {.text = inner->data + at, .size = strcspn(inner->data + at, "\r\n")};
        at += part.size + 1 + fm_text_starts(part.text + part.size, "\r\n");
        part.text[part.size] = 0;
        FM_TRY(read_line(state, &part, depth + 1));
    }
    return 0;
}

static const char *hint_for(fm_slice head)
{
    if (fm_slice_has(head, "| NVIDIA-SMI "))
        return ". Of nvidia-smi it reads --query-gpu=timestamp,index,memory.used --format=csv";
    if (strspn(head.data, DIGITS ",. \r\n") >= head.size && strpbrk(head.data, DIGITS))
        return ". If it is an nvidia-smi log, add the --query-gpu list as its first line";
    if (fm_slice_has(head, "# gpu ") && fm_slice_has(head, "# Idx "))
        return ". Of nvidia-smi it reads --query-gpu=timestamp,index,memory.used, not dmon or pmon";
    return NULL;
}

static int read_lines(reader *state, fm_input *input)
{
    uint32_t unlabelled;
    FM_TRY(find_speaker(&unlabelled, state, (label){FM_UNKNOWN, FM_UNKNOWN}));
    fm_input_line line;
    int rc;
    while ((rc = fm_input_next_line(&line, input)) > 0)
        FM_TRY(read_line(state, &line, 0));
    FM_TRY(rc);
    FM_EACH (who, &state->speakers)
        FM_TRY(end_message(state, who));
    return fm_log_finish(&state->log, fm_input_name(input));
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    reader state = {.log.hint = hint_for(fm_input_head(input))};
    int rc = fm_format_session(&state.log.session, out, resolution);
    rc = rc < 0 ? rc : read_lines(&state, input);
    FM_EACH (who, &state.speakers) {
        fm_traceback_free(&who->traceback);
        fm_buf_free(&who->message);
    }
    FM_RELEASE(&state.speakers);
    fm_map_free(&state.by_label);
    for (size_t depth = 0; depth < ESCAPE_DEPTH; depth++)
        fm_buf_free(&state.unescaped[depth]);
    return rc;
}

const fm_file_format fm_log_format = {.name = "log", .recognise = recognise, .read = read_file};
