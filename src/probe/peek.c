/* Raw system calls: libc's are cancellation points, and the caller may hold the tracer's lock. */
#include "probe/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* For sandboxes that refuse process_vm_readv. */
static bool peek_through_proc(void *out, uintptr_t address, size_t size)
{
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    long count = syscall(SYS_pread64, fd, out, size, address);
    syscall(SYS_close, fd);
    return count == (long)size;
}

bool fm_peek(void *out, uintptr_t address, size_t size)
{
    struct iovec to = {out, size}, from = {(void *)address, size};
    long count = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1L, &from, 1L, 0L);
    if (count < 0 && errno != EFAULT)
        return peek_through_proc(out, address, size);
    return count == (long)size;
}
