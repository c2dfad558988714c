/* The small text files that the kernel makes up under /proc and /sys. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/buf.h"

typedef struct fm_roots {
    char proc[PATH_MAX], sys[PATH_MAX], shm[PATH_MAX];
} fm_roots;

/* A root that is NULL comes from its FLOODMARK_*_ROOT variable, else it is the real one. */
int fm_roots_init(fm_roots *out, const char *proc, const char *sys, const char *shm);

/* Reads a file that the kernel gives in one piece. With `kept`, a descriptor that is -1 at first,
 * the file stays open for the next call. FM_EABSENT if the file or its process is gone; otherwise
 * errno has the cause. `out` is empty after a failure. */
FM_PRINTF(3, 4) int fm_pseudo_read(fm_buf *out, int *kept, const char *format, ...);

/* The number at the start of `text`, times a unit such as "kB" after it, or FM_UNKNOWN. NULL and
 * anything above FM_BYTES_MAX are unknown. */
int64_t fm_pseudo_number(const char *text);

/* What follows `key` and a colon, an equals sign or blanks at the start of a line, or NULL. */
const char *fm_pseudo_find(const char *text, const char *key);

static inline int64_t fm_pseudo_field(const fm_buf *text, const char *key)
{
    return fm_pseudo_number(fm_pseudo_find(fm_buf_string(text), key));
}

/* Copies the rest of the key's line, or "". */
void fm_pseudo_text(char *out, size_t size, const fm_buf *text, const char *key);
