#include "releases.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "collect/statm.h"
#include "probe/imports.h"
#include "probe/library.h"

/* Smaller blocks are not counted, so that threads do not contend for the count. */
#define LEAST_COUNTED (4 * FM_KIB)
#define BYTES_PER_READING FM_MIB
/* Nanoseconds. Little can be touched in this time, and it bounds the cost at a few percent. */
#define READING_GAP 200000

static struct {
    void (*free)(void *block);
    void *(*realloc)(void *block, size_t size);
    int (*munmap)(void *start, size_t size);
    size_t (*size_of)(void *block);
} next;

static atomic_bool on;
static _Alignas(64) atomic_int_least64_t unread, read_at, high = FM_UNKNOWN;

static void before_release(size_t size)
{
    if (size < LEAST_COUNTED || (unread += (int64_t)FM_MIN(size, FM_GIB)) < BYTES_PER_READING)
        return;
    int saved = errno;
    int64_t now = fm_clock_steady();
    if (now - read_at >= READING_GAP) {
        read_at = now;
        unread = 0;
        int64_t resident = fm_statm_read(NULL).resident, seen = high;
        while (resident > seen && !atomic_compare_exchange_weak(&high, &seen, resident)) {
        }
    }
    errno = saved;
}

static void hear_free(void *block)
{
    if (on && block)
        before_release(next.size_of(block));
    next.free(block);
}

static void *hear_realloc(void *block, size_t size)
{
    size_t held = on && block ? next.size_of(block) : 0;
    if (held > size)
        before_release(held - size);
    return next.realloc(block, size);
}

static int hear_munmap(void *start, size_t size)
{
    if (on)
        before_release(size);
    return next.munmap(start, size);
}

static void *own_function(const struct link_map *library, const char *name)
{
    const char *slash = strrchr(library->l_name, '/');
    void *function = fm_library_function(name, slash ? slash + 1 : library->l_name, FM_SEARCH_ALL);
    fm_library owner;
    bool own =
        function && fm_library_at(&owner, (uintptr_t)function) && owner.path == library->l_name;
    return own ? function : NULL;
}

/* Only the allocator that made a block may be asked for its size. The probe is no allocator. */
static void *find_size_function(void)
{
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        if (own_function(library, "free") &&
            !fm_library_named(library->l_name, "libfloodmark-probe"))
            return own_function(library, "malloc_usable_size");
    return NULL;
}

/* A library that is bound to another definition, as under RTLD_DEEPBIND, keeps it. */
static void redirect(const struct link_map *library, const char *symbol, void *from, void *to)
{
    if (from && fm_imports_target(library, symbol) == from)
        fm_imports_redirect(library, symbol, to);
}

static bool hear(const struct link_map *library)
{
    if (library && next.size_of) {
        redirect(library, "free", next.free, hear_free);
        redirect(library, "realloc", next.realloc, hear_realloc);
    }
    if (library)
        redirect(library, "munmap", next.munmap, hear_munmap);
    return library;
}

static void start(void)
{
    fm_library_init();
    next.free = fm_library_function("free", NULL, FM_SEARCH_ALL);
    next.realloc = fm_library_function("realloc", NULL, FM_SEARCH_ALL);
    next.munmap = fm_library_function("munmap", NULL, FM_SEARCH_ALL);
    next.size_of = find_size_function();
    Dl_info unused;
    void *interpreter, *function = fm_library_function("Py_IsInitialized", NULL, FM_SEARCH_ALL);
    if (function && dladdr1(function, &unused, &interpreter, RTLD_DL_LINKMAP))
        hear(interpreter);
}

static int count_loads(struct dl_phdr_info *first, size_t size, void *out)
{
    (void)size;
    *(uint64_t *)out = first->dlpi_adds;
    return 1;
}

void fm_releases_attach(void)
{
    /* libstdc++ frees for every `delete`. */
    static const char *const names[] = {
        "libstdc++.",    "mmap.cpython-",           "_multiarray_umath.", "libc10.",
        "libjax_common", "libtensorflow_framework", "xla_extension.",
    };
    static bool heard[FM_COUNT(names)];
    static uint64_t loads_seen;
    uint64_t loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads == loads_seen)
        return;
    if (!loads_seen)
        start();
    loads_seen = loads;
    for (size_t i = 0; i < FM_COUNT(names); i++)
        heard[i] = heard[i] || hear(fm_imports_library(names[i]));
}

void fm_releases_listen(bool listening)
{
    on = listening;
}

int64_t fm_releases_take_high(void)
{
    /* A mark that opens now must not go without a reading because of an earlier one. */
    read_at = 0;
    return atomic_exchange(&high, FM_UNKNOWN);
}
