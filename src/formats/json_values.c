/* The values of json_reader.h as text and numbers, and as JSON again. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "formats/encoding.h"
#include "formats/json_reader.h"

bool fm_json_is(const fm_json_value *value, const char *text)
{
    return fm_json_has(value, FM_JSON_STRING) && value->size == strlen(text) &&
           memcmp(value->text, text, value->size) == 0;
}

const fm_json_value *fm_json_member(const fm_json_value *object, const char *key)
{
    if (!fm_json_has(object, FM_JSON_OBJECT))
        return NULL;
    size_t size = strlen(key);
    FM_JSON_EACH(name, object)
    if (name->size == size && memcmp(name->text, key, size) == 0)
        return name + 1;
    return NULL;
}

static uint32_t take_hex(const char **at, const char *end, int digits)
{
    uint32_t code = 0;
    for (; digits > 0; digits--, ++*at) {
        int c = *at < end ? **at | 32 : 0;
        if (!(c >= '0' && c <= '9') && !(c >= 'a' && c <= 'f'))
            return FM_REPLACEMENT;
        code = code << 4 | (uint32_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    }
    return code;
}

/* `at` is just after the backslash. Returns where the escape ends. */
static const char *add_escape(fm_buf *out, const char *at, const char *end)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    char letter = *at++;
    if (letter != 'u' && letter != 'U' && letter != 'x') {
        const char *known = memchr(letters, letter, sizeof letters - 1);
        fm_buf_add(out, known ? &controls[known - letters] : &letter, 1);
        return at;
    }
    uint32_t code = take_hex(&at, end, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (code >> 10 == 0xd800 >> 10 && end - at >= 6 && at[0] == '\\' && at[1] == 'u') {
        const char *after = at + 2;
        uint32_t low = take_hex(&after, end, 4);
        if (low >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            at = after;
        }
    }
    fm_encoding_put(out, code ? code : FM_REPLACEMENT);
    return at;
}

const char *fm_json_string(fm_buf *scratch, const fm_json_value *value)
{
    if (!fm_json_has(value, FM_JSON_STRING) && !fm_json_has(value, FM_JSON_NUMBER))
        return NULL;
    fm_buf_clear(scratch);
    const char *at = value->text, *end = at + value->size;
    for (const char *slash;
         value->escaped && (slash = memchr(at, '\\', (size_t)(end - at))) && slash + 1 < end;) {
        fm_buf_add(scratch, at, (size_t)(slash - at));
        at = add_escape(scratch, slash + 1, end);
    }
    fm_buf_add(scratch, at, (size_t)(end - at));
    return fm_buf_string(scratch);
}

/* digits x 10^exponent. Read by hand, as strtod() follows the job's locale. */
typedef struct decimal {
    uint64_t digits;
    int exponent;
    bool negative;
} decimal;

static bool read_decimal(decimal *out, const fm_json_value *value)
{
    if ((!fm_json_has(value, FM_JSON_NUMBER) && !fm_json_has(value, FM_JSON_STRING)) ||
        value->size == 0 || value->size > 400)
        return false;
    const char *at = value->text, *end = at + value->size;
    decimal number = {.negative = *at == '-'};
    bool any = false, fraction = false;
    for (at += number.negative; at < end; at++) {
        if (*at >= '0' && *at <= '9') {
            bool fits = number.digits < 1000000000000000000;
            if (fits)
                number.digits = number.digits * 10 + (uint64_t)(*at - '0');
            number.exponent += !fits - fraction;
            any = true;
        } else if (*at == '.' && !fraction) {
            fraction = true;
        } else {
            break;
        }
    }
    if (end - at >= 2 && (*at | 32) == 'e') {
        int sign = at[1] == '-' ? -1 : 1, power = 0;
        at += end - at > 2 && (at[1] == '-' || at[1] == '+') ? 2 : 1;
        for (; at < end && *at >= '0' && *at <= '9' && power < 1000; at++)
            power = power * 10 + (*at - '0');
        number.exponent += sign * power;
    }
    *out = number;
    return any && at == end;
}

bool fm_json_to_real(double *out, const fm_json_value *value)
{
    decimal number;
    if (!read_decimal(&number, value))
        return false;
    char text[48];
    snprintf(text, sizeof text, "%s%llue%d", number.negative ? "-" : "",
             (unsigned long long)number.digits, number.exponent);
    *out = strtod(text, NULL);
    return isfinite(*out);
}

bool fm_json_to_integer(int64_t *out, const fm_json_value *value)
{
    decimal number;
    if (!read_decimal(&number, value))
        return false;
    for (; number.exponent < 0 && number.digits % 10 == 0; number.exponent++)
        number.digits /= 10;
    for (; number.exponent > 0 && number.digits <= INT64_MAX / 10; number.exponent--)
        number.digits *= 10;
    if (number.exponent != 0 || number.digits > INT64_MAX)
        return false;
    *out = number.negative ? -(int64_t)number.digits : (int64_t)number.digits;
    return true;
}

int64_t fm_json_count(const fm_json_value *object, const char *key)
{
    int64_t count;
    return fm_json_to_integer(&count, fm_json_member(object, key)) && count >= 0 ? count
                                                                                 : FM_UNKNOWN;
}

void fm_json_quote(fm_buf *out, const char *text, size_t size)
{
    const char *run = text, *end = text + size;
    fm_buf_add(out, "\"", 1);
    while (text < end) {
        const char *start = text;
        uint32_t code = (uint8_t)*text < 0x80 ? (uint8_t)*text++ : fm_text_next(&text);
        if (code >= ' ' && code != '"' && code != '\\' && code < 0x80)
            continue;
        /* Line separators are escaped too: some readers split lines on them. */
        if (code >= 0xa0 && code != FM_REPLACEMENT && code != 0x2028 && code != 0x2029)
            continue;
        fm_buf_add(out, run, (size_t)(start - run));
        if (code == '"' || code == '\\' || code == '\n')
            fm_buf_text(out, code == '"' ? "\\\"" : code == '\\' ? "\\\\" : "\\n");
        else
            fm_buf_printf(out, "\\u%04x", code);
        run = text;
    }
    fm_buf_add(out, run, (size_t)(text - run));
    fm_buf_add(out, "\"", 1);
}

static void break_line(fm_buf *out, int level)
{
    if (level >= 0)
        fm_buf_text(out, "\n");
    for (int i = 0; i < level; i++)
        fm_buf_text(out, "  ");
}

static bool precedes(const fm_json_value *a, const fm_json_value *b)
{
    int order = memcmp(a->text, b->text, FM_MIN(a->size, b->size));
    return order ? order < 0 : a->size != b->size ? a->size < b->size : a < b;
}

/* The least key after `last`, which may be NULL. */
static const fm_json_value *next_key(const fm_json_value *object, const fm_json_value *last)
{
    const fm_json_value *least = NULL;
    FM_JSON_EACH(key, object)
    {
        if ((!last || precedes(last, key)) && (!least || precedes(key, least)))
            least = key;
    }
    return least;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth */
static void render(fm_buf *out, fm_buf *scratch, const fm_json_value *value, int level, bool sorted)
{
    if (value->kind == FM_JSON_STRING) {
        const char *text = fm_json_string(scratch, value);
        out->failed |= scratch->failed;
        fm_json_quote(out, text, strlen(text));
        return;
    }
    bool object = value->kind == FM_JSON_OBJECT;
    if (!object && value->kind != FM_JSON_ARRAY) {
        fm_buf_add(out, value->text, value->size);
        return;
    }
    int inner = level < 0 ? level : level + 1;
    fm_buf_text(out, object ? "{" : "[");
    const fm_json_value *item = NULL;
    FM_JSON_EACH(place, value)
    {
        item = object && sorted ? next_key(value, item) : place;
        if (place != value + 1)
            fm_buf_text(out, level < 0 ? ", " : ",");
        break_line(out, inner);
        render(out, scratch, item, inner, sorted);
        if (object) {
            fm_buf_text(out, ": ");
            render(out, scratch, item + 1, inner, sorted);
        }
    }
    if (value->span > 1)
        break_line(out, level);
    fm_buf_text(out, object ? "}" : "]");
}

void fm_json_render(fm_buf *out, const fm_json_value *value, int level)
{
    fm_buf scratch = {0};
    render(out, &scratch, value, level, false);
    fm_buf_free(&scratch);
}

void fm_json_render_sorted(fm_buf *out, const fm_json_value *value)
{
    fm_buf scratch = {0};
    render(out, &scratch, value, 0, true);
    fm_buf_free(&scratch);
}
