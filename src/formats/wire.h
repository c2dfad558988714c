/* Varints and strings: the primitives of the capture format. */
#pragma once

#include <string.h>

#include "base/buf.h"

static inline uint64_t fm_zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t fm_unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}

static inline void fm_wire_put(fm_buf *out, uint64_t value)
{
    char *room = fm_buf_room(out, 10);
    if (!room)
        return;
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        room[size++] = (char)(value | 0x80);
    room[size++] = (char)value;
    fm_buf_commit(out, size);
}

/* Sizes are mostly multiples of 512 bytes, a page or a MiB: the low two bits say which. */
static const int fm_wire_shifts[] = {0, 9, 12, 20};

/* `bytes` is within twice FM_BYTES_MAX of zero. */
static inline void fm_wire_put_bytes(fm_buf *out, int64_t bytes)
{
    unsigned unit = 3;
    while (bytes % ((int64_t)1 << fm_wire_shifts[unit]))
        unit--;
    fm_wire_put(out, fm_zigzag(bytes / ((int64_t)1 << fm_wire_shifts[unit])) << 2 | unit);
}

static inline void fm_wire_put_sized(fm_buf *out, const void *data, size_t size)
{
    fm_wire_put(out, size);
    fm_buf_add(out, data, size);
}

/* Reading past the end gives zeros and sets `bad`, so a caller checks once. */
typedef struct fm_wire {
    const unsigned char *next, *end;
    bool bad;
} fm_wire;

static inline fm_wire fm_wire_over(const void *data, size_t size)
{
    const unsigned char *bytes = size ? data : (const void *)"";
    return (fm_wire){bytes, bytes + size, false};
}

static inline size_t fm_wire_left(const fm_wire *in)
{
    return in->bad ? 0 : (size_t)(in->end - in->next);
}

static inline uint64_t fm_wire_get(fm_wire *in)
{
    if (in->next < in->end && *in->next < 0x80)
        return *in->next++;
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && in->next < in->end; shift += 7) {
        unsigned char byte = *in->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->bad = true;
    return 0;
}

/* The result is within 2^61 of zero, so that two can be added. */
static inline int64_t fm_wire_get_bytes(fm_wire *in)
{
    uint64_t coded = fm_wire_get(in);
    int shift = fm_wire_shifts[coded & 3];
    if (coded >> 2 > UINT64_MAX >> (shift + 2)) {
        in->bad = true;
        return 0;
    }
    return fm_unzigzag(coded >> 2) * ((int64_t)1 << shift);
}

static inline fm_wire fm_wire_take(fm_wire *in, uint64_t size)
{
    if (size > fm_wire_left(in)) {
        in->bad = true;
        return (fm_wire){in->next, in->next, true};
    }
    in->next += size;
    return (fm_wire){in->next - size, in->next, false};
}

static inline fm_wire fm_wire_get_sized(fm_wire *in)
{
    return fm_wire_take(in, fm_wire_get(in));
}
