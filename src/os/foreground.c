#include "os/foreground.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

static bool is_pipe(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode);
}

fm_foreground fm_foreground_open(int job)
{
    /* The rest of a pipeline, such as `less`, is in our group and needs the terminal too. */
    bool alone = getpgrp() == getpid() && !is_pipe(STDOUT_FILENO) && !is_pipe(STDERR_FILENO);
    return (fm_foreground){alone ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1, job, false};
}

static bool pass(const fm_foreground *foreground, int from, int to)
{
    return tcgetpgrp(foreground->terminal) == from && tcsetpgrp(foreground->terminal, to) == 0;
}

void fm_foreground_close(fm_foreground *foreground)
{
    pass(foreground, foreground->job, getpgrp());
    fm_file_close(&foreground->terminal);
}

bool fm_foreground_follow(fm_foreground *foreground)
{
    int job = foreground->job;
    if (foreground->terminal < 0 || foreground->settled)
        return false;
    foreground->settled = getpgid(job) == job && pass(foreground, getpgrp(), job);
    if (foreground->settled)
        kill(-job, SIGCONT); /* it may have been stopped for reading too early */
    return !foreground->settled;
}

void fm_foreground_resume(fm_foreground *foreground)
{
    foreground->settled = false;
    fm_foreground_follow(foreground);
}
