/* This machine, and whether a recorder is at work on it. */
#pragma once

#include <stdbool.h>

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
