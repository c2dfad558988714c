/* load_library LIBRARY FUNCTION [ARGUMENT...]
 *
 * Loads a library locally, as Python loads an extension, and calls a function of it like main.
 */
#include <dlfcn.h>

#include "check.h"

int main(int count, char **arguments)
{
    CHECK(count >= 3);
    /* NOLINTNEXTLINE(*.GenericTaint): the test names it */
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    int (*function)(int, char **) = dlsym(library, arguments[2]);
    CHECK(function);
    return function(count - 2, arguments + 2);
}
