#include "os/presence.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "os/file.h"

fm_name fm_host_name(void)
{
    struct utsname system;
    fm_name name;
    snprintf(name.text, sizeof name.text, "%s", uname(&system) == 0 ? system.nodename : "unknown");
    return name;
}

fm_name fm_unique_id(void)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
        fm_name host = fm_host_name();
        bits[0] = fm_map_hash(host.text, 8, (uint64_t)fm_clock_wall());
        bits[1] = fm_map_hash(bits, 8, fm_map_pair(getpid(), (uint32_t)fm_clock_steady()));
    }
    fm_name id;
    snprintf(id.text, sizeof id.text, "%08x-%04x-4%03x-%04x-%012llx", (unsigned)(bits[0] >> 32),
             (unsigned)(bits[0] >> 16 & 0xffff), (unsigned)(bits[0] & 0xfff),
             (unsigned)(bits[1] >> 50 | 0x8000), (unsigned long long)(bits[1] & 0xffffffffffff));
    return id;
}

int fm_presence_mark(const char *directory)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A reader that is looking holds the lock for an instant. */
    for (int tries = 0; fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK || tries == 10)
            fm_file_close(&fd);
        else
            usleep(1000);
    }
    return fd;
}

bool fm_presence_held(const char *directory)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool held = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    fm_file_close(&fd);
    return held;
}

int fm_presence_lock(int *out, const char *path, fm_lock_kind kind, int64_t wait_ns)
{
    *out = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (*out < 0 && errno == EACCES) /* another user made it */
        *out = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (*out < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    int64_t deadline = fm_clock_steady() + wait_ns;
    while (flock(*out, (kind == FM_LOCK_SOLE ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0 &&
           errno == EWOULDBLOCK) {
        if (fm_clock_steady() >= deadline) {
            fm_file_close(out);
            return fm_fail(FM_EABSENT, "another process keeps %s locked", path);
        }
        usleep(1000);
    }
    return 0;
}

void fm_presence_unlock(int *fd)
{
    int held = *fd;
    *fd = -1;
    if (held >= 0)
        flock(held, LOCK_UN);
    fm_file_close(&held);
}
