#include "os/bare.h"

#include <dlfcn.h>

struct fm_bare fm_bare;

/* Both libraries stay loaded for as long as the process lives. */
static void *symbol_of(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return symbol;
}

void fm_bare_prepare(void)
{
    if (fm_bare.page_size)
        return;
    /* A job that replaces the library's clock, as libfaketime does, must see one time. */
    if (symbol_of("libc.so.6", "clock_gettime") == (void *)clock_gettime)
        fm_bare.read_clock = (int (*)(clockid_t, struct timespec *))symbol_of(
            "linux-vdso.so.1", "__vdso_clock_gettime");
    fm_bare.page_size = getpagesize();
}
