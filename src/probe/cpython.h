/* The job's Python interpreter, found at run time: the probe is built without its headers. */
#pragma once

#include "probe/cpython_layout.h"
#include "probe/library.h"

/* How the agent hears of the interpreter. All are NULL where there is none. */
typedef struct fm_agent_hooks {
    void (*install)(void);          /* with the GIL, once the exit is watched */
    void (*wake)(uintptr_t caller); /* in an allocation that found an errand, without the lock */
    void (*finish)(void);           /* with the GIL, at exit */
} fm_agent_hooks;

typedef struct fm_cpython {
    uint32_t version; /* as PY_VERSION_HEX; 0 until one is found */
    bool known;       /* its frames can be read, and the rest is set */
    bool ended;       /* its exit has begun, so they no longer can; under the tracer's lock */
    fm_library library;
    size_t arena_bytes;
    fm_agent_hooks agent;

    fm_cpython_layout layout;
    uintptr_t code_type;
    uintptr_t (*this_thread)(void);
    int (*is_finalizing)(void);
    uintptr_t (*main_interpreter)(void);
    uintptr_t (*first_thread)(uintptr_t interpreter);
} fm_cpython;

extern FM_HIDDEN fm_cpython fm_python;

/* Looks for an interpreter in a dlopen handle's scope. It calls dlsym, so it needs the tracer's
 * lock to be free. False if there is none, or one was found before. */
bool fm_cpython_attach(void *handle);

/* Whether frames can be read now. The answer holds while the tracer's lock does. */
static inline bool fm_cpython_readable(void)
{
    return __atomic_load_n(&fm_python.known, __ATOMIC_ACQUIRE) && !fm_python.ended &&
           !fm_python.is_finalizing();
}

/* Finds the functions that fm_cpython_watch_exit() needs. */
bool fm_cpython_exit_init(void *handle);
/* Has the interpreter call fm_tracer_end() from `atexit`. Does nothing once it has succeeded. */
void fm_cpython_watch_exit(void);
