/* Sizes and times, and how they are written for people. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A size, count, time or id that is not known. It is below every real value, so FM_MAX skips it. */
#define FM_UNKNOWN (-1)

#define FM_KIB ((int64_t)1 << 10)
#define FM_MIB ((int64_t)1 << 20)
#define FM_GIB ((int64_t)1 << 30)
/* No real size reaches this (1 EiB). Readers refuse more, so that a few sizes can be added. */
#define FM_BYTES_MAX ((int64_t)1 << 60)

#define FM_MILLISECOND ((int64_t)1000000)
#define FM_SECOND ((int64_t)1000000000)

#define FM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define FM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* For what runs on every tick. A thread that has just woken pays for each page of code that it
 * touches, and the linker puts these functions side by side. */
#define FM_HOT __attribute__((hot))

static inline bool fm_known(int64_t value)
{
    return value >= 0;
}

/* The sum of those that are known, else FM_UNKNOWN. Stops at FM_BYTES_MAX. */
static inline int64_t fm_add_known(int64_t a, int64_t b)
{
    if (!fm_known(a) || !fm_known(b))
        return FM_MAX(a, b);
    return a > FM_BYTES_MAX - b ? FM_BYTES_MAX : a + b;
}

/* A short text returned by value, so that it can be a printf argument: fm_bytes_label(n).text. */
typedef struct fm_label {
    char text[40];
} fm_label;

fm_label fm_bytes_label(int64_t bytes);      /* "512 B", "1.5 MiB", "unknown" */
fm_label fm_duration_label(int64_t ns);      /* "5 ms", "4.2 s", "3 min 20 s", "2 h 05 min" */
fm_label fm_rate_label(double per_second);   /* "1.3 GiB/s", "40.0 MiB/min", "2.0 MiB/h" */
fm_label fm_date_label(int64_t unix_ns);     /* "2026-01-31 03:00:00", in local time */
fm_label fm_signal_label(int signal_number); /* "SIGKILL" */
