/* Records a job into one session of a capture. The caller keeps the time and the signals. */
#pragma once

#include "ledger/reader.h"
#include "model/session.h"
#include "record/survey.h"

typedef struct fm_recorder fm_recorder;

/* Hears of every tick, and last of all of the outcome. Its failure is the recorder's. */
struct fm_recording;
typedef struct fm_observer {
    int (*see)(void *self, const struct fm_recording *recording, bool last);
    void *self;
    bool root_only; /* it wants the job's descendants left out */
} fm_observer;

typedef struct fm_recorder_options {
    const fm_observer *observer; /* borrowed; with one, nothing is stored */
    const char *directory;       /* the session's own */
    const char *id;
    const char *command;
    const char *textfile;  /* for Prometheus, or NULL */
    int64_t origin;        /* the steady clock when the job began */
    int64_t start_unix_ns; /* the same instant */
    int64_t max_bytes;
    int presence; /* the directory's mark, or -1; a recorder that opens takes it */
    fm_survey_options survey;
    fm_ledger_port *port; /* borrowed; NULL when there is no probe */
    bool agent;           /* the job's processes may be sent errands */
    bool claim_ledgers;   /* read those that the job's processes have, whose recorder is gone */
} fm_recorder_options;

typedef struct fm_outcome {
    fm_status status;
    int exit_code, signal;
    int64_t resident_high; /* of the largest process, or FM_UNKNOWN */
} fm_outcome;

int fm_recorder_open(fm_recorder **out, const fm_recorder_options *options);

/* When fm_recorder_step() should next be called, on the steady clock. Call it sooner if the port is
 * readable. */
int64_t fm_recorder_due(const fm_recorder *recorder);

/* A failure is final, and is noted in the session: only fm_recorder_finish() may follow. */
int fm_recorder_step(fm_recorder *recorder);

/* Whether the job's first process was alive on the last tick. */
bool fm_recorder_job_lives(const fm_recorder *recorder);

/* The session so far, for adding notes. It has peaks and lines, but only coarse series. */
fm_session *fm_recorder_session(fm_recorder *recorder);

/* Takes the last tick and completes the capture. FM_EOUTPUT if its end could not be written. */
int fm_recorder_finish(fm_recorder *recorder, fm_outcome outcome);
void fm_recorder_free(fm_recorder *recorder);
