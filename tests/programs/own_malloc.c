/* A program with an allocator of its own, which comes before any preloaded one. */
#include "check.h"

static _Alignas(16) char heap[16 * MIB];
static size_t used;

void *malloc(size_t size)
{
    CHECK(size < sizeof heap - used);
    used += (size | 15) + 1;
    return heap + used - (size | 15) - 1;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
    return old ? memmove(malloc(size), old, size) : malloc(size);
}

void free(void *block)
{
    (void)block;
}

int main(void)
{
    return !malloc(MIB); /* NOLINT(clang-analyzer-unix.Malloc) */
}
