/* Every operator new and delete.
 *
 * The C++ runtimes build these on malloc, and jemalloc and tcmalloc serve both from one heap. With
 * any of them, or with none loaded yet, we go straight to the next malloc and free, and leave to
 * the runtime only a `new` that fails: it runs the handler and throws. If the program replaces an
 * operator, the others must keep reaching that one, so every call is forwarded as it is.
 */
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "probe/host.h"

/* Each operator's symbol, and which of its arguments is the alignment. Each array form follows its
 * plain one. */
#define NEW_OPERATORS(X)                                                                           \
    X(_Znwm, 0)                                                                                    \
    X(_Znam, 0)                                                                                    \
    X(_ZnwmRKSt9nothrow_t, 0)                                                                      \
    X(_ZnamRKSt9nothrow_t, 0)                                                                      \
    X(_ZnwmSt11align_val_t, second)                                                                \
    X(_ZnamSt11align_val_t, second)                                                                \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, second) X(_ZnamSt11align_val_tRKSt9nothrow_t, second)

/* clang-format off */
#define DELETE_OPERATORS(X) \
    X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) \
    X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) \
    X(_ZdaPvmSt11align_val_t) X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

#define INDEX(symbol, ...) INDEX##symbol,
#define NAME(symbol, ...) #symbol,

enum {
    NEW_OPERATORS(INDEX) DELETE_OPERATORS(INDEX) OPERATOR_COUNT
};
static const char *const names[] = {NEW_OPERATORS(NAME) DELETE_OPERATORS(NAME)};

/* No operator has more than three arguments, and all travel in integer registers. Passing on three
 * registers therefore serves every one of them. */
typedef void *new_operator(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_operator(void *block, uintptr_t second, uintptr_t third);

static enum {
    UNDECIDED,
    THROUGH_MALLOC,
    FORWARDED
} mode;

static void *next_operators[OPERATOR_COUNT];

static void *find_in_runtime(const char *name)
{
    void *function = fm_library_function(name, "libstdc++", FM_SEARCH_AFTER_US);
    return function ? function : fm_library_function(name, "libc++", FM_SEARCH_AFTER_US);
}

void fm_operators_init(void)
{
    if (__atomic_load_n(&mode, __ATOMIC_ACQUIRE) != UNDECIDED || !fm_host_ready())
        return;
    fm_library allocator = {0};
    fm_library_at(&allocator, (uintptr_t)fm_host.next.malloc);
    bool replaced =
        fm_library_function("malloc", NULL, FM_SEARCH_BEFORE_US) || fm_host_is_sanitized();
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        void *next = next_operators[i] = fm_library_function(names[i], NULL, FM_SEARCH_AFTER_US);
        replaced = replaced || fm_library_function(names[i], NULL, FM_SEARCH_BEFORE_US) ||
                   (next && next != find_in_runtime(names[i]) &&
                    !fm_library_holds(&allocator, (uintptr_t)next));
    }
    __atomic_store_n(&mode, replaced ? FORWARDED : THROUGH_MALLOC, __ATOMIC_RELEASE);
}

/* What `caller` would have reached without us. A runtime that came after the program's start is
 * local to the libraries that need it, and may even be linked into one of them. */
static void *next_operator(int index, uintptr_t caller)
{
    void *function = next_operators[index];
    fm_library library;
    if (!function && mode == THROUGH_MALLOC && fm_library_at(&library, caller) &&
        strrchr(library.path, '/'))
        function =
            fm_library_function(names[index], strrchr(library.path, '/') + 1, FM_SEARCH_AFTER_US);
    if (!function && (function = find_in_runtime(names[index])) && mode == FORWARDED)
        next_operators[index] = function; /* the runtimes are never unloaded */
    if (!function && !(function = fm_library_function(names[index], NULL, FM_SEARCH_AFTER_US)))
        abort(); /* without us the caller would not have loaded */
    return function;
}

static bool goes_through_malloc(void)
{
    fm_operators_init();
    return mode == THROUGH_MALLOC;
}

/* An exception may unwind through this, so no guard or lock is held. */
static FM_OUTLINE void *retry_new(size_t size, uintptr_t second, uintptr_t third, int index,
                                  uintptr_t caller)
{
    /* The runtime's array forms would only jump back to our plain ones. */
    new_operator *retry = next_operator(index - index % 2, caller);
    fm_thread.retrier = (uintptr_t)retry;
    return retry(size, second, third);
}

static FM_OUTLINE void *watched_new(size_t size, uintptr_t second, uintptr_t third, int index,
                                    size_t alignment, uintptr_t caller)
{
    if (!FM_LIKELY(mode == THROUGH_MALLOC) && !goes_through_malloc())
        return ((new_operator *)next_operator(index, caller))(size, second, third);
    void *block = NULL;
    if (!alignment)
        block = fm_host_malloc(size, caller);
    else if (fm_host_aligned(&block, FM_MAX(alignment, sizeof block), size, caller) != 0)
        block = NULL;
    return block ? block : retry_new(size, second, third, index, caller);
}

static FM_OUTLINE void watched_delete(void *block, uintptr_t second, uintptr_t third, int index,
                                      uintptr_t caller)
{
    if (goes_through_malloc())
        fm_host_free(block);
    else
        ((delete_operator *)next_operator(index, caller))(block, second, third);
}

#define DEFINE_NEW(symbol, alignment)                                                              \
    FM_EXPORT void *symbol(size_t size, uintptr_t second, uintptr_t third)                         \
    {                                                                                              \
        if (!(alignment) && FM_LIKELY(mode == THROUGH_MALLOC) && fm_host_skips_request(size)) {    \
            void *block = fm_host.next.malloc(size);                                               \
            if (FM_LIKELY(block))                                                                  \
                return block;                                                                      \
        }                                                                                          \
        return watched_new(size, second, third, INDEX##symbol, alignment, FM_CALLER);              \
    }

#define DEFINE_DELETE(symbol)                                                                      \
    FM_EXPORT void symbol(void *block, uintptr_t second, uintptr_t third)                          \
    {                                                                                              \
        if (FM_LIKELY(mode == THROUGH_MALLOC) && fm_host_skips_free(block))                        \
            fm_host.next.free(block);                                                              \
        else                                                                                       \
            watched_delete(block, second, third, INDEX##symbol, FM_CALLER);                        \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
