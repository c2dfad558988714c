/* The agent's thread. An allocation that finds an errand waiting starts it, so a main thread that
 * is blocked in join() delays nothing. It ends when there is nothing left to do, and before a fork
 * or the interpreter's exit, so that neither ever meets it. `threading` never hears of it. */
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/agent.h"
#include "probe/host.h"

#define POLL_EVERY (50 * FM_MILLISECOND)
#define RETRY_AFTER (50 * FM_MILLISECOND)
#define STOP_PATIENCE (2 * FM_SECOND)
/* A new thread takes its stack and a malloc arena: 72 MiB of address space. */
#define LEAST_ADDRESS_LIMIT (8 * FM_GIB)
enum {
    POLL_SHARE = 200 /* polling takes at most one part in this of the time */
};

static bool installed;

/* A forked child starts with it zeroed. */
static struct {
    int running, tid;
    int holds; /* forks under way, and the exit; the thread waits on it */
    int64_t not_before;
} agent;

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_SEQ_CST)

static fm_shared_desk *desk; /* of the errands last taken; a ledger's header never moves */

static uint32_t take_errands(bool at_exit)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return 0;
    fm_shared_header *header = visit.tracer->writer.header;
    STORE(desk, &header->desk);
    uint32_t errands = FM_SHARED_SWAP(header->desk.errands, 0);
    if (at_exit) {
        errands = (errands | FM_SHARED_LOAD(header->desk.at_exit)) & ~FM_ERRAND_FREE_CACHES;
        /* A job that dies of a refusal is gone before the recorder could ask. */
        for (uint32_t i = 0; i < header->space_count; i++)
            if (header->spaces[i].refusals)
                errands |=
                    FM_ERRAND_CENSUS | (i >= FM_LEDGER_FIRST_GPU ? FM_ERRAND_CACHE_STATE : 0);
    }
    errands = FM_SHARED_LOAD(header->desk.allowed) ? errands : 0;
    fm_tracer_leave(&visit);
    return errands;
}

/* Returns whether there are pools to go on polling. */
static bool run_errands(uint32_t errands)
{
    uintptr_t thread = fm_python.this_thread();
    if (fm_py.enter_tracing)
        fm_py.enter_tracing(thread);
    if (errands & FM_ERRAND_FREE_CACHES)
        fm_script_call("free_caches");
    if (errands & FM_ERRAND_CACHE_STATE)
        fm_script_call("describe_caches");
    bool polling = errands & FM_ERRAND_POOLS && fm_script_call("poll_pools");
    if (errands & FM_ERRAND_CENSUS)
        fm_census_take();
    if (errands & FM_ERRAND_CELLS)
        fm_cells_answer(LOAD(desk));
    if (fm_py.leave_tracing)
        fm_py.leave_tracing(thread);
    return polling;
}

/* The GIL is taken anew for each errand, so that their pauses do not add up. */
static bool run_in_turns(uint32_t errands)
{
    bool polling = false;
    for (uint32_t errand = 1; errand <= errands; errand <<= 1) {
        if (!(errands & errand) || LOAD(agent.holds) || !fm_cpython_readable())
            continue;
        int state = fm_py.PyGILState_Ensure();
        polling |= run_errands(errand);
        fm_py.PyGILState_Release(state);
    }
    return polling;
}

static void *serve(void *unused)
{
    STORE(agent.tid, (int)syscall(SYS_gettid));
    pthread_setname_np(pthread_self(), "floodmark-agent");
    fm_thread.role = FM_ROLE_AGENT;
    int64_t next_poll = 0;
    for (bool polling = false; !LOAD(agent.holds);) {
        uint32_t errands = take_errands(false);
        run_in_turns(errands & ~FM_ERRAND_POOLS);
        if (polling ? fm_clock_steady() >= next_poll : errands & FM_ERRAND_POOLS) {
            int64_t before = fm_agent_clock();
            polling = run_in_turns(FM_ERRAND_POOLS);
            int64_t rest = (fm_agent_clock() - before) * POLL_SHARE;
            next_poll = fm_clock_steady() + FM_MIN(rest, 250 * FM_MILLISECOND);
        }
        if (!polling)
            break;
        const struct timespec wait = fm_clock_timespec(POLL_EVERY);
        syscall(SYS_futex, &agent.holds, FUTEX_WAIT_PRIVATE, 0, &wait);
    }
    STORE(agent.running, false);
    return unused;
}

/* libc, the loader and the allocator may hold locks that starting a thread needs. */
static bool may_start_from(uintptr_t caller)
{
    fm_library library;
    if (fm_library_holds(&fm_host.library, caller) || !fm_library_at(&library, caller))
        return false;
    return !fm_library_named(library.path, "libc.") && !fm_library_named(library.path, "libc-") &&
           !fm_library_named(library.path, "libpthread") &&
           !fm_library_named(library.path, "ld-") && !fm_library_named(library.path, "libdl");
}

static bool start_thread(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur < LEAST_ADDRESS_LIMIT)
        return false;
    /* The job's signals must go to the job's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static void wake(uintptr_t caller)
{
    if (!LOAD(installed) || LOAD(agent.running) || fm_clock_steady() < LOAD(agent.not_before) ||
        !may_start_from(caller) || !fm_tracer_is_ours() ||
        __atomic_exchange_n(&agent.running, true, __ATOMIC_SEQ_CST))
        return;
    if (LOAD(agent.holds) || !fm_cpython_readable() || !start_thread()) {
        STORE(agent.not_before, fm_clock_steady() + RETRY_AFTER);
        STORE(agent.running, false);
    }
}

/* Python counts the kernel's threads at a fork, and warns if there are several. */
static bool thread_lingers(int64_t waited)
{
    int tid = LOAD(agent.tid);
    if (LOAD(agent.running))
        return waited < STOP_PATIENCE && fm_thread.role != FM_ROLE_AGENT;
    return tid && waited < STOP_PATIENCE / 8 && syscall(SYS_tgkill, getpid(), tid, 0) == 0;
}

static void hold(void)
{
    int saved_errno = errno;
    __atomic_add_fetch(&agent.holds, 1, __ATOMIC_SEQ_CST);
    if (thread_lingers(0)) {
        syscall(SYS_futex, &agent.holds, FUTEX_WAKE_PRIVATE, 1);
        void *state = fm_py.PyEval_SaveThread();
        const struct timespec pause = fm_clock_timespec(FM_MILLISECOND / 10);
        for (int64_t start = fm_clock_steady(); thread_lingers(fm_clock_steady() - start);)
            nanosleep(&pause, NULL);
        fm_py.PyEval_RestoreThread(state);
    }
    STORE(agent.tid, 0);
    errno = saved_errno;
}

static fm_object *before_fork(fm_object *self, fm_object *arguments)
{
    (void)self, (void)arguments;
    hold();
    return fm_py.Py_BuildValue("");
}

static fm_object *after_fork(fm_object *self, fm_object *arguments)
{
    (void)self, (void)arguments;
    STORE(agent.not_before, fm_clock_steady() + RETRY_AFTER); /* the count may come after this */
    if (LOAD(agent.holds))
        __atomic_sub_fetch(&agent.holds, 1, __ATOMIC_SEQ_CST);
    return fm_py.Py_BuildValue("");
}

static void forget_parent(void)
{
    memset(&agent, 0, sizeof agent);
}

/* Like the call that it is part of, it runs no Python code. */
static void install(void)
{
    static const fm_method before = {"floodmark_before_fork", before_fork, FM_TAKES_TUPLE, NULL};
    static const fm_method after = {"floodmark_after_fork", after_fork, FM_TAKES_TUPLE, NULL};
    fm_object *posix = fm_py_load() ? fm_module_globals("posix") : NULL;
    fm_object *add = posix ? fm_py.PyDict_GetItemString(posix, "register_at_fork") : NULL;
    if (!add)
        return;
    fm_object *none = fm_py.Py_BuildValue("()");
    fm_object *keywords =
        fm_py.Py_BuildValue("{sNsN}", "before", fm_py.PyCFunction_NewEx(&before, NULL, NULL),
                            "after_in_parent", fm_py.PyCFunction_NewEx(&after, NULL, NULL));
    fm_object *result = none && keywords ? fm_py.PyObject_Call(add, none, keywords) : NULL;
    STORE(installed, result != NULL);
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(result);
    fm_py.Py_DecRef(keywords);
    fm_py.Py_DecRef(none);
}

static bool is_unset(const char *getter)
{
    fm_object *function = fm_py.PySys_GetObject(getter);
    fm_object *hook = function ? fm_py.PyObject_CallNoArgs(function) : NULL;
    bool unset = hook && strcmp(fm_type_name(hook->type), "NoneType") == 0;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(hook);
    return unset;
}

/* Up to 3.10, a daemon thread that has asked for the GIL and is still waiting when the interpreter
 * is freed will crash. Work at exit makes threads ask, so they get their turn after it. */
static void let_waiters_run(void)
{
    void *state = fm_py.PyEval_SaveThread();
    const struct timespec pause = fm_clock_timespec(5 * FM_MILLISECOND);
    nanosleep(&pause, NULL);
    fm_py.PyEval_RestoreThread(state);
}

/* On the exiting thread, while the program's globals and last traceback are alive. */
static void finish(void)
{
    if (!LOAD(installed))
        return;
    hold();
    uint32_t errands = take_errands(true);
    if (errands && !fm_py.enter_tracing && !(is_unset("gettrace") && is_unset("getprofile")))
        errands &= FM_ERRAND_CENSUS | FM_ERRAND_CELLS; /* the job's tracer would see agent.py */
    uint8_t role = fm_thread.role;
    fm_thread.role = FM_ROLE_AGENT;
    if (errands)
        run_errands(errands);
    /* It needs the pools' last figures, so it comes after them. */
    bool refused = LOAD(desk) && FM_SHARED_LOAD(LOAD(desk)->allowed) && fm_fatal_record(LOAD(desk));
    if (refused && !(errands & FM_ERRAND_CENSUS))
        run_errands(FM_ERRAND_CENSUS);
    fm_thread.role = role;
    if (errands || refused)
        let_waiters_run();
}

void fm_agent_init(void)
{
    fm_python.agent = (fm_agent_hooks){install, wake, finish};
    pthread_atfork(NULL, NULL, forget_parent);
}
