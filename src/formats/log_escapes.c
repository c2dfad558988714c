#include "formats/log_escapes.h"

#include "base/oom_message.h"
#include "base/text.h"
#include "formats/json_reader.h"

static void take_key(fm_log_escapes *state, const fm_json_value *key)
{
    static const char *const outputs[] = {"log",  "message", "MESSAGE",     "msg",      "data",
                                          "text", "line",    "textPayload", "traceback"};
    state->key = fm_json_is(key, "source") ? FM_LOG_KEY_SOURCE : FM_LOG_KEY_OTHER;
    for (size_t i = 0; i < FM_COUNT(outputs); i++)
        if (fm_json_is(key, outputs[i]))
            state->key = FM_LOG_KEY_OUTPUT;
}

static void add_lines(fm_buf *out, const char *text)
{
    fm_buf_text(out, text);
    if (!fm_text_ends(text, "\n"))
        fm_buf_text(out, "\n");
}

/* A record's other strings, such as its time, would break a traceback up. */
static bool is_output(const fm_log_escapes *state, const char *text)
{
    fm_oom_message ignored;
    if (state->key != FM_LOG_KEY_OTHER)
        return state->key == FM_LOG_KEY_OUTPUT;
    return strchr(text, '\n') || fm_oom_message_parse(&ignored, text);
}

/* The string that opens at `quote`. A torn one runs to the line's end. */
static fm_json_value string_at(const char *quote)
{
    const char *end = quote + 1;
    while (*(end += strcspn(end, "\"\\")) == '\\')
        end += end[1] ? 2 : 1;
    return (fm_json_value){.text = quote + 1,
                           .size = (uint32_t)(end - quote - 1),
                           .kind = FM_JSON_STRING,
                           .escaped = true};
}

static void add_strings(fm_buf *out, fm_buf *scratch, fm_log_escapes *state, const char *at)
{
    while ((at = strchr(at, '"'))) {
        fm_json_value string = string_at(at);
        at = string.text + string.size;
        at += *at != 0;
        if (at[strspn(at, " ")] == ':')
            take_key(state, &string);
        else if (is_output(state, fm_json_string(scratch, &string)))
            add_lines(out, fm_buf_string(scratch));
    }
}

/* A record, or a line of an indented document. A quoted string alone is one only under a key. */
static bool is_json(const fm_log_escapes *state, const char *line)
{
    const char *start = line + strspn(line, " \t[,"), *quote = start + strspn(start, "{ ");
    if (*quote != '"')
        return false;
    fm_json_value first = string_at(quote);
    const char *rest = first.text + first.size;
    rest += *rest != 0;
    rest += strspn(rest, " ");
    bool item = state->key != FM_LOG_KEY_OTHER && start > line && (!*rest || *rest == ',');
    return *rest == ':' || item;
}

bool fm_log_unescape(fm_buf *out, fm_log_escapes *state, const char *line)
{
    bool json = is_json(state, line);
    if (!json && !strstr(line, "\\n  File "))
        return false;
    fm_buf scratch = {0};
    fm_json_value whole = {line, (uint32_t)strlen(line), .kind = FM_JSON_STRING, .escaped = true};
    fm_buf_clear(out);
    if (json)
        add_strings(out, &scratch, state, line);
    else
        add_lines(out, fm_json_string(&scratch, &whole));
    out->failed |= scratch.failed;
    fm_buf_free(&scratch);
    return true;
}
