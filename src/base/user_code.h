/* Which Python is the user's own. It needs only libc, so that the probe can use it. */
#pragma once

#include <stdbool.h>

/* False for installed packages, the standard library and generated code, judged by the path. */
bool fm_is_user_code(const char *file);

/* Whether it is the name that IPython gives to a cell, which is no file's. */
bool fm_is_notebook_cell(const char *file);
