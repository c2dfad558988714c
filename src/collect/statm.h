/* The calling process's own sizes. By bare system calls, which allocate nothing and are no
 * cancellation points, so that it can run inside a free. */
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "collect/pseudo.h"
#include "os/bare.h"

#define FM_STATM "/proc/self/statm"

typedef struct fm_statm {
    int64_t mapped, resident; /* bytes; both FM_UNKNOWN after a failure */
} fm_statm;

/* With `kept`, a descriptor that is -1 at first, the file stays open for the next call. */
static inline fm_statm fm_statm_read(int *kept)
{
    long fd =
        kept && *kept >= 0 ? *kept : syscall(SYS_openat, AT_FDCWD, FM_STATM, O_RDONLY | O_CLOEXEC);
    char text[48] = "";
    long size = fd < 0 ? -1 : fm_bare_call(SYS_pread64, fd, (long)text, sizeof text - 1, 0), at = 0;
    if (fd >= 0 && (!kept || size < 0))
        syscall(SYS_close, fd);
    if (kept)
        *kept = size < 0 ? -1 : (int)fd;
    while (at < size && text[at++] != ' ') {
    }
    int64_t mapped = fm_pseudo_number(text), resident = fm_pseudo_number(text + at);
    if (mapped <= 0 || resident <= 0)
        return (fm_statm){FM_UNKNOWN, FM_UNKNOWN};
    return (fm_statm){mapped * fm_bare_page_size(), resident * fm_bare_page_size()};
}
