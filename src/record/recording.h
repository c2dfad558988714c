/* What the parts of the recorder share. */
#pragma once

#include "formats/capture_encoder.h"
#include "record/sources.h"
#include "record/survey.h"

/* What one tick has learnt of a level. Several sources may speak, and the encoder hears once. */
typedef struct fm_reading {
    int64_t value, high;
} fm_reading;

#define FM_NO_READING ((fm_reading){FM_UNKNOWN, FM_UNKNOWN})

typedef struct fm_recording {
    fm_session *session;
    fm_encoder *encoder;
    fm_survey *survey;
    const fm_survey_view *view; /* of this tick */
    fm_sources sources;
    int64_t origin;              /* the steady clock when the session began */
    int64_t now;                 /* this tick, since then */
    int64_t began;               /* the steady clock before any reading of this tick */
    int64_t began_before;        /* the same for the previous tick */
    uint32_t host;               /* its space */
    FM_VEC(uint32_t) gpu_spaces; /* by the survey's index: the space plus one, or 0 */
} fm_recording;

/* A reading of the steady clock as a time in the session, no later than this tick. */
int64_t fm_recording_time(const fm_recording *recording, int64_t steady);

/* Whether this tick has taken long enough for memory to have changed hands between its readings. */
bool fm_recording_is_slow(const fm_recording *recording);

/* Adds an event. When the table is full, the newest entry gives way. */
int fm_recording_event(uint32_t *out, fm_recording *recording, fm_event event);

/* Gives a process's reading of a level, unless the process is FM_NONE or shares have run out. */
int fm_recording_share(fm_recording *recording, uint32_t process, uint32_t space, fm_level level,
                       fm_reading reading);

/* The space of one of the survey's GPUs, made on first use. */
int fm_recording_gpu(uint32_t *out, fm_recording *recording, size_t gpu);
