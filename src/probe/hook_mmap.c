/* Direct anonymous mappings. Their pages may never be touched, so they have a space of their own;
 * but CPython's arenas are its small objects, and count as allocated. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/cpython.h"
#include "probe/host.h"
#include "probe/tracer.h"

/* An allocator may map memory as it starts, when dlsym must not be called. */
static void *kernel_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, hint, size, (long)protection, (long)flags, (long)fd, offset);
}

static int kernel_munmap(void *start, size_t size)
{
    return (int)syscall(SYS_munmap, start, size);
}

static void *kernel_mremap(void *old, size_t old_size, size_t size, int flags, void *target)
{
    return (void *)syscall(SYS_mremap, old, old_size, size, (long)flags, target);
}

static __typeof__(kernel_mmap) *next_mmap = kernel_mmap;
static __typeof__(kernel_munmap) *next_munmap = kernel_munmap;
static void *(*next_mremap)(void *old, size_t old_size, size_t size, int flags, ...);

void fm_mappings_init(void)
{
    next_mmap = dlsym(RTLD_NEXT, "mmap");
    next_munmap = dlsym(RTLD_NEXT, "munmap");
    next_mremap = dlsym(RTLD_NEXT, "mremap");
}

static uintptr_t end_of(const void *start, size_t size)
{
    uintptr_t page = (uintptr_t)getpagesize();
    return (uintptr_t)start + (size + page - 1) / page * page;
}

static void record(void *start, size_t size, fm_origin origin)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return;
    fm_range range = {(uintptr_t)start, end_of(start, size), fm_tracer_site(&visit, origin)};
    fm_ranges_add(&visit.tracer->ranges, &visit.tracer->writer, range);
    fm_tracer_leave(&visit);
}

/* Returns the site that `start` had, or FM_NONE. */
static uint32_t retire(void *start, size_t size)
{
    fm_visit visit;
    if ((uintptr_t)start % (uintptr_t)getpagesize() || size > (size_t)FM_BYTES_MAX ||
        !fm_tracer_enter(&visit))
        return FM_NONE;
    fm_tracer *tracer = visit.tracer;
    uint32_t site = fm_ranges_site(&tracer->ranges, (uintptr_t)start);
    fm_ranges_remove(&tracer->ranges, &tracer->writer, (uintptr_t)start, end_of(start, size));
    fm_tracer_leave(&visit);
    return site;
}

static void restore(void *start, size_t size, uint32_t site)
{
    fm_visit visit;
    if (site == FM_NONE || !size || !fm_tracer_enter(&visit))
        return;
    fm_ranges_add(&visit.tracer->ranges, &visit.tracer->writer,
                  (fm_range){(uintptr_t)start, end_of(start, size), site});
    fm_tracer_leave(&visit);
}

static void *map(void *hint, size_t size, int protection, int flags, int fd, off_t offset,
                 uintptr_t caller)
{
    void *start = next_mmap(hint, size, protection, flags, fd, offset);
    if (fm_library_holds(&fm_host.library, caller))
        return start;
    /* CPython maps its arenas and the chunks of its frame stack in just this way. */
    bool pythons = flags == (MAP_PRIVATE | MAP_ANONYMOUS) && protection != PROT_NONE &&
                   fm_library_holds(&fm_python.library, caller);
    bool arena = pythons && size == fm_python.arena_bytes;
    if (start == MAP_FAILED) {
        if (arena && errno == ENOMEM)
            fm_host_refuse(size, caller);
    } else if (arena) {
        /* The line that happens to need a new arena stands for all who will fill it. */
        record(start, size, (fm_origin){FM_LEDGER_HOST, FM_LEDGER_SITE_SAMPLED, caller, 0});
    } else if (flags & MAP_ANONYMOUS && protection != PROT_NONE) {
        if (!pythons || size >= FM_EXACT_BYTES)
            record(start, size, (fm_origin){.space = FM_LEDGER_MAPPED, .caller = caller});
    } else if (flags & MAP_FIXED) {
        retire(start, size);
    }
    return start;
}

FM_EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    return map(hint, size, protection, flags, fd, offset, FM_CALLER);
}

FM_EXPORT void *mmap64(void *hint, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return map(hint, size, protection, flags, fd, offset, FM_CALLER);
}

FM_EXPORT int munmap(void *start, size_t size)
{
    if (!fm_library_holds(&fm_host.library, FM_CALLER))
        retire(start, size);
    return next_munmap(start, size);
}

FM_EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    const int keeps_old = 4; /* MREMAP_DONTUNMAP, which older headers lack */
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | keeps_old) ? va_arg(rest, void *) : NULL;
    va_end(rest);

    uint32_t site = retire(old, old_size);
    void *start = next_mremap ? next_mremap(old, old_size, size, flags, target)
                              : kernel_mremap(old, old_size, size, flags, target);
    if (start == MAP_FAILED || flags & keeps_old)
        restore(old, old_size, site);
    /* With no old size it makes a second view of the same pages. */
    if (start != MAP_FAILED && site != FM_NONE && old_size)
        record(start, size, (fm_origin){.space = FM_LEDGER_MAPPED, .caller = FM_CALLER});
    else if (start != MAP_FAILED && flags & MREMAP_FIXED)
        retire(start, size);
    return start;
}
