/* The malloc family. Each call goes on to the next allocator, whose blocks we never alter. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "probe/host.h"

/* Serves a free that comes before any allocation, so that the fast path needs no test for that. */
fm_host_state fm_host = {.next.free = fm_host_free};

/* dlsym may allocate while it finds the allocator. Those blocks come from here and stay here. */
static _Alignas(16) char early_pool[4096];
static size_t early_used;

static void *early_allocate(size_t size)
{
    size_t taken = size < sizeof early_pool ? (size | 15) + 1 : sizeof early_pool + 1;
    size_t offset = __atomic_fetch_add(&early_used, taken, __ATOMIC_RELAXED);
    if (offset + taken > sizeof early_pool) {
        errno = ENOMEM;
        return NULL;
    }
    fm_host_pin(early_pool + offset);
    return early_pool + offset;
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_pool < sizeof early_pool;
}

/* Threads that race here all store the same values. */
bool fm_host_find_allocator(void)
{
    if (fm_thread.busy)
        return false;
    fm_thread.busy = true;
    int saved_errno = errno;
    fm_allocator *next = &fm_host.next;
    next->free = dlsym(RTLD_NEXT, "free");
    next->malloc = dlsym(RTLD_NEXT, "malloc");
    next->calloc = dlsym(RTLD_NEXT, "calloc");
    next->realloc = dlsym(RTLD_NEXT, "realloc");
    next->posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next->aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next->memalign = dlsym(RTLD_NEXT, "memalign");
    next->valloc = dlsym(RTLD_NEXT, "valloc");
    next->pvalloc = dlsym(RTLD_NEXT, "pvalloc");
    __atomic_store_n(&fm_host.found, true, __ATOMIC_RELEASE);
    __atomic_store_n(&fm_host.unchecked_below, FM_EXACT_BYTES, __ATOMIC_RELEASE);
    errno = saved_errno;
    fm_thread.busy = false;
    return true;
}

FM_OUTLINE void *fm_host_malloc(size_t size, uintptr_t caller)
{
    if (!fm_host_ready())
        return early_allocate(size);
    fm_request request = fm_host_begin(size, caller);
    void *block = fm_host.next.malloc(size);
    return fm_host_finish(request, block, !block && size);
}

FM_EXPORT void *malloc(size_t size)
{
    if (fm_host_skips_request(size))
        return fm_host.next.malloc(size);
    return fm_host_malloc(size, FM_CALLER);
}

FM_OUTLINE void fm_host_free(void *block)
{
    if (!block || is_early(block) || !fm_host_ready())
        return;
    fm_host_retire(block);
    fm_host.next.free(block);
}

FM_EXPORT void free(void *block)
{
    if (fm_host_skips_free(block))
        fm_host.next.free(block);
    else
        fm_host_free(block);
}

/* A product that overflows is a request for more than there can be. */
static size_t product(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static FM_OUTLINE void *watched_calloc(size_t count, size_t size, uintptr_t caller)
{
    if (!fm_host_ready())
        return early_allocate(product(count, size));
    fm_request request = fm_host_begin(product(count, size), caller);
    void *block = fm_host.next.calloc(count, size);
    return fm_host_finish(request, block, !block && request.size);
}

FM_EXPORT void *calloc(size_t count, size_t size)
{
    if (fm_host_skips_request(product(count, size)))
        return fm_host.next.calloc(count, size);
    return watched_calloc(count, size, FM_CALLER);
}

/* A resized block counts as freed and allocated anew, by the line that resized it. */
static FM_OUTLINE void *watched_realloc(void *old, size_t size, uintptr_t caller)
{
    if (is_early(old) || !fm_host_ready()) {
        void *block = fm_host_malloc(size, caller);
        if (block && is_early(old))
            memmove(block, old,
                    FM_MIN(size, (size_t)(early_pool + sizeof early_pool - (char *)old)));
        return block;
    }
    uint64_t retired = fm_host_skips_free(old) ? 0 : fm_host_retire(old);
    fm_request request = fm_host_begin(size, caller);
    void *block = fm_host.next.realloc(old, size);
    fm_host_finish(request, block, false);
    if (!block && size) {
        fm_host_restore(old, retired);
        fm_host_refuse(size, caller);
    }
    return block;
}

FM_INLINE void *resize(void *old, size_t size, uintptr_t caller)
{
    if (fm_host_skips_free(old) && fm_host_skips_request(size))
        return fm_host.next.realloc(old, size);
    return watched_realloc(old, size, caller);
}

FM_EXPORT void *realloc(void *old, size_t size)
{
    return resize(old, size, FM_CALLER);
}

FM_EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    return resize(old, product(count, size), FM_CALLER);
}

int fm_host_aligned(void **out, size_t alignment, size_t size, uintptr_t caller)
{
    if (fm_host_skips_request(size))
        return fm_host.next.posix_memalign(out, alignment, size);
    if (!fm_host_ready())
        return ENOMEM;
    fm_request request = fm_host_begin(size, caller);
    int error = fm_host.next.posix_memalign(out, alignment, size);
    fm_host_finish(request, error ? NULL : *out, error == ENOMEM);
    return error;
}

FM_EXPORT int posix_memalign(void **out, size_t alignment, size_t size)
{
    return fm_host_aligned(out, alignment, size, FM_CALLER);
}

/* These are rare enough to need no fast path. A bad alignment fails too, but not with ENOMEM. */
#define RETURN_WATCHED(call)                                                                       \
    do {                                                                                           \
        if (!fm_host_ready())                                                                      \
            return NULL;                                                                           \
        fm_request request = fm_host_begin(size, FM_CALLER);                                       \
        void *block = fm_host.next.call;                                                           \
        return fm_host_finish(request, block, !block && errno == ENOMEM);                          \
    } while (0)

FM_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    RETURN_WATCHED(aligned_alloc(alignment, size));
}

FM_EXPORT void *memalign(size_t alignment, size_t size)
{
    RETURN_WATCHED(memalign(alignment, size));
}

FM_EXPORT void *valloc(size_t size)
{
    RETURN_WATCHED(valloc(size));
}

FM_EXPORT void *pvalloc(size_t size)
{
    RETURN_WATCHED(pvalloc(size));
}

/* C23's sized frees, which a newer glibc or jemalloc would otherwise serve unseen. */
FM_EXPORT void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

FM_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    free(block);
}
