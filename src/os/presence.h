/* This machine, and whether a recorder is at work on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct fm_name {
    char text[72];
} fm_name;

fm_name fm_host_name(void);

/* A new version 4 UUID. */
fm_name fm_unique_id(void);

/* Marks a directory as in use until the descriptor is closed or the process dies. Returns -1 if it
 * cannot. Nothing ever waits on the mark. */
int fm_presence_mark(const char *directory);
bool fm_presence_held(const char *directory);

typedef enum fm_lock_kind {
    FM_LOCK_SHARED,
    FM_LOCK_SOLE,
} fm_lock_kind;

/* Locks a file, creating it if need be. Unlike a directory's mark, this holds between the hosts of
 * a network file system. FM_EABSENT if others still hold it after `wait_ns`. Where the file system
 * has no locks, it succeeds. */
int fm_presence_lock(int *out, const char *path, fm_lock_kind kind, int64_t wait_ns);
/* Releases it even if a forked child has the descriptor too, and sets `*fd` to -1. */
void fm_presence_unlock(int *fd);
