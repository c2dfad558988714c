#include "collect/machine.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/units.h"
#include "os/file.h"

fm_capacity fm_machine_memory(fm_buf *scratch, const fm_roots *roots)
{
    fm_pseudo_read(scratch, NULL, "%s/meminfo", roots->proc);
    int64_t total = fm_pseudo_field(scratch, "MemTotal");
    int64_t available = fm_pseudo_field(scratch, "MemAvailable");
    bool both = fm_known(available) && available <= total;
    return (fm_capacity){total, both ? total - available : FM_UNKNOWN};
}

int64_t fm_machine_anonymous(const fm_buf *scratch)
{
    int64_t bytes = fm_pseudo_field(scratch, "AnonPages");
    return bytes > 0 ? bytes : FM_UNKNOWN; /* a sandbox may leave it at 0 */
}

void fm_machine_find_shm(fm_roots *roots, int pid)
{
    char path[PATH_MAX];
    struct stat ours, theirs;
    if (strcmp(roots->shm, "/dev/shm") == 0 &&
        fm_path_format(path, "%s/%d/root/dev/shm", roots->proc, pid) == 0 &&
        stat(path, &theirs) == 0 && (stat(roots->shm, &ours) < 0 || ours.st_dev != theirs.st_dev))
        memcpy(roots->shm, path, sizeof path);
}

fm_capacity fm_machine_shm(const fm_roots *roots)
{
    /* A tmpfs without a size counts no blocks at all. */
    struct statvfs status;
    if (statvfs(roots->shm, &status) < 0 || !status.f_blocks || !status.f_frsize ||
        status.f_blocks > FM_BYTES_MAX / status.f_frsize)
        return (fm_capacity){FM_UNKNOWN, FM_UNKNOWN};
    return (fm_capacity){(int64_t)(status.f_blocks * status.f_frsize),
                         (int64_t)((status.f_blocks - status.f_bfree) * status.f_frsize)};
}
