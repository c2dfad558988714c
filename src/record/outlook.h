/* One look at the whole machine, with no job in mind: its limits, GPUs and largest processes. It
 * reads nothing that takes a process's locks for long, and never waits for a driver. */
#pragma once

#include "base/vec.h"
#include "record/survey.h"

#define FM_OUTLOOK_PROCESSES 200

typedef struct fm_outlook fm_outlook;

typedef struct fm_outlook_process {
    int pid;
    int64_t resident;
    int64_t gpu_used; /* on all cards; FM_UNKNOWN unless a driver lists this very process */
    size_t gpu;       /* the card on which it has most */
    size_t gpu_count; /* how many it is on */
    char command[256];
} fm_outlook_process;

typedef struct fm_outlook_view {
    fm_survey_view survey;                /* without processes */
    FM_VEC(fm_outlook_process) processes; /* the users of GPUs, then the rest; largest first */
} fm_outlook_view;

int fm_outlook_open(fm_outlook **out);

/* The view belongs to the outlook. Its processes are brought up to date only with `processes`. */
int fm_outlook_tick(const fm_outlook_view **out, fm_outlook *outlook, bool processes);
void fm_outlook_free(fm_outlook *outlook);
