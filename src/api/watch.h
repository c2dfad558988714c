/* Following one space of a job while it runs, and keeping no capture. */
#pragma once

#include "model/session.h"

enum {
    FM_WATCH_HOST = -1,
    FM_WATCH_ANY = -2 /* the job's first GPU, or the host where it has none */
};

/* Sizes are bytes, or FM_UNKNOWN. */
typedef struct fm_watch_view {
    fm_session *session; /* so far; it has the outcome once `last` is set */
    bool last;
    bool alive; /* the job has a process left */
    int device; /* a GPU's number, or FM_WATCH_HOST */
    const char *product;
    bool whole_device; /* FM_USED includes other programs */
    int64_t limit;
    int64_t now[FM_LEVELS], peak[FM_LEVELS];
    int64_t stranded; /* in PyTorch's pool, when it was last asked */
    int64_t ooms;     /* refusals in this space, and kills */
} fm_watch_view;

typedef struct fm_watch_options {
    char *const *argv; /* a command to run, or NULL for `pid` */
    int pid;
    fm_record_options record; /* without a directory */
    bool root_only;
    int device;
    bool by_index; /* `device` is the driver's number, and not the job's */
    /* Called on each tick once the drivers have answered. A failure ends the watch, not the job.
     * With a command, it is called in a forked process that has every signal blocked. */
    int (*see)(void *self, const fm_watch_view *view);
    void *self;
} fm_watch_options;

/* As fm_run() or fm_attach(). */
int fm_watch(fm_result **out, const fm_watch_options *options);
