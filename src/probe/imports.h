/* Redirecting one library's calls to a function of another, in a process without the probe. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* The loaded library whose file name starts with `prefix`, or NULL. It is kept loaded for good. */
const struct link_map *fm_imports_library(const char *prefix);

/* The function that the library's calls to `symbol` reach, or NULL if it does not import it. */
void *fm_imports_target(const struct link_map *library, const char *symbol);

/* Sends those calls to `function`, and leaves every page as protected as it was. False, with errno
 * set, if one could not be written. */
bool fm_imports_redirect(const struct link_map *library, const char *symbol, void *function);
