#include "probe/tracer.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "probe/cpython.h"

FM_THREAD_LOCAL fm_thread_state fm_thread;

static fm_tracer *current;
static char executable[PATH_MAX];
static bool wiped_on_fork; /* Linux 4.14 and later */

enum {
    SPINS = 200,
    /* Of 100 ms each. They are counted, not timed, so that a stopped job uses up only one. */
    PATIENT_WAITS = 100
};

static void note_python(fm_writer *writer)
{
    FM_SHARED_STORE(writer->header->process.python_version, fm_python.version);
    if (fm_python.version && !fm_python.known)
        fm_writer_flag(writer, FM_LEDGER_UNKNOWN_PYTHON);
}

bool fm_tracer_start(const fm_shared_process *process, bool (*deliver)(int fd))
{
    fm_tracer *tracer = current;
    if (tracer && tracer->pid && madvise(tracer, sizeof *tracer, MADV_DONTNEED) < 0)
        return false;
    if (!tracer) {
        if (!(tracer = fm_pages_new(sizeof *tracer)))
            return false;
        if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
            executable[0] = '\0';
        wiped_on_fork = madvise(tracer, sizeof *tracer, MADV_WIPEONFORK) == 0;
        __atomic_store_n(&current, tracer, __ATOMIC_RELEASE);
    }
    tracer->pid = process->pid;
    int fd = fm_writer_open(&tracer->writer, process, SIZE_MAX);
    if (fd < 0)
        return false;
    note_python(&tracer->writer);
    bool delivered = deliver(fd);
    close(fd);
    if (!delivered)
        fm_writer_close(&tracer->writer);
    __atomic_store_n(&tracer->open, delivered, __ATOMIC_RELEASE);
    return delivered;
}

bool fm_tracer_is_ours(void)
{
    return current && current->open && current->pid == getpid();
}

/* A signal handler can jump out of the probe, or never return, and so keep the lock for ever. The
 * other threads then give up recording rather than hang the job. */
static FM_OUTLINE bool wait_for_lock(fm_tracer *tracer)
{
    for (int i = 0; i < SPINS; i++)
        if (tracer->lock == FM_LOCK_FREE && fm_lock_try(&tracer->lock))
            return true;
    const struct timespec wait = fm_clock_timespec(100 * FM_MILLISECOND);
    for (int waits = 0; waits < PATIENT_WAITS;) {
        int cause = fm_lock_contend(&tracer->lock, &wait);
        if (!cause)
            return true;
        waits = cause == EAGAIN ? 0 : waits + (cause == ETIMEDOUT);
    }
    __atomic_store_n(&tracer->open, false, __ATOMIC_RELAXED);
    fm_writer_flag(&tracer->writer, FM_LEDGER_BLOCKS_FULL);
    return false;
}

bool fm_tracer_enter(fm_visit *out)
{
    fm_tracer *tracer = __atomic_load_n(&current, __ATOMIC_ACQUIRE);
    if (fm_thread.busy || !tracer || !__atomic_load_n(&tracer->open, __ATOMIC_ACQUIRE) ||
        (!wiped_on_fork && tracer->pid != getpid()))
        return false;
    fm_thread.busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *out = (fm_visit){.tracer = tracer, .saved_errno = errno};
    if (fm_lock_try(&tracer->lock) || wait_for_lock(tracer))
        return true;
    errno = out->saved_errno;
    fm_thread.busy = false;
    return false;
}

/* The handle is never closed, which keeps the library loaded for as long as we point into it. */
static FM_OUTLINE void attach_late_python(fm_tracer *tracer, const char *path)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (handle && fm_cpython_attach(handle) && wait_for_lock(tracer)) {
        note_python(&tracer->writer);
        fm_lock_release(&tracer->lock);
    }
}

void fm_tracer_leave(fm_visit *visit)
{
    fm_lock_release(&visit->tracer->lock);
    if (visit->saw_frames)
        fm_cpython_watch_exit();
    if (visit->waker && fm_python.agent.wake)
        fm_python.agent.wake(visit->waker);
    if (visit->python_path)
        attach_late_python(visit->tracer, visit->python_path);
    errno = visit->saved_errno;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    fm_thread.busy = false;
}

void fm_tracer_end(void)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return;
    fm_python.ended = true;
    fm_writer_end(&visit.tracer->writer);
    fm_tracer_leave(&visit);
}

static uint32_t library_node(fm_visit *visit, uintptr_t caller)
{
    fm_library library;
    if (!fm_library_at(&library, caller))
        return FM_NONE;
    if (!fm_python.version && fm_library_named(library.path, "libpython3"))
        visit->python_path = library.path;
    const char *path = library.path[0] ? library.path : executable;
    if (!path[0])
        return FM_NONE;
    fm_writer *writer = &visit->tracer->writer;
    uint32_t name = fm_writer_name(writer, path, strlen(path));
    return fm_writer_node(writer, (fm_shared_node){FM_NONE, name, FM_NONE, FM_UNKNOWN});
}

static uint32_t native_node(fm_visit *visit, uintptr_t caller)
{
    if (fm_library_at_is_fast())
        return library_node(visit, caller);
    uintptr_t page = caller / 4096 + 1;
    struct fm_native_caller *known =
        &visit->tracer->callers[fm_table_mix(page) % FM_COUNT(visit->tracer->callers)];
    if (known->page != page)
        *known = (struct fm_native_caller){page, library_node(visit, caller)};
    return known->node;
}

static fm_stack python_stack(fm_visit *visit, fm_origin origin)
{
    fm_tracer *tracer = visit->tracer;
    fm_stacks *stacks = &tracer->stacks;
    fm_writer *writer = &tracer->writer;
    fm_stack base = FM_NO_STACK;
    if (origin.pass || (fm_thread.role == FM_ROLE_AUTOGRAD && origin.space < FM_LEDGER_FIRST_GPU))
        base = fm_backward_stack(&tracer->backward, stacks, writer, origin.pass);

    fm_stack_read(&tracer->frames, stacks, writer, fm_python.this_thread(), false);
    visit->saw_frames = tracer->frames.count > 0;
    /* Imports make most of a job's distinct stacks, and nobody reads those of small blocks. */
    if (origin.flags & FM_LEDGER_SITE_SAMPLED && fm_stack_imports(stacks, writer, &tracer->frames))
        return (fm_stack){FM_NONE, FM_LEDGER_SITE_IMPORT};
    return fm_stack_resolve(stacks, writer, base, &tracer->frames, false);
}

uint32_t fm_tracer_site(fm_visit *visit, fm_origin origin)
{
    if (FM_SHARED_LOAD(visit->tracer->writer.header->desk.errands))
        visit->waker = origin.caller;
    fm_stack stack = fm_cpython_readable() ? python_stack(visit, origin) : FM_NO_STACK;
    if (stack.node == FM_NONE && !stack.flags)
        stack.node = native_node(visit, origin.caller);
    return fm_writer_site(&visit->tracer->writer, origin.space, stack.node,
                          origin.flags | stack.flags);
}
