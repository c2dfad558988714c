/* `floodmark top`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* At most one of `command`, `pid` and `paths` is given; with none it opens on the machine. */
typedef struct tui_options {
    char *const *command; /* ends with NULL */
    int pid;
    const char *const *paths;
    size_t path_count;
    const char *session;
    const char *directory;           /* for recordings, or NULL */
    const char *const *record_flags; /* for `run` and `attach`; ends with NULL */
    const char *thresholds, *ranks;  /* or NULL */
} tui_options;

int tui_top(const tui_options *options);
