/* The life of a process under the probe: a ledger at load and after each fork, and its end. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/launcher.h"
#include "probe/agent_entry.h"
#include "probe/cpython.h"
#include "probe/host.h"
#include "probe/tracer.h"

static fm_shared_process process;
static char port_name[108]; /* a copy: the job may change its environment */
static void (*next_exit)(int status);

/* Lets a second copy of the probe see that an earlier one is recording. */
FM_EXPORT void floodmark_probe_present(void)
{
}

/* AddressSanitizer would refuse to start a program behind a preloaded library. It may, because we
 * pass every allocation on to it. */
FM_EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

static bool deliver(int fd)
{
    return fm_writer_send(fd, port_name);
}

static void start_ledger(void)
{
    process.parent = getppid();
    process.pid = getpid();
    process.created_ns = fm_clock_steady();
    fm_tracer_start(&process, deliver);
}

static void after_fork_in_child(void)
{
    int saved_errno = errno;
    fm_library_forked();
    fm_host_reseed();
    process.forked = true;
    start_ledger();
    errno = saved_errno;
}

static const char *lookup_variable(const char *name, void *unused)
{
    (void)unused;
    return getenv(name);
}

static void join_command(char *out, size_t room, char **arguments)
{
    size_t size = 0;
    for (; *arguments && size + 1 < room; arguments++) {
        if (size)
            out[size++] = ' ';
        size_t part = strnlen(*arguments, room - 1 - size);
        memcpy(out + size, *arguments, part);
        size += part;
    }
}

static void describe_process(char **arguments)
{
    process.loaded_wall_ns = fm_clock_wall();
    process.exit_rss_high = FM_UNKNOWN;
    process.rank = fm_launcher_rank(lookup_variable, NULL);
    if (fm_library_function("malloc", NULL, FM_SEARCH_BEFORE_US))
        process.flags |= FM_LEDGER_OWN_MALLOC;
    join_command(process.command, sizeof process.command, arguments);
    if (!getcwd(process.directory, sizeof process.directory))
        process.directory[0] = '\0';
}

/* glibc passes a constructor the program's arguments. */
__attribute__((constructor)) static void load(int count, char **arguments)
{
    (void)count;
    int saved_errno = errno;
    fm_library_init();
    fm_operators_init();
    fm_mappings_init();
    fm_waits_init();
    next_exit = dlsym(RTLD_NEXT, "_exit");

    const char *name = getenv(FM_LEDGER_SOCKET_VARIABLE);
    if (name && name[0] && strlen(name) < sizeof port_name && !fm_host_is_sanitized() &&
        !fm_library_function("floodmark_probe_present", NULL, FM_SEARCH_BEFORE_US)) {
        memcpy(port_name, name, strlen(name) + 1);
        fm_library_at(&fm_host.library, (uintptr_t)fm_host.next.malloc);
        fm_host_check_limits();
        fm_host_reseed();
        fm_host.sampling = true;
        describe_process(arguments);
        if (fm_cpython_attach(RTLD_DEFAULT))
            fm_code_find_command(arguments);
        pthread_atfork(NULL, NULL, after_fork_in_child);
        fm_agent_init();
        start_ledger();
        fm_agent_publish_settings();
    }
    errno = saved_errno;
}

/* VmHWM, which starts anew at exec as getrusage's figure does not. */
static int64_t highest_resident_size(void)
{
    char status[4096];
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FM_UNKNOWN;
    long size = syscall(SYS_read, fd, status, sizeof status - 1);
    syscall(SYS_close, fd);
    status[FM_MAX(size, 0)] = '\0';
    const char *field = strstr(status, "\nVmHWM:");
    return field ? strtoll(field + strlen("\nVmHWM:"), NULL, 10) * FM_KIB : FM_UNKNOWN;
}

__attribute__((destructor)) static void finish(void)
{
    fm_visit visit;
    if (!fm_tracer_is_ours() || !fm_tracer_enter(&visit))
        return;
    FM_SHARED_STORE(visit.tracer->writer.header->process.exit_rss_high, highest_resident_size());
    fm_tracer_leave(&visit);
    fm_tracer_end();
}

/* Forked workers end this way, without running destructors. */
FM_EXPORT void _exit(int status)
{
    finish();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

FM_EXPORT void _Exit(int status)
{
    _exit(status);
}
