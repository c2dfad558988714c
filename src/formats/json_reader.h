/* Parses one JSON value in memory into a flat list that points into the text.
 *
 * It takes what Python writes and yajl refuses: NaN and Infinity, and on request the repr() of a
 * dict. It only ever reads data.
 */
#pragma once

#include "base/buf.h"
#include "base/units.h"
#include "base/vec.h"

#define FM_JSON_DEPTH_MAX 128
#define FM_JSON_SIZE_MAX ((size_t)16 << 20)

typedef enum fm_json_kind {
    FM_JSON_NULL,
    FM_JSON_FALSE,
    FM_JSON_TRUE,
    FM_JSON_NUMBER,
    FM_JSON_STRING,
    FM_JSON_ARRAY,
    FM_JSON_OBJECT,
} fm_json_kind;

/* A container is followed by its content; an object's is each key and then its value. */
typedef struct fm_json_value {
    const char *text; /* a string's is without its quotes */
    uint32_t size;
    uint32_t span; /* itself and its content; 0 if the parse stopped inside it */
    fm_json_kind kind;
    bool escaped;
} fm_json_value;

/* A zeroed one is empty, and one can be used again and again. */
typedef struct fm_json_document {
    FM_VEC(fm_json_value) values; /* the root first; after a failure, as far as it got */
    size_t used, lines;           /* the bytes and line ends up to the value's end, or the fault */
    bool cut;                     /* the text ended inside the value */
    bool excessive;               /* the value is past a limit */
} fm_json_document;

typedef enum fm_json_dialect {
    FM_JSON_PLAIN,
    FM_JSON_PYTHON, /* also 'text', True, False, None, tuples, any key, and np.float32(0.5) */
} fm_json_dialect;

/* Parses the value at the start of `text`. FM_EINPUT gives the cause, but not the place. */
int fm_json_parse(fm_json_document *out, const char *text, size_t size, fm_json_dialect dialect);
/* The same, where nothing but white space may follow. */
int fm_json_parse_all(fm_json_document *out, const char *text, size_t size,
                      fm_json_dialect dialect);
/* The same for a file, which it reads into `text`. FM_EINPUT names the place too. */
int fm_json_read_file(fm_json_document *out, fm_buf *text, const char *path);
void fm_json_document_free(fm_json_document *document);

/* Declares `item`: each item of an array, or each key of an object, whose value is `item + 1`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator */
#define FM_JSON_EACH(item, container)                                                              \
    for (const fm_json_value *item = (container) + 1; item < (container) + (container)->span;      \
         item += (container)->kind == FM_JSON_OBJECT ? 1 + item[1].span : item->span)
/* NOLINTEND(bugprone-macro-parentheses) */

/* All of these take NULL, for a value that is absent. */
static inline bool fm_json_has(const fm_json_value *value, fm_json_kind kind)
{
    return value && value->kind == kind;
}

bool fm_json_is(const fm_json_value *value, const char *text);
const fm_json_value *fm_json_member(const fm_json_value *object, const char *key);

/* Replaces `scratch` with a string's or a number's text and returns it; otherwise NULL. */
const char *fm_json_string(fm_buf *scratch, const fm_json_value *value);

/* Whether it is a finite number, or a string that holds one. */
bool fm_json_to_real(double *out, const fm_json_value *value);
/* The same for a whole number, exactly, however it is spelt: 3, 3.0, 3e0 or "3". */
bool fm_json_to_integer(int64_t *out, const fm_json_value *value);
/* An object's whole number that is not negative, else FM_UNKNOWN. */
int64_t fm_json_count(const fm_json_value *object, const char *key);

/* Appends `size` bytes as a JSON string. Bytes that are not UTF-8 give U+FFFD. `text[size]` must
 * be readable, and not in the middle of a character. */
void fm_json_quote(fm_buf *out, const char *text, size_t size);

/* Appends the value as JSON: on one line if `level` is negative, else indented as if it were
 * nested that deep. */
void fm_json_render(fm_buf *out, const fm_json_value *value, int level);
/* The same, indented, with each object's keys in order. It is slow for objects of many keys. */
void fm_json_render_sorted(fm_buf *out, const fm_json_value *value);
