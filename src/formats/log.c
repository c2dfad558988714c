/* A job's log, or a pasted error: its out-of-memory messages and the tracebacks above them. */
#include <string.h>

#include "base/text.h"
#include "formats/log_events.h"
#include "formats/readers.h"
#include "formats/traceback.h"

#define DIGITS "0123456789"

enum {
    SPEAKER_LIMIT = 4096,
    MESSAGE_LINES = 12, /* that one message may be wrapped over */
    LINE_PART = 8192,   /* what is looked at of each line */
};

/* One rank's part of the log. Ranks write at once, so their lines interleave. */
typedef struct speaker {
    int rank;
    fm_traceback traceback;
    size_t margin; /* the width of what a logger put before "Traceback" */
    fm_buf message;
    int message_lines;
    uint32_t stack;
} speaker;

typedef struct reader {
    fm_log log;
    FM_VEC(speaker) speakers;
    fm_map by_rank;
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

/* Moves past "[rank3]: " from PyTorch, "[default3]:" from torchrun, and " 3: " from srun --label.
 */
static int take_rank(char **text)
{
    static const struct {
        const char *before, *after;
    } labels[] = {{"", ": "}, {"[default", "]:"}, {"[rank", "]: "}, {"[rank", "]:"}};
    int rank = FM_UNKNOWN;
    for (size_t i = 0; i < FM_COUNT(labels); i++) {
        char *at = *text + strspn(*text, " ");
        if (!fm_text_starts(at, labels[i].before))
            continue;
        at += strlen(labels[i].before);
        size_t digits = strspn(at, DIGITS);
        if (!digits || digits > 6 || !fm_text_starts(at + digits, labels[i].after))
            continue;
        rank = (int)strtol(at, NULL, 10);
        *text = at + digits + strlen(labels[i].after);
    }
    return rank;
}

/* The first speaker has the lines with no rank. */
static int find_speaker(uint32_t *out, reader *state, int rank)
{
    *out = fm_map_get(&state->by_rank, (uint64_t)rank);
    if (*out != FM_NONE)
        return 0;
    /* So many can only be numbered steps, not ranks. */
    *out = state->speakers.count < SPEAKER_LIMIT ? (uint32_t)state->speakers.count : 0;
    if (*out < state->speakers.count)
        return 0;
    FM_TRY(FM_PUSH(&state->speakers, (speaker){.rank = rank}));
    return fm_map_put(&state->by_rank, (uint64_t)rank, *out);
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

/* Most lines of a long log have none of these, and are passed over quickly. */
static bool may_be_message(const char *text)
{
    return strstr(text, "emory") || strstr(text, "lloc") || strstr(text, "ALLOC") ||
           strstr(text, "buffer size");
}

static int follow(reader *state, speaker *who, char *text)
{
    const char *opening = strstr(text, "Traceback (most recent call last)");
    fm_oom_message message;
    bool starts = may_be_message(text) && fm_oom_message_parse(&message, text);
    /* The bare words in quotes are code or prose about the error. */
    if (starts && message.offset && !fm_known(message.tried))
        starts = !strchr("\"'`", text[message.offset - 1]);
    if (starts || opening || !text[0] || who->message_lines == MESSAGE_LINES)
        FM_TRY(end_message(state, who));
    /* An indented line in a traceback is source, such as: if "CUDA out of memory" in str(e). */
    size_t margin = who->traceback.frames.count ? strnlen(text, who->margin) : 0;
    starts &= !(who->traceback.frames.count && !who->traceback.since &&
                fm_text_starts(text + margin, "    "));
    if (starts)
        FM_TRY(fm_traceback_stack(&who->stack, &who->traceback, state->log.session));
    if (starts || who->message_lines) {
        fm_buf_printf(&who->message, "%.*s\n", LINE_PART, text + (starts ? message.offset : 0));
        who->message_lines++;
    }
    /* IPython puts the exception's name there; a logger puts the same width before every line. */
    if (opening)
        who->margin = fm_text_ends(text, ":") ? (size_t)(opening - text) : 0;
    if (strlen(text) > LINE_PART)
        text[LINE_PART] = 0;
    if (starts) {
        fm_traceback_free(&who->traceback);
        return 0;
    }
    margin = opening || strstr(text, "File \"") ? 0 : strnlen(text, margin);
    return fm_traceback_line(&who->traceback, text + margin);
}

static int read_line(reader *state, fm_input_line *line)
{
    clean(line);
    char *text = line->text;
    uint32_t who;
    int rank = take_rank(&text);
    FM_TRY(fm_log_kill(&state->log, text));
    FM_TRY(find_speaker(&who, state, rank));
    return follow(state, &state->speakers.items[who], text);
}

static int read_lines(reader *state, fm_input *input)
{
    uint32_t unlabelled;
    FM_TRY(find_speaker(&unlabelled, state, FM_UNKNOWN));
    fm_input_line line;
    int rc;
    while ((rc = fm_input_next_line(&line, input)) > 0)
        FM_TRY(read_line(state, &line));
    FM_TRY(rc);
    FM_EACH (who, &state->speakers)
        FM_TRY(end_message(state, who));
    return fm_log_finish(&state->log, fm_input_name(input));
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    reader state = {0};
    int rc = fm_format_session(&state.log.session, out, resolution);
    rc = rc < 0 ? rc : read_lines(&state, input);
    FM_EACH (who, &state.speakers) {
        fm_traceback_free(&who->traceback);
        fm_buf_free(&who->message);
    }
    FM_RELEASE(&state.speakers);
    fm_map_free(&state.by_rank);
    return rc;
}

const fm_file_format fm_log_format = {.name = "log", .recognise = recognise, .read = read_file};
