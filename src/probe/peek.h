/* Reading memory that another thread may free at any moment. */
#pragma once

#include <string.h>

#include "probe/thread.h"

/* Copies through the kernel, so a bad address gives false and no fault. Takes a microsecond. */
bool fm_peek(void *out, uintptr_t address, size_t size);

/* What the calling thread itself keeps alive is not `foreign`, and is copied directly. */
FM_INLINE bool fm_read(void *out, uintptr_t address, size_t size, bool foreign)
{
    if (foreign)
        return fm_peek(out, address, size);
    memcpy(out, (const void *)address, size);
    return true;
}

/* The pointer at `address`, or 0 if it cannot be read. */
FM_INLINE uintptr_t fm_read_word(uintptr_t address, bool foreign)
{
    uintptr_t word;
    return fm_read(&word, address, sizeof word, foreign) ? word : 0;
}

/* Fields of a structure that is known only by its offsets. */
FM_INLINE uintptr_t fm_word_at(const void *object, size_t offset)
{
    return fm_read_word((uintptr_t)object + offset, false);
}

FM_INLINE int32_t fm_int_at(const void *object, size_t offset)
{
    int32_t value;
    memcpy(&value, (const char *)object + offset, sizeof value);
    return value;
}
