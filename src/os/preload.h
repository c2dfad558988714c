/* Getting the probe into a job, and finding it in one that is running. */
#pragma once

#include "os/file.h"

#define FM_PROBE_FILE "libfloodmark-probe.so"

/* Writes the probe's path, in a form that LD_PRELOAD can hold, to an array of PATH_MAX bytes. */
int fm_preload_locate(char *out);

/* Copies our environment into `out`, ending it with NULL. */
int fm_environment_copy(fm_names *out);
int fm_environment_set(fm_names *environment, const char *name, const char *value);

/* Puts the probe first in LD_PRELOAD, in place of any other copy. */
int fm_preload_insert(fm_names *environment, const char *probe);

typedef enum fm_preload_state {
    FM_PRELOAD_UNKNOWN, /* the process has gone, or is not ours to look at */
    FM_PRELOAD_ABSENT,
    FM_PRELOAD_IDLE, /* loaded, but with no ledger, or none yet */
    FM_PRELOAD_PRESENT,
} fm_preload_state;

fm_preload_state fm_preload_search(int pid);

/* Opens a running process's ledger for one reader alone, which takes CAP_SYS_ADMIN or
 * CAP_CHECKPOINT_RESTORE. The claim lasts as long as the descriptor or a mapping of it. */
int fm_preload_claim_ledger(int *fd, int pid);

/* A process's environment as it began, and a variable's value in that or NULL. */
int fm_process_environment(fm_buf *out, int pid);
const char *fm_environment_find(const fm_buf *environment, const char *name);

/* Whether an abstract socket of this name exists where the process can reach it. */
bool fm_process_sees_socket(int pid, const char *name);
