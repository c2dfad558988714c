/* The job's processes: finding them, and reading each on every tick. */
#pragma once

#include "base/map.h"
#include "collect/budget.h"
#include "collect/proc.h"
#include "record/survey.h"

/* A member's part in the job's host memory. survey_charge.c keeps it. */
typedef struct fm_charge {
    int64_t pages[FM_PAGE_KINDS]; /* bytes that are counted here and for no other member */
    int64_t risen[FM_PAGE_KINDS], fallen[FM_PAGE_KINDS]; /* since a correction was asked for */
    fm_proc_memory before;                               /* at the previous tick */
    uint64_t faults_before;
    int64_t used_before;
    int64_t shareable_asked; /* its file and shared pages when a correction was last asked for */
    int64_t inherited;       /* a forked child's anonymous pages at the fork */
    int64_t copied;          /* how much of that it had written to, at the latest correction */
    int64_t unexplained;     /* what it has faulted on since, beyond its growth */
    bool copying;            /* that correction found it at work on more than start-up copies */
    bool in_round;           /* the latest correction covers it */
    bool borrowed;           /* it runs in its parent's address space, as after vfork */
} fm_charge;

typedef struct fm_member {
    int pid;
    int reader; /* the id under which its memory shows: the pid, until the main thread exits */
    uint64_t serial;
    unsigned execs;
    bool living;
    bool shown;     /* a tick has reported it */
    bool new_image; /* first read on this tick, or it has run exec since the last */
    bool changed;   /* that, or its command line is another */
    bool recent;    /* it was found by the first tick after its start */
    bool readable;  /* false while a failure, such as a lack of descriptors, hides `memory` */
    bool announced; /* fm_tree_adopt() named it since the last tick */
    fm_proc_stat stat;
    fm_proc_memory memory;
    int64_t memory_read_at;
    int64_t cpu_time; /* just before `stat` was read */
    char *command;
    int rank;
    int stat_fd, status_fd;
    fm_charge charge;
} fm_member;

typedef struct fm_tree {
    const fm_roots *roots;
    fm_survey_options options;
    FM_VEC(fm_member) members; /* in the order found, so a parent comes before its children */
    fm_map by_pid;
    uint64_t serials, root_started;
    size_t keep_open; /* how many members may keep descriptors */
    bool prompt;      /* a process found now has started since the previous tick */
    bool any_ended;   /* on this tick */
    bool real;        /* the kernel knows the pids under the root */
    bool skip_idle;   /* members that have not run since the previous tick are not read */
    fm_buf text;

    /* The search for new members. */
    int loadavg_fd;
    int64_t last_pid, probed_pid;
    bool sweep_owed;
    int64_t sweep_at;
    fm_budget budget;
    fm_map strangers;
} fm_tree;

/* `roots` must outlive the tree. Free it after a failure too. */
int fm_tree_open(fm_tree *out, const fm_roots *roots, const fm_survey_options *options);
void fm_tree_free(fm_tree *tree);

/* Drops the members that have ended, finds new ones, and reads them all. */
int fm_tree_update(fm_tree *tree, int64_t now, bool thorough);

int fm_tree_adopt(fm_tree *tree, int pid);

/* The member, or NULL. It moves when another is added or dropped. */
fm_member *fm_tree_find(const fm_tree *tree, int pid);

/* Adds the members that have appeared, unread. `thorough` ignores the time budget. */
int fm_tree_search(fm_tree *tree, int64_t now, bool thorough);

/* For the search: reads a process's stat file, and makes it a member. */
int fm_tree_stat(fm_proc_stat *out, fm_tree *tree, int *kept, int pid);
int fm_tree_add(fm_tree *tree, int pid, const fm_proc_stat *stat);

/* After a call that failed for want of a descriptor, gives back all that the tree keeps: others in
 * this process need them too. True if the call is worth repeating. */
bool fm_tree_spare_descriptors(fm_tree *tree);
