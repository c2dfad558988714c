/* What /proc says of a process, at a cost that does not grow with its memory. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "collect/pseudo.h"

/* Resident pages, by how processes can come to share them. */
typedef enum fm_page_kind {
    FM_PAGES_ANON,  /* only through fork */
    FM_PAGES_FILE,  /* libraries and mapped files */
    FM_PAGES_SHMEM, /* /dev/shm, memfds and shared anonymous mappings */
    FM_PAGE_KINDS,
} fm_page_kind;

typedef struct fm_proc_stat {
    int parent, threads;
    bool zombie, exiting; /* of the main thread: others may live on */
    bool forked;          /* it has not run exec */
    bool is_thread;       /* the id is not a process's */
    uint64_t started;     /* clock ticks after boot */
    uint64_t image;       /* where its code and stack lie: fork keeps it and exec changes it */
    uint64_t faults;
    uint64_t mapped;     /* bytes; 0 without an address space */
    uint64_t rough_size; /* resident pages, good only to tell that they changed */
} fm_proc_stat;

typedef struct fm_proc_memory {
    int64_t pages[FM_PAGE_KINDS]; /* bytes */
    int64_t resident, high_water;
} fm_proc_memory;

/* These parse /proc/PID/stat and /proc/PID/status. Memory is FM_EABSENT once a thread has exited.
 */
int fm_proc_parse_stat(fm_proc_stat *out, const char *text);
int fm_proc_parse_memory(fm_proc_memory *out, const fm_buf *text);

/* The arguments joined by spaces, cut at 4 KiB; else the process's short name. */
int fm_proc_command(fm_buf *out, const fm_roots *roots, int pid);

/* The environment as it was at exec, and a variable in it or NULL. `environment` is the fm_buf. */
int fm_proc_environment(fm_buf *out, const fm_roots *roots, int pid);
const char *fm_proc_variable(const char *name, void *environment);

typedef struct fm_proc_entry {
    int number;
    uint64_t inode; /* differs when a pid is used again */
} fm_proc_entry;
typedef FM_VEC(fm_proc_entry) fm_proc_entries;

/* Replaces `out` with a directory's numbered entries: processes, threads or descriptors. */
FM_PRINTF(2, 3) int fm_proc_list(fm_proc_entries *out, const char *format, ...);

/* Replaces `out` with the process's descriptors whose path contains `part`. */
int fm_proc_descriptors(fm_proc_entries *out, const fm_roots *roots, int pid, const char *part);

/* The CPU time of all the process's threads, or FM_UNKNOWN. It costs a fraction of any file here,
 * and lags by up to a scheduler tick. It asks the kernel, so check fm_proc_is_ours() first. */
int64_t fm_proc_cpu_time(int pid);

/* False for a thread or a free pid, at a fraction of the cost of a failed open. It too asks the
 * kernel. */
bool fm_proc_may_exist(int pid);

/* Whether the root is the real /proc of our own pid namespace. */
bool fm_proc_is_ours(const fm_roots *roots);

/* Whether pids here are those that the kernel's drivers use. */
bool fm_proc_has_host_pids(const fm_roots *roots);
