/* Finds the probe's hooks or, without them, installs the same two for PyTorch's GPU library alone.
 */
#include "torch_hook.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "probe/code.h"
#include "probe/cpython.h"
#include "probe/imports.h"
#include "probe/tracer.h"

static const fm_access *source;
static fm_c10_usage_hook *next_usage;
static fm_c10_refusal_hook *next_refusal;

static char **process_arguments;

/* The C library passes them to a library that is opened later, too. */
__attribute__((constructor)) static void keep_arguments(int count, char **arguments)
{
    (void)count;
    process_arguments = arguments;
}

const fm_access *fm_torch_access(void)
{
    return __atomic_load_n(&source, __ATOMIC_ACQUIRE);
}

static void hear_usage(void *block, int64_t bytes, int64_t allocated, int64_t reserved,
                       fm_c10_device device)
{
    fm_c10_change(block, bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);
    next_usage(block, bytes, allocated, reserved, device);
}

static void hear_refusal(int64_t bytes, int64_t allocated, int64_t reserved, fm_c10_device device)
{
    fm_c10_refuse(bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);
    next_refusal(bytes, allocated, reserved, device);
}

const fm_access *fm_probe_access(void)
{
    const fm_access *(*get)(void) = dlsym(RTLD_DEFAULT, FM_ACCESS_FUNCTION);
    dlerror();
    const fm_access *access = get ? get() : NULL;
    return access && access->ledger_magic == FM_LEDGER_MAGIC && access->is_recording() ? access
                                                                                       : NULL;
}

/* The probe's, if `target` is its hook, as under RTLD_DEEPBIND it is not. */
static const fm_access *find_probe(void *target)
{
    const fm_access *access = fm_probe_access();
    fm_library probe;
    bool hears = access && fm_library_at(&probe, (uintptr_t)access->is_recording) &&
                 fm_library_holds(&probe, (uintptr_t)target);
    return hears ? access : NULL;
}

static bool keep_private(int fd)
{
    (void)fd;
    return true;
}

/* Without a ledger the totals still work, and only a refusal's lines are missing. */
static void start_ledger(void)
{
    fm_shared_process process = {.pid = getpid(),
                                 .rank = FM_UNKNOWN,
                                 .created_ns = fm_clock_steady(),
                                 .loaded_wall_ns = fm_clock_wall(),
                                 .exit_rss_high = FM_UNKNOWN};
    if (!getcwd(process.directory, sizeof process.directory))
        process.directory[0] = '\0';
    fm_tracer_start(&process, keep_private);
}

static int redirect(const struct link_map *library, const char *usage, const char *refusal)
{
    /* An earlier attempt may have got half way, and its hook must not forward to itself. */
    if (!next_usage) {
        next_usage = fm_imports_target(library, usage);
        next_refusal = fm_imports_target(library, refusal);
        fm_code_find_command(process_arguments);
        fm_cpython_attach(RTLD_DEFAULT);
        pthread_atfork(NULL, NULL, fm_library_forked);
        start_ledger();
    }
    if (!fm_imports_redirect(library, refusal, hear_refusal) ||
        !fm_imports_redirect(library, usage, hear_usage))
        return fm_fail_errno(FM_ESYSTEM, "cannot redirect the reports of %s", library->l_name);
    return 0;
}

int fm_torch_attach(void)
{
    /* A forked child keeps the hooks, but not the ledger. */
    static int attached_pid;
    if (source == &fm_own_access && attached_pid != getpid())
        start_ledger();
    attached_pid = getpid();
    if (source)
        return 0;

    fm_library_init();
    const struct link_map *library = fm_imports_library("libc10_cuda");
    if (!library && !(library = fm_imports_library("libc10_hip")))
        return fm_fail(FM_EABSENT, "PyTorch's CUDA or ROCm library is not loaded");

    static const char *const names[][2] = {{FM_C10_USAGE, FM_C10_REFUSAL},
                                           {FM_C10_USAGE_SIGNED, FM_C10_REFUSAL_SIGNED}};
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        void *target = fm_imports_target(library, names[i][0]);
        if (!target || !fm_imports_target(library, names[i][1]))
            continue;
        const fm_access *probe = find_probe(target);
        if (!probe)
            FM_TRY(redirect(library, names[i][0], names[i][1]));
        __atomic_store_n(&source, probe ? probe : &fm_own_access, __ATOMIC_RELEASE);
        return 0;
    }
    return fm_fail(FM_EABSENT, "%s does not report its allocations in a way that Floodmark knows",
                   library->l_name);
}
