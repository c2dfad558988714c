/* Clocks, in nanoseconds. Header-only, so that the probe can use them. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t fm_clock_nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t fm_clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return fm_clock_nanoseconds(now);
}

/* Never steps. Every interval and deadline uses it. */
static inline int64_t fm_clock_steady(void)
{
    return fm_clock_read(CLOCK_MONOTONIC);
}

/* Unix time. Only for dates. */
static inline int64_t fm_clock_wall(void)
{
    return fm_clock_read(CLOCK_REALTIME);
}

static inline struct timespec fm_clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000};
}
