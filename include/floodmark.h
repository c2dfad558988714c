/* Floodmark's C API.
 *
 * A function that can fail returns 0 or a negative fm_error, and fm_error_message() then says why.
 * An out-parameter comes first and belongs to the caller. The library never prints or exits.
 */
#ifndef FLOODMARK_H
#define FLOODMARK_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FM_VERSION "0.1.0"
#define FM_API __attribute__((visibility("default")))

typedef enum fm_error {
    FM_ESYSTEM = -1,   /* a system call failed */
    FM_ENOMEM = -2,    /* out of memory */
    FM_EINVALID = -3,  /* a bad argument */
    FM_EINPUT = -4,    /* input that is missing, unreadable or of no known format */
    FM_EABSENT = -5,   /* no such driver, process or source */
    FM_EOUTPUT = -6,   /* output that cannot be written */
    FM_ENOTFOUND = -7, /* no such command */
    FM_ENOEXEC = -8,   /* a command that cannot be run */
} fm_error;

/* Why the calling thread's last call failed: one line, valid until its next failure. */
FM_API const char *fm_error_message(void);

#ifdef __cplusplus
}
#endif

#endif
