/* What a sampling thread needs at every waking, without the C library. Such a thread finds the
 * caches cold, and reaching that library's pages at all is a twentieth of a sample's cost. Each
 * call does what the library's does, and is the library's where it cannot be bare. */
#pragma once

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"

extern __attribute__((visibility("hidden"))) struct fm_bare {
    int (*_Atomic read_clock)(clockid_t clock, struct timespec *now);
    _Atomic int page_size;
} fm_bare;

/* Until some thread has called this, the clock and the page size come from the library. */
void fm_bare_prepare(void);

static inline int64_t fm_bare_clock(clockid_t clock)
{
    struct timespec now;
    if (!fm_bare.read_clock || fm_bare.read_clock(clock, &now) != 0)
        return fm_clock_read(clock);
    return fm_clock_nanoseconds(now);
}

static inline int64_t fm_bare_steady(void)
{
    return fm_bare_clock(CLOCK_MONOTONIC);
}

static inline int fm_bare_page_size(void)
{
    return fm_bare.page_size ? fm_bare.page_size : getpagesize();
}

static inline long fm_bare_call(long number, long first, long second, long third, long fourth)
{
#ifdef __x86_64__
    /* NOLINTBEGIN(portability-no-assembler): other processors take the branch below */
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    /* NOLINTEND(portability-no-assembler) */
    if (number >= 0)
        return number;
    errno = (int)-number;
    return -1;
#else
    return syscall(number, first, second, third, fourth);
#endif
}
