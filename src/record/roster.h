/* The job's processes: who has come and who has gone, and their entries in the session. */
#pragma once

#include "record/recording.h"

typedef struct fm_member {
    int pid;
    uint64_t serial;
    uint32_t process; /* its entry, or FM_NONE once the table is full */
    int64_t image_at; /* when it was first seen, or last ran exec */
    int64_t used;     /* host memory, when last alive */
    int64_t resident_written, high_water;
    bool alive, gone; /* gone: since the previous tick */
    bool forked;      /* it has never run exec */
    bool probed;      /* a ledger came from it */
    bool exited;      /* its ledger says that it ran its exit handlers */
    bool glanced;     /* its present image was searched early, for being large */
    bool checked;     /* its present image was searched for the probe */
} fm_member;

/* A zeroed one is empty. */
typedef struct fm_roster {
    FM_VEC(fm_member) members; /* the living, and those that have just gone */
    fm_map by_pid;             /* the living */
} fm_roster;

/* Takes in this tick's survey. */
int fm_roster_update(fm_roster *roster, fm_recording *recording);

/* NULL unless it is alive. The pointer lasts until the next update. */
fm_member *fm_roster_find(const fm_roster *roster, int pid);

/* Gives a process an entry in the session, or FM_NONE once the table is full. */
int fm_roster_enter(uint32_t *out, fm_recording *recording, fm_process process);

void fm_roster_free(fm_roster *roster);
