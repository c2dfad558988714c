#include "base/buf.h"

#include <stdarg.h>
#include <string.h>

#include "base/vec.h"

char *fm_buf_room(fm_buf *buf, size_t size)
{
    if (size > SIZE_MAX / 4)
        buf->failed = true;
    size_t wanted = buf->size + size + 1;
    if (!buf->failed && wanted > buf->capacity) {
        buf->failed = fm_vec_grow_untouched(&buf->data, &buf->capacity, wanted, 1) < 0;
        if (!buf->failed)
            buf->data[buf->size] = '\0';
    }
    return buf->failed ? NULL : buf->data + buf->size;
}

void fm_buf_commit(fm_buf *buf, size_t size)
{
    buf->size += size;
    buf->data[buf->size] = '\0';
}

void fm_buf_printf(fm_buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = fm_buf_room(buf, length < 0 ? SIZE_MAX : (size_t)length);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
    fm_buf_commit(buf, (size_t)length);
}

const char *fm_buf_string(const fm_buf *buf)
{
    return buf->data ? buf->data : "";
}

int fm_buf_status(const fm_buf *buf)
{
    return buf->failed ? fm_fail_memory() : 0;
}

void fm_buf_clear(fm_buf *buf)
{
    buf->size = 0;
    buf->failed = false;
    if (buf->data)
        buf->data[0] = '\0';
}

void fm_buf_free(fm_buf *buf)
{
    free(buf->data);
    *buf = (fm_buf){0};
}
