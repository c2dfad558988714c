/* Reading the resident set just before the program gives memory back, which is when a temporary is
 * at its largest. The thread that frees does the reading, so no load on the machine can hide it.
 *
 * The kernel's own mark could be reset to the same end, but the job can see that one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Redirects free, realloc and munmap in the interpreter and in those numerical libraries that are
 * loaded, for the rest of the process's life. What cannot be redirected safely is left alone. Call
 * it with the GIL. It is cheap unless a library has been loaded since the last call. */
void fm_releases_attach(void);

/* While this is off, the calls are only passed on. */
void fm_releases_listen(bool listening);

/* The highest reading since the last call, or FM_UNKNOWN. */
int64_t fm_releases_take_high(void);
