/* Checks the probe's reading of the loader's list against the loader's own answers. */
#include <dlfcn.h>

#include "check.h"
#include "probe/library.h"

static void check_addresses(void *local_function)
{
    fm_library library;
    CHECK(fm_library_at(&library, (uintptr_t)check_addresses) && !library.path[0]);
    CHECK(fm_library_at(&library, (uintptr_t)dlsym(RTLD_NEXT, "strdup")));
    CHECK(fm_library_named(library.path, "libc.so") || fm_library_named(library.path, "libc-"));
    CHECK(fm_library_at(&library, (uintptr_t)local_function));
    CHECK(fm_library_named(library.path, "libchurn.so"));
    CHECK(!fm_library_at(&library, (uintptr_t)&library));
}

int main(int count, char **arguments)
{
    /* NOLINTNEXTLINE(*.GenericTaint): the test names it */
    void *handle = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    CHECK(handle);
    void *function = dlsym(handle, "churn");
    CHECK(function && fm_library_function("churn", NULL, FM_SEARCH_AFTER_US) == function);
    CHECK(!fm_library_function("churn", NULL, FM_SEARCH_BEFORE_US));
    CHECK(!fm_library_function("churn", "libc.so", FM_SEARCH_ALL));
    CHECK(!fm_library_function("malloc", "libchurn", FM_SEARCH_ALL)); /* it only imports that */

    check_addresses(function); /* not yet initialised, so as under a glibc before 2.35 */
    fm_library_init();
    check_addresses(function);
    return 0;
}
