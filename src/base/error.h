/* Failures: a negative code, and a message kept for the calling thread. */
#pragma once

#include <errno.h>

#include "floodmark.h"

#define FM_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Sets the message, followed by ": strerror(cause)" unless `cause` is 0. The arguments may include
 * fm_error_message(), to put context before it. Keeps errno. */
FM_PRINTF(2, 3) void fm_error_set(int cause, const char *format, ...);

/* Each sets the message and evaluates to the code. They are macros so that the analyser sees it. */
#define fm_fail(code, ...) (fm_error_set(0, __VA_ARGS__), (code))
#define fm_fail_errno(code, ...) (fm_error_set(errno, __VA_ARGS__), (code))
#define fm_fail_memory() fm_fail(FM_ENOMEM, "out of memory")

/* Returns from the caller if `call` fails. Only for callers that own nothing. */
#define FM_TRY(call)                                                                               \
    do {                                                                                           \
        int fm_try_ = (call);                                                                      \
        if (fm_try_ < 0)                                                                           \
            return fm_try_;                                                                        \
    } while (0)
