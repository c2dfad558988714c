/* All that the probe keeps for a thread. It is valid when zeroed and has no destructor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FM_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define FM_INLINE static inline __attribute__((always_inline))
#define FM_OUTLINE __attribute__((noinline))
#define FM_HIDDEN __attribute__((visibility("hidden")))
/* Where the enclosing hook will return to. */
#define FM_CALLER ((uintptr_t)__builtin_return_address(0))

typedef enum fm_role {
    FM_ROLE_UNKNOWN,
    FM_ROLE_PLAIN,
    FM_ROLE_AGENT,   /* what it allocates is not the job's */
    FM_ROLE_NATIVE,  /* not started by Python, so it may be one of autograd's */
    FM_ROLE_AUTOGRAD /* has run part of another thread's backward pass */
} fm_role;

typedef struct fm_thread_state {
    int64_t countdown;  /* bytes of small blocks until the next sample */
    uint64_t random;    /* 0 until seeded */
    uintptr_t retrier;  /* the runtime's operator that was last handed a refused `new` */
    volatile bool busy; /* inside the probe: a hook reached now only forwards */
    uint8_t role;
    uint8_t number; /* picks its cached stack; 0 until given one */
} fm_thread_state;

/* Any other model may call malloc. The definition has to repeat it. */
#ifndef FM_THREAD_LOCAL
#define FM_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#endif

extern FM_HIDDEN FM_THREAD_LOCAL fm_thread_state fm_thread;
