/* Writes JSON. `key` names a member of an object, and is NULL elsewhere.
 *
 * A failure sticks to the output buffer, so a caller checks once, at fm_json_close().
 */
#pragma once

#include "base/buf.h"

typedef struct fm_json {
    fm_buf *out;
    void *generator;
    fm_buf scratch;
} fm_json;

void fm_json_open(fm_json *json, fm_buf *out, bool indent);
int fm_json_close(fm_json *json);

void fm_json_object(fm_json *json, const char *key);
void fm_json_object_end(fm_json *json);
void fm_json_array(fm_json *json, const char *key);
void fm_json_array_end(fm_json *json);

/* NULL gives null, and bytes that are not UTF-8 give U+FFFD. */
void fm_json_text(fm_json *json, const char *key, const char *text);
/* FM_UNKNOWN gives null. */
void fm_json_known(fm_json *json, const char *key, int64_t value);
void fm_json_integer(fm_json *json, const char *key, int64_t value);
/* NaN and the infinities give null. */
void fm_json_real(fm_json *json, const char *key, double value);
/* Nanoseconds, written as seconds to the microsecond. FM_UNKNOWN gives null. */
void fm_json_seconds(fm_json *json, const char *key, int64_t ns);
void fm_json_flag(fm_json *json, const char *key, bool value);
