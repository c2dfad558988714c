/* Only a parent learns what ended its child. A worker that SIGKILL ended is reported from here,
 * unless this process may have sent the signal itself, as launchers and pools do to clean up. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "probe/host.h"
#include "probe/tracer.h"

/* How long a child may take to die and be waited for. */
#define DYING (30 * FM_SECOND)

/* Another library's constructor may come before ours, and dlsym is not safe in a signal handler. */
static pid_t kernel_wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    return (pid_t)syscall(SYS_wait4, (long)pid, status, (long)options, usage);
}

static pid_t kernel_waitpid(pid_t pid, int *status, int options)
{
    return kernel_wait4(pid, status, options, NULL);
}

static int kernel_waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    return (int)syscall(SYS_waitid, (long)type, (long)id, info, (long)options, NULL);
}

static int kernel_kill(pid_t pid, int number)
{
    return (int)syscall(SYS_kill, (long)pid, (long)number);
}

static __typeof__(kernel_wait4) *next_wait4 = kernel_wait4;
static __typeof__(kernel_waitpid) *next_waitpid = kernel_waitpid;
static __typeof__(kernel_waitid) *next_waitid = kernel_waitid;
static __typeof__(kernel_kill) *next_kill = kernel_kill;
static int64_t culling_until;

void fm_waits_init(void)
{
    next_wait4 = dlsym(RTLD_NEXT, "wait4");
    next_waitpid = dlsym(RTLD_NEXT, "waitpid");
    next_waitid = dlsym(RTLD_NEXT, "waitid");
    next_kill = dlsym(RTLD_NEXT, "kill");
}

static void report_killed(pid_t child)
{
    fm_visit visit;
    if (fm_clock_steady() < __atomic_load_n(&culling_until, __ATOMIC_RELAXED) ||
        !fm_tracer_is_ours() || !fm_tracer_enter(&visit))
        return;
    FM_SHARED_STORE(visit.tracer->writer.header->desk.killed_child, child);
    fm_tracer_leave(&visit);
}

static pid_t waited(pid_t child, const int *status)
{
    if (child > 0 && status && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL)
        report_killed(child);
    return child;
}

FM_EXPORT pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    return waited(next_wait4(pid, status, options, usage), status);
}

FM_EXPORT pid_t waitpid(pid_t pid, int *status, int options)
{
    return waited(next_waitpid(pid, status, options), status);
}

FM_EXPORT int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    int result = next_waitid(type, id, info, options);
    if (result == 0 && info && info->si_code == CLD_KILLED && info->si_status == SIGKILL)
        report_killed(info->si_pid);
    return result;
}

static void note_sending(int number)
{
    if (number == SIGKILL)
        __atomic_store_n(&culling_until, fm_clock_steady() + DYING, __ATOMIC_RELAXED);
}

FM_EXPORT int kill(pid_t pid, int number)
{
    note_sending(number);
    return next_kill(pid, number);
}

FM_EXPORT int killpg(pid_t group, int number)
{
    if (group < 0) {
        errno = EINVAL;
        return -1;
    }
    note_sending(number);
    return next_kill(-group, number);
}
