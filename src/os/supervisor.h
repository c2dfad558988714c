/* Stands between a shell and a job so that neither notices.
 *
 * The supervisor is the job's parent: it passes signals on, adopts orphans and collects the exit
 * status. The recording is done by a second child, the helper, so that whatever befalls the
 * recorder, the job's status still reaches the shell.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "os/foreground.h"

typedef struct fm_supervisor {
    int job, helper; /* pids; 0 for none */
    int channel;     /* between supervisor and helper */
    sigset_t mask;   /* the caller's, which the job inherits */
    struct sigaction on_child;
    int was_subreaper;
    fm_foreground foreground;
} fm_supervisor;

typedef struct fm_job_end {
    int exit_code, signal; /* one is FM_UNKNOWN */
    int64_t resident_high; /* of the largest process that the job waited for, or its own */
} fm_job_end;

/* Starts the job, with every signal blocked here until fm_supervisor_release(). */
int fm_supervisor_start(fm_supervisor *out, char *const *argv, char *const *environment);

/* Forks the helper. Returns 1 in it and 0 in the supervisor. */
int fm_supervisor_fork(fm_supervisor *supervisor);

/* Relays signals until the job ends. */
int fm_supervisor_wait(fm_job_end *out, fm_supervisor *supervisor);

/* Tells the helper of the end, and returns its result and message. */
int fm_supervisor_dismiss(fm_supervisor *supervisor, fm_job_end end);

/* Restores the caller's signal handling, dropping signals that came too late for the job. */
void fm_supervisor_release(fm_supervisor *supervisor);

/* A shell acts on how its child died: it leaves a loop after Ctrl+C, say. So we die the same way,
 * but with no core of our own to overwrite the job's. Returns an exit code if that fails. */
int fm_supervisor_die_of(int number);

typedef enum fm_helper_news {
    FM_HELPER_NOTHING,
    FM_HELPER_JOB_ENDED,
    FM_HELPER_ORPHANED
} fm_helper_news;

/* In the helper: answers the supervisor until `deadline` (steady clock), until `fd` (unless it is
 * negative) is readable, or until there is news. */
fm_helper_news fm_helper_wait(fm_job_end *end, fm_supervisor *supervisor, int fd, int64_t deadline);

/* In the helper: reports `rc` and the error message, and ends the process. */
_Noreturn void fm_helper_exit(fm_supervisor *supervisor, int rc);
