/* The process's loaded libraries, read from the loader's own list.
 *
 * dlopen and dlsym would allocate, overwrite the job's dlerror() and wait for any library that is
 * being loaded; and RTLD_NEXT does not see what Python loads, which is local.
 */
#pragma once

#include "probe/thread.h"

typedef struct fm_library {
    uintptr_t start, end; /* its code lies between them */
    const char *path;     /* "" for the executable; lasts while the library is loaded */
} fm_library;

static inline bool fm_library_holds(const fm_library *library, uintptr_t address)
{
    return address - library->start < library->end - library->start;
}

/* Call once, outside any hook. */
void fm_library_init(void);
/* Call in a forked child, where the loader's lock may belong to a thread that is gone. */
void fm_library_forked(void);

/* The library whose code is at `address`. Takes no lock. */
bool fm_library_at(fm_library *out, uintptr_t address);
/* Whether that takes nanoseconds (glibc 2.35 and later) rather than a system call per library. */
bool fm_library_at_is_fast(void);

/* Whether the last part of `path` starts with `prefix`. */
bool fm_library_named(const char *path, const char *prefix);

/* Which libraries to search, by their place in the order of loading. */
typedef enum fm_search {
    FM_SEARCH_ALL,
    FM_SEARCH_BEFORE_US,
    FM_SEARCH_AFTER_US
} fm_search;

/* The first definition of a function, or NULL. A `prefix` other than NULL limits the search to
 * the libraries so named. */
void *fm_library_function(const char *name, const char *prefix, fm_search search);

/* The table that an entry of a library's dynamic section points to, or NULL. */
struct link_map;
const void *fm_library_table(const struct link_map *map, int64_t tag);
