/* One look at a job from outside: its processes, and what the kernel and the drivers charge them.
 *
 * Sizes are bytes, or FM_UNKNOWN. Slow sources are read on other threads, so a tick never waits
 * for one; a figure that has gone stale because its source hangs becomes unknown.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fm_survey fm_survey;

typedef struct fm_survey_options {
    const char *proc_root, *sys_root, *shm_root; /* NULL for /proc, /sys and /dev/shm */
    int root_pid;    /* the job is this process and its descendants; 0 for no job */
    int reaper_pid;  /* a subreaper above the root, whose other children are orphans; or 0 */
    int exclude_pid; /* never part of the job, and nor are its descendants; or 0 */
    bool root_only;  /* leave the descendants out */
    bool no_gpus;
    int64_t interval_ns; /* how often the caller means to tick */
} fm_survey_options;

typedef struct fm_survey_process {
    int pid, parent;
    uint64_t serial;     /* unique to this process, though pids are reused */
    bool changed;        /* first seen on this tick, or it has run exec since the last */
    bool forked;         /* it still shares its parent's image */
    const char *command; /* its command line, joined by spaces */
    int rank;            /* from the launcher's variables in its environment, or FM_UNKNOWN */
    int64_t resident;
    int64_t high_water; /* of `resident`, as the kernel keeps it; it may be older than the survey */
    int64_t used;       /* its part of the job's `used` */
    int64_t copied;     /* a forked child's copies of its parent's pages, as far as is known yet */
} fm_survey_process;

typedef struct fm_survey_host {
    int64_t used;      /* by the job, shared pages counted once */
    int64_t used_high; /* the highest known since the previous tick, at least `used` */
    int64_t limit;     /* the effective cgroup limit, else the machine's memory */
    bool limit_is_cgroup;
    int64_t everyone; /* what counts against that limit and cannot be dropped, job or not */
    int64_t shm_used, shm_limit;
    int64_t oom_kills; /* the rise of the cgroup's counter since the survey was opened */
} fm_survey_host;

/* How a GPU's `used` was tied to the job. */
typedef enum fm_survey_basis {
    FM_SURVEY_EXACT,        /* the driver lists the job's processes */
    FM_SURVEY_INFERRED,     /* it lists processes that were matched by other means */
    FM_SURVEY_WHOLE_DEVICE, /* it gives only the device's total */
} fm_survey_basis;

typedef struct fm_survey_share {
    int pid;
    int64_t used;
} fm_survey_share;

typedef struct fm_survey_gpu {
    char name[24]; /* "gpu0" by the driver's index; "gpu0.1" for a MIG instance */
    int card;      /* the first number of the name, which a card's instances share */
    char uuid[96];
    char pci[16]; /* "0000:3b:00.0", or "" */
    char product[96];
    bool unified; /* it shares the host's memory, so the two must never be added */
    bool lost;
    bool in_use; /* the job holds memory on it, or may */
    int64_t limit;
    int64_t everyone; /* used on the whole device */
    int64_t used;     /* by the job */
    fm_survey_basis basis;
    const fm_survey_share *shares;
    size_t share_count;
} fm_survey_gpu;

typedef struct fm_survey_view {
    const fm_survey_process *processes; /* the living */
    size_t process_count;
    fm_survey_host host;
    const fm_survey_gpu *gpus; /* only ever appended to: an index keeps its meaning */
    size_t gpu_count;
    bool gpus_settled;         /* every driver has answered, or failed */
    const char *no_gpu_reason; /* once settled without a GPU: why, as a clause */
    const char *const *notes;  /* sentences for the report, each given on one tick only */
    size_t note_count;
} fm_survey_view;

/* FM_EABSENT if the root does not exist. Does not wait for any driver. */
int fm_survey_open(fm_survey **out, const fm_survey_options *options);

/* The view belongs to the survey and lasts until the next tick. */
int fm_survey_tick(const fm_survey_view **out, fm_survey *survey);

/* Makes the next tick read every cheap source afresh, the OOM counter included, and waits up to
 * `timeout_ns` for a fresh reading of the GPUs. For the first and last ticks, and after an OOM. */
void fm_survey_refresh(fm_survey *survey, int64_t timeout_ns);

/* Tells of a process that is in the job though no scan may have found it yet, or that has just run
 * exec. Harmless if it is known or gone. */
void fm_survey_adopt(fm_survey *survey, int pid);

/* Tells that `pid` is known from inside to hold at least `bytes` on a GPU: evidence for matching
 * the processes that a driver lists under another namespace's pids. */
void fm_survey_hint(fm_survey *survey, int pid, size_t gpu, int64_t bytes);

/* The index of the GPU that a process calls `ordinal`, or -1. A `uuid` or `pci` that is not empty
 * decides. Otherwise the process's visibility variables do, and `*guessed` is set unless there is
 * only one GPU. Works for a process that has ended, from our own environment. */
int fm_survey_find_gpu(bool *guessed, fm_survey *survey, int pid, int ordinal, const char *uuid,
                       const char *pci);

/* Returns promptly even if a driver hangs. */
void fm_survey_free(fm_survey *survey);
