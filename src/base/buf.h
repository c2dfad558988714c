/* A growable run of bytes, always followed by a NUL once written to. A zeroed one is empty.
 *
 * Running out of memory sets `failed` and makes later appends do nothing, so a caller appends
 * freely and checks once, with fm_buf_status().
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/error.h"

typedef struct fm_buf {
    char *data;
    size_t size, capacity;
    bool failed;
} fm_buf;

/* Room for `size` more bytes, or NULL. Follow it with fm_buf_commit() of the number used. */
char *fm_buf_room(fm_buf *buf, size_t size);
void fm_buf_commit(fm_buf *buf, size_t size);

/* Inline, because writers add a few constant bytes at a time. */
static inline void fm_buf_add(fm_buf *buf, const void *data, size_t size)
{
    bool fits = !buf->failed && size < buf->capacity - buf->size;
    char *room = fits ? buf->data + buf->size : fm_buf_room(buf, size);
    if (!room)
        return;
    if (size)
        memcpy(room, data, size);
    buf->size += size;
    room[size] = '\0';
}

static inline void fm_buf_text(fm_buf *buf, const char *text)
{
    fm_buf_add(buf, text, strlen(text));
}

FM_PRINTF(2, 3) void fm_buf_printf(fm_buf *buf, const char *format, ...);

/* The content as a string, never NULL. */
const char *fm_buf_string(const fm_buf *buf);
int fm_buf_status(const fm_buf *buf);

/* Empties the buffer and forgets a failure, but keeps its memory. */
void fm_buf_clear(fm_buf *buf);
void fm_buf_free(fm_buf *buf);
