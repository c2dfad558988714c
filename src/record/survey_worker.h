/* A thread for a source that may hang, and that is left behind if it does. */
#pragma once

#include "os/thread.h"

typedef struct fm_worker {
    fm_monitor monitor; /* guards these flags, and what the owner shares with the thread */
    bool started, stopping, finished, abandoned;
    pthread_t thread;
    void (*run)(void *state);     /* returns once it sees `stopping` */
    void (*release)(void *state); /* frees `state`, which holds this worker */
    void *state;
} fm_worker;

void fm_worker_init(fm_worker *worker, void (*run)(void *), void (*release)(void *), void *state);

/* Does nothing if it has started already. */
int fm_worker_start(fm_worker *worker, const char *name);

/* Releases the state, or leaves that to a thread that does not stop promptly. */
void fm_worker_free(fm_worker *worker);
