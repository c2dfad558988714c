#include "formats/json_reader.h"

#include <string.h>

#include "formats/input.h"

typedef struct parser {
    fm_json_document *out;
    const char *at, *end;
    bool python;
} parser;

static int parse_value(parser *p, int depth);

static int refuse(parser *p, const char *expected)
{
    p->out->cut = p->at >= p->end;
    if (p->out->cut)
        return fm_fail(FM_EINPUT, "the JSON is cut short");
    if (*p->at > ' ' && *p->at < 127)
        return fm_fail(FM_EINPUT, "bad JSON: expected %s, not '%c'", expected, *p->at);
    return fm_fail(FM_EINPUT, "bad JSON: expected %s", expected);
}

/* Returns the next byte without taking it, or NUL at the end. */
static inline char skip_space(parser *p)
{
    for (const char *at = p->at; at < p->end; at++) {
        if (*at == ' ')
            continue;
        if (*at != '\n' && *at != '\r' && *at != '\t') {
            p->at = at;
            return *at;
        }
        p->out->lines += *at == '\n';
    }
    p->at = p->end;
    return '\0';
}

static inline int add(parser *p, fm_json_kind kind, const char *text, size_t size, bool escaped)
{
    return FM_PUSH(&p->out->values, (fm_json_value){text, (uint32_t)size, 1, kind, escaped});
}

/* The first quote, backslash or control character, looked for eight bytes at a time. */
static inline const char *find_special(const char *at, const char *end, char quote)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const uint64_t ones = 0x0101010101010101;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        uint64_t quotes = word ^ ones * (uint8_t)quote, slashes = word ^ ones * '\\';
        uint64_t found = ((quotes - ones) | (slashes - ones) | (word - ones * ' ')) & ~word;
        if (found & ones << 7)
            return at + __builtin_ctzll(found & ones << 7) / 8;
    }
#endif
    while (at < end && *at != quote && *at != '\\' && (uint8_t)*at >= ' ')
        at++;
    return at;
}

static inline int parse_string(parser *p)
{
    char quote = *p->at;
    const char *start = p->at + 1;
    bool escaped = false;
    for (const char *at = start;; at += 2, escaped = true) {
        p->at = at = find_special(at, p->end, quote);
        if (at < p->end && *at == quote) {
            p->at++;
            return add(p, FM_JSON_STRING, start, (size_t)(at - start), escaped);
        }
        p->at += at < p->end && *at == '\\';
        if (p->at == p->end || (uint8_t)*p->at < ' ')
            return refuse(p, "the end of a string");
    }
}

static inline bool skip_digits(parser *p)
{
    const char *start = p->at, *at = start;
    while (at < p->end && *at >= '0' && *at <= '9')
        at++;
    p->at = at;
    return at > start;
}

static inline bool take(parser *p, char wanted)
{
    bool found = p->at < p->end && *p->at == wanted;
    p->at += found;
    return found;
}

static bool in_name(char c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '.';
}

/* What has no JSON form, such as tensor([1.]) or <object at 0x7f>, is kept as text. */
static int parse_opaque(parser *p, const char *start)
{
    for (int open = 0; p->at < p->end; p->at++) {
        open += (*p->at == '(' || *p->at == '<') - (*p->at == ')' || *p->at == '>');
        if (open == 0)
            return add(p, FM_JSON_STRING, start, (size_t)(++p->at - start), false);
    }
    return refuse(p, "a closing bracket");
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int parse_word(parser *p, const char *start, int depth)
{
    static const struct {
        const char *text, *json;
        fm_json_kind kind;
    } words[] = {
        {"null", NULL, FM_JSON_NULL},        {"false", NULL, FM_JSON_FALSE},
        {"true", NULL, FM_JSON_TRUE},        {"NaN", NULL, FM_JSON_NUMBER},
        {"Infinity", NULL, FM_JSON_NUMBER},  {"-Infinity", NULL, FM_JSON_NUMBER},
        {"None", "null", FM_JSON_NULL},      {"False", "false", FM_JSON_FALSE},
        {"True", "true", FM_JSON_TRUE},      {"np.False_", "false", FM_JSON_FALSE},
        {"np.True_", "true", FM_JSON_TRUE},  {"nan", "NaN", FM_JSON_NUMBER},
        {"inf", "Infinity", FM_JSON_NUMBER}, {"-inf", "-Infinity", FM_JSON_NUMBER},
    };
    while (p->at < p->end && in_name(*p->at))
        p->at++;
    size_t size = (size_t)(p->at - start);
    for (size_t i = 0; size && i < FM_COUNT(words) && (p->python || !words[i].json); i++) {
        if (*words[i].text != *start || strlen(words[i].text) != size ||
            memcmp(words[i].text, start, size) != 0)
            continue;
        const char *json = words[i].json;
        return add(p, words[i].kind, json ? json : start, json ? strlen(json) : size, false);
    }
    if (p->python && size > 3 && memcmp(start, "np.", 3) == 0 && take(p, '(')) {
        FM_TRY(parse_value(p, depth + 1));
        return take(p, ')') ? 0 : refuse(p, "')'");
    }
    if (p->python && p->at < p->end && *p->at == (size ? '(' : '<'))
        return parse_opaque(p, start);
    if (p->at < p->end)
        p->at = start;
    return refuse(p, "a value");
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static inline int parse_scalar(parser *p, int depth)
{
    const char *start = p->at;
    take(p, '-');
    if (!take(p, '0') && !skip_digits(p))
        return parse_word(p, start, depth);
    if (take(p, '.') && !skip_digits(p))
        return refuse(p, "a digit");
    if (take(p, 'e') || take(p, 'E')) {
        if (!take(p, '+'))
            take(p, '-');
        if (!skip_digits(p))
            return refuse(p, "a digit");
    }
    return add(p, FM_JSON_NUMBER, start, (size_t)(p->at - start), false);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static inline int parse_key(parser *p, int depth)
{
    if (skip_space(p) == '"') {
        FM_TRY(parse_string(p));
    } else if (p->python) {
        size_t index = p->out->values.count;
        FM_TRY(parse_value(p, depth));
        p->out->values.count = index + 1;
        p->out->values.items[index].kind = FM_JSON_STRING;
        p->out->values.items[index].span = 1;
    } else {
        return refuse(p, "a key");
    }
    skip_space(p);
    return take(p, ':') ? 0 : refuse(p, "':'");
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int parse_container(parser *p, fm_json_kind kind, char closer, int depth)
{
    size_t index = p->out->values.count;
    const char *start = p->at++;
    FM_TRY(add(p, kind, start, 0, false));
    p->out->values.items[index].span = 0;
    for (bool more = skip_space(p) != closer; more;) {
        if (kind == FM_JSON_OBJECT)
            FM_TRY(parse_key(p, depth));
        FM_TRY(parse_value(p, depth));
        skip_space(p);
        more = take(p, ',') && !(p->python && skip_space(p) == closer);
    }
    if (!take(p, closer))
        return refuse(p, closer == '}' ? "',' or '}'" : "',' or ']'");
    p->out->values.items[index].size = (uint32_t)(p->at - start);
    p->out->values.items[index].span = (uint32_t)(p->out->values.count - index);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int parse_value(parser *p, int depth)
{
    if (depth > FM_JSON_DEPTH_MAX) {
        p->out->excessive = true;
        return fm_fail(FM_EINPUT, "the JSON nests deeper than the limit of %d", FM_JSON_DEPTH_MAX);
    }
    char first = skip_space(p);
    if (first == '"' || (first == '\'' && p->python))
        return parse_string(p);
    if (first == '{')
        return parse_container(p, FM_JSON_OBJECT, '}', depth + 1);
    if (first == '[' || (first == '(' && p->python))
        return parse_container(p, FM_JSON_ARRAY, first == '[' ? ']' : ')', depth + 1);
    return parse_scalar(p, depth);
}

int fm_json_parse(fm_json_document *out, const char *text, size_t size, fm_json_dialect dialect)
{
    parser p = {out, text, text + FM_MIN(size, FM_JSON_SIZE_MAX), dialect == FM_JSON_PYTHON};
    out->values.count = out->lines = 0;
    out->cut = out->excessive = false;
    int rc = parse_value(&p, 0);
    out->used = (size_t)(p.at - text);
    if (out->cut && size >= FM_JSON_SIZE_MAX) {
        out->cut = false;
        out->excessive = true;
        return fm_fail(FM_EINPUT, "a JSON value is over the limit of %s",
                       fm_bytes_label(FM_JSON_SIZE_MAX).text);
    }
    return rc;
}

int fm_json_parse_all(fm_json_document *out, const char *text, size_t size, fm_json_dialect dialect)
{
    FM_TRY(fm_json_parse(out, text, size, dialect));
    parser rest = {out, text + out->used, text + size, false};
    skip_space(&rest);
    return rest.at == rest.end ? 0 : refuse(&rest, "the end");
}

int fm_json_read_file(fm_json_document *out, fm_buf *text, const char *path)
{
    fm_input *input;
    FM_TRY(fm_input_open(&input, path));
    fm_buf_clear(text);
    fm_slice chunk;
    int rc = 0;
    while (text->size <= FM_JSON_SIZE_MAX && (rc = fm_input_chunk(&chunk, input)) > 0)
        fm_buf_add(text, chunk.data, chunk.size);
    fm_input_free(input);
    FM_TRY(rc < 0 ? rc : fm_buf_status(text));
    rc = fm_json_parse_all(out, fm_buf_string(text), text->size, FM_JSON_PLAIN);
    return rc < 0 ? fm_fail(rc, "%s, line %zu: %s", path, out->lines + 1, fm_error_message()) : 0;
}

void fm_json_document_free(fm_json_document *document)
{
    FM_RELEASE(&document->values);
}
