#include "formats/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "base/text.h"
#include "base/units.h"

static void emit(void *out, const char *text, size_t size)
{
    fm_buf_add(out, text, size);
}

void fm_json_open(fm_json *json, fm_buf *out, bool indent)
{
    *json = (fm_json){.out = out, .generator = yajl_gen_alloc(NULL)};
    out->failed |= !json->generator;
    if (!json->generator)
        return;
    yajl_gen_config(json->generator, yajl_gen_print_callback, emit, out);
    yajl_gen_config(json->generator, yajl_gen_beautify, indent);
    yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
}

int fm_json_close(fm_json *json)
{
    if (json->generator)
        yajl_gen_free(json->generator);
    fm_buf_free(&json->scratch);
    return fm_buf_status(json->out);
}

static void check(fm_json *json, yajl_gen_status status)
{
    json->out->failed |= status != yajl_gen_status_ok;
}

static void put_string(fm_json *json, const char *text)
{
    fm_buf *valid = &json->scratch;
    fm_buf_clear(valid);
    const char *run = text;
    while (*text) {
        const char *start = text;
        if (fm_text_next(&text) == FM_REPLACEMENT) {
            fm_buf_add(valid, run, (size_t)(start - run));
            fm_buf_text(valid, "\xef\xbf\xbd");
            run = text;
        }
    }
    fm_buf_text(valid, run);
    json->out->failed |= valid->failed;
    check(json, yajl_gen_string(json->generator, (const void *)fm_buf_string(valid), valid->size));
}

/* Writes the key, and says whether to go on. */
static bool begin(fm_json *json, const char *key)
{
    if (key && !json->out->failed)
        put_string(json, key);
    return !json->out->failed;
}

void fm_json_object(fm_json *json, const char *key)
{
    if (begin(json, key))
        check(json, yajl_gen_map_open(json->generator));
}

void fm_json_object_end(fm_json *json)
{
    if (begin(json, NULL))
        check(json, yajl_gen_map_close(json->generator));
}

void fm_json_array(fm_json *json, const char *key)
{
    if (begin(json, key))
        check(json, yajl_gen_array_open(json->generator));
}

void fm_json_array_end(fm_json *json)
{
    if (!begin(json, NULL))
        return;
    fm_buf *out = json->out;
    bool empty = out->size >= 2 && memcmp(out->data + out->size - 2, "[\n", 2) == 0;
    size_t opened = out->size - 1;
    check(json, yajl_gen_array_close(json->generator));
    if (empty && !out->failed) { /* yajl spreads "[]" over three lines */
        out->size = opened;
        fm_buf_text(out, "]");
    }
}

void fm_json_text(fm_json *json, const char *key, const char *text)
{
    if (!begin(json, key))
        return;
    if (text)
        put_string(json, text);
    else
        check(json, yajl_gen_null(json->generator));
}

void fm_json_known(fm_json *json, const char *key, int64_t value)
{
    if (!fm_known(value))
        fm_json_text(json, key, NULL);
    else
        fm_json_integer(json, key, value);
}

void fm_json_integer(fm_json *json, const char *key, int64_t value)
{
    if (begin(json, key))
        check(json, yajl_gen_integer(json->generator, value));
}

void fm_json_real(fm_json *json, const char *key, double value)
{
    /* printf() takes its decimal mark from the job's locale. */
    char number[48], *end = number;
    snprintf(number, sizeof number, "%#.17g", value);
    for (const char *at = number; *at; at++)
        if (strchr("0123456789+-e", *at))
            *end++ = *at;
        else if (end == number || end[-1] != '.')
            *end++ = '.';
    if (end > number && end[-1] == '.')
        *end++ = '0';
    if (!isfinite(value))
        fm_json_text(json, key, NULL);
    else if (begin(json, key))
        check(json, yajl_gen_number(json->generator, number, (size_t)(end - number)));
}

void fm_json_seconds(fm_json *json, const char *key, int64_t ns)
{
    char number[32];
    snprintf(number, sizeof number, "%" PRId64 ".%06d", ns / FM_SECOND,
             (int)(ns % FM_SECOND / 1000));
    if (!fm_known(ns))
        fm_json_text(json, key, NULL);
    else if (begin(json, key))
        check(json, yajl_gen_number(json->generator, number, strlen(number)));
}

void fm_json_flag(fm_json *json, const char *key, bool value)
{
    if (begin(json, key))
        check(json, yajl_gen_bool(json->generator, value));
}
