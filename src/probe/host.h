/* Host blocks: the allocator that comes after us, which blocks to record, and their record. */
#pragma once

#include "probe/library.h"
#include "probe/sampling.h"

#define FM_EXPORT __attribute__((visibility("default")))

typedef struct fm_allocator {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    int (*posix_memalign)(void **out, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
} fm_allocator;

typedef struct fm_host_state {
    /* Smaller requests may go on by a tail call, which cannot see a failure. It is 0 until the
     * allocator is found, and again once a small request could fail. */
    size_t unchecked_below;
    fm_allocator next;
    bool found;
    /* Until it is set we call nothing of libc's: another interposer may be half started. */
    bool sampling;
    fm_library library; /* the allocator's, whose mappings hold blocks that are counted already */
} fm_host_state;

extern FM_HIDDEN fm_host_state fm_host;

/* Whether a recorded block may be at an address. Every free reads it, so it is bits: one cache line
 * covers 16 KiB of heap. A forked child keeps its parent's. */
enum {
    FM_FILTER_SLOTS = 1 << 20
};
extern FM_HIDDEN uint64_t fm_host_filter[FM_FILTER_SLOTS / 64];

FM_INLINE size_t fm_host_slot(const void *block)
{
    return (uintptr_t)block / 32 % FM_FILTER_SLOTS;
}

/* Keeps a block off the fast paths for good. */
void fm_host_pin(const void *block);

/* The fast paths. These two say that a call needs nothing but forwarding. */
FM_INLINE bool fm_host_skips_request(size_t size)
{
    return FM_LIKELY(size < fm_host.unchecked_below) &&
           FM_LIKELY((fm_thread.countdown -= (int64_t)size) >= 0);
}

FM_INLINE bool fm_host_skips_free(const void *block)
{
    size_t slot = fm_host_slot(block);
    return FM_LIKELY(!(fm_host_filter[slot / 64] >> slot % 64 & 1));
}

/* Finds the allocator. False while the calling thread is in the middle of that. */
bool fm_host_find_allocator(void);

FM_INLINE bool fm_host_ready(void)
{
    return FM_LIKELY(__atomic_load_n(&fm_host.found, __ATOMIC_ACQUIRE)) || fm_host_find_allocator();
}

/* A sanitiser must see each call as it was made, and would take our lock's work for a race. */
static inline bool fm_host_is_sanitized(void)
{
    return fm_library_function("__sanitizer_print_stack_trace", NULL, FM_SEARCH_ALL) != NULL;
}

/* Gives the calling thread a sequence of samples of its own. */
void fm_host_reseed(void);
/* Turns the tail calls off if an rlimit could refuse a small request. */
void fm_host_check_limits(void);

typedef struct fm_request {
    size_t size;
    uintptr_t caller;
    bool recorded;
} fm_request;

/* Says whether the countdown, which has run out, ended in a sample; and starts the next. */
bool fm_host_sample(void);

/* Follows a false fm_host_skips_request(), and comes before the call to the allocator. */
FM_INLINE fm_request fm_host_begin(size_t size, uintptr_t caller)
{
    bool picked = size >= FM_EXACT_BYTES;
    if (!picked) {
        if (fm_thread.countdown >= 0)
            fm_thread.countdown -= (int64_t)size;
        picked = fm_thread.countdown < 0 && fm_host_sample();
    }
    /* An allocator may build one call on another, which must not count the block again. */
    fm_request request = {size, caller, picked && !fm_thread.busy};
    if (request.recorded)
        fm_thread.busy = true;
    return request;
}

void fm_host_record(void *block, size_t size, uintptr_t caller);
void fm_host_refuse(size_t size, uintptr_t caller);

/* Comes after that call. `refused` says that it failed for want of memory. */
FM_INLINE void *fm_host_finish(fm_request request, void *block, bool refused)
{
    if (request.recorded)
        fm_thread.busy = false;
    if (refused)
        fm_host_refuse(request.size, request.caller);
    else if (request.recorded && block)
        fm_host_record(block, request.size, request.caller);
    return block;
}

/* Records a free. It comes first, or another thread could be given the address in between. Returns
 * what fm_host_restore() needs to undo it, or 0 if the block was not recorded. */
uint64_t fm_host_retire(void *block);
void fm_host_restore(void *block, uint64_t retired);

/* malloc, or with an alignment posix_memalign, on behalf of `caller`. The first follows a false
 * fm_host_skips_request(); the second makes that test itself. */
void *fm_host_malloc(size_t size, uintptr_t caller);
int fm_host_aligned(void **out, size_t alignment, size_t size, uintptr_t caller);
/* Follows a false fm_host_skips_free(). */
void fm_host_free(void *block);

/* Settles how `new` and `delete` are served, before the program can load more libraries. */
void fm_operators_init(void);
/* Finds the next mmap, munmap and mremap. Until then ours call the kernel. */
void fm_mappings_init(void);
void fm_waits_init(void);
