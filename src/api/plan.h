/* What fm_run() and fm_attach() share: checking options, naming the session, and the result. */
#pragma once

#include <limits.h>

#include "os/descriptors.h"
#include "os/presence.h"
#include "record/recorder.h"

/* Tells a job's processes which session is recording them. */
#define FM_SESSION_VARIABLE "FLOODMARK_SESSION"

/* Private: the descriptor of a socket on which `floodmark top` awaits the session's path. */
#define FM_ANNOUNCE_VARIABLE "FLOODMARK_ANNOUNCE"

struct fm_result {
    int exit_code, signal;
    char path[PATH_MAX];
    char problem[1024];
};

typedef struct fm_plan {
    fm_record_options options; /* with the defaults filled in */
    fm_recorder_options recorder;
    fm_name id;
    fm_descriptors inherited; /* by the job, under fm_run() */
    fm_result *result;        /* the caller's to hand on or free */
} fm_plan;

/* Checks the options and creates the session's directory. A full disk is no reason to fail. */
int fm_plan_make(fm_plan *out, const fm_record_options *options, const fm_observer *observer);

/* fm_run() and fm_attach(). With an observer they make no directory and store nothing. */
int fm_run_observed(fm_result **out, char *const *argv, const fm_record_options *options,
                    const fm_observer *observer);
int fm_attach_observed(fm_result **out, int pid, const fm_record_options *options,
                       const fm_observer *observer);

/* Shows readers that the session has a recorder, though it holds nothing yet. */
void fm_plan_mark(fm_plan *plan);

/* Undoes fm_plan_make(). */
void fm_plan_abandon(fm_plan *plan);

/* Keeps the error message as the result's problem, if `rc` is a failure and the first. */
void fm_result_note(fm_result *result, int rc);
