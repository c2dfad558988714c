/* A `floodmark run` or `floodmark attach` of our own, whose capture we follow. It has its own
 * session, so neither the keyboard nor the terminal's end can reach it or its job. */
#pragma once

#include <limits.h>
#include <stdbool.h>

typedef struct tui_child {
    int pid;                /* 0 once it has ended */
    bool runs;              /* it is the job's parent; else it only looks on */
    int channel;            /* on which it names its session, while `awaited` */
    bool awaited;           /* its capture cannot be read yet */
    int status;             /* as from waitpid() */
    char session[PATH_MAX]; /* or "" */
    char log[PATH_MAX];     /* what it and its job print, or "" */
} tui_child;

/* `flags` and `command` each end with NULL. Without a command, it attaches to `pid`, and stops when
 * this process ends. */
int tui_child_start(tui_child *out, const char *directory, const char *const *flags,
                    char *const *command, int pid);

/* Never waits. Returns whether it has just ended. */
bool tui_child_poll(tui_child *child);

/* Its capture can be read, so the log moves in with it. */
void tui_child_settle(tui_child *child);

/* It ended without a capture: fails with what it said, and leaves nothing behind. */
int tui_child_explain(tui_child *child);

/* Ends a recording of another's process, and gives it a moment to finish its capture. */
void tui_child_stop(tui_child *child);
