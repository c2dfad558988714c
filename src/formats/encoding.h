/* The Unicode encodings that Windows tools save text in. iconv would do, but its converters are
 * modules that slim containers leave out. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef struct fm_encoding {
    size_t width; /* of a code unit, in bytes: 1 for UTF-8 and for what is not text */
    bool big_endian;
    size_t mark_size; /* of the byte-order mark */
} fm_encoding;

fm_encoding fm_encoding_detect(const void *head, size_t size);

/* Appends the whole characters of UTF-16 or UTF-32 as UTF-8. Returns the bytes that it used. */
size_t fm_encoding_decode(fm_buf *out, fm_encoding encoding, const void *data, size_t size);

/* Appends one character as UTF-8, or U+FFFD if there is no such character. */
void fm_encoding_put(fm_buf *out, uint32_t character);
