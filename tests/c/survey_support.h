/* What the survey's tests share: ticking until something holds, made-up processes in a fixture
 * tree, and real ones that take orders. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "os/file.h"
#include "record/survey.h"
#include "support.h"

static inline const fm_survey_view *tick(fm_survey *survey)
{
    static const fm_survey_view none;
    const fm_survey_view *view = &none;
    assert_ok(fm_survey_tick(&view, survey));
    return view;
}

static inline const fm_survey_view *tick_afresh(fm_survey *survey)
{
    fm_survey_refresh(survey, 60 * FM_SECOND);
    return tick(survey);
}

/* Ticks into `view` until `condition` holds. */
#define tick_until(view, survey, condition)                                                        \
    for (int64_t end_ = fm_clock_steady() + 60 * FM_SECOND; (view) = tick(survey), !(condition);   \
         usleep(2000))                                                                             \
        if (fm_clock_steady() > end_)                                                              \
    fail_msg("never true: %s", #condition)

static inline const fm_survey_process *process_of(const fm_survey_view *view, int pid)
{
    for (size_t i = 0; i < view->process_count; i++)
        if (view->processes[i].pid == pid)
            return &view->processes[i];
    return NULL;
}

static inline size_t count_notes(const fm_survey_view *view, const char *part)
{
    size_t count = 0;
    for (size_t i = 0; i < view->note_count; i++)
        count += strstr(view->notes[i], part) != NULL;
    return count;
}

/* A name or a file's content. The result lasts for the next seven calls. */
static inline FM_PRINTF(1, 2) const char *text(const char *format, ...)
{
    static char texts[8][1024];
    static unsigned next;
    char *out = texts[next++ % 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out, sizeof *texts, format, arguments);
    va_end(arguments);
    return out;
}

/* Sizes are MiB. */
typedef struct fake_process {
    int pid, parent, started, image, anon, file, shmem, high_water, faults;
    bool forked, zombie;
} fake_process;

static inline void write_process(const char *root, fake_process fake)
{
    int resident = fake.anon + fake.file + fake.shmem;
    scratch_write(
        root, text("proc/%d/stat", fake.pid),
        text("%d (a) R (b) %c %d 1 1 0 -1 %d %d 0 0 0 0 0 0 0 20 0 1 0 %d %lld %d 0 %d 0 0 "
             "0 0 0 0 0 0 0 0 0 17 0\n",
             fake.pid, fake.zombie ? 'Z' : 'S', fake.parent, fake.forked ? 0x40 : 0, fake.faults,
             fake.started, 4096LL * fake.pid, resident * 256, fake.image ? fake.image : fake.pid));
    scratch_write(root, text("proc/%d/status", fake.pid),
                  text("Name:\ta\nVmHWM:\t%d kB\nVmRSS:\t%d kB\nRssAnon:\t%d kB\nRssFile:\t%d kB\n"
                       "RssShmem:\t%d kB\n",
                       FM_MAX(fake.high_water, resident) << 10, resident << 10, fake.anon << 10,
                       fake.file << 10, fake.shmem << 10));
}

static inline void write_descriptor(const char *root, int pid, int fd, const char *target)
{
    assert_ok(fm_directory_create(scratch_path(root, text("proc/%d/fd", pid))));
    assert_int_equal(symlink(target, scratch_path(root, text("proc/%d/fd/%d", pid, fd))), 0);
}

/* In `variables`, a semicolon ends each. */
static inline void write_environment(const char *root, int pid, const char *variables)
{
    char bytes[256];
    size_t size = strlen(variables);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(variables[i] == ';' ? '\0' : variables[i]);
    assert_ok(fm_file_replace(scratch_path(root, text("proc/%d/environ", pid)), bytes, size));
}

static inline fm_survey *open_fixture(const char *root, fm_survey_options options)
{
    fm_survey *survey = NULL;
    options.proc_root = scratch_path(root, "proc");
    options.sys_root = scratch_path(root, "sys");
    options.shm_root = options.shm_root ? options.shm_root : scratch_path(root, "none");
    assert_ok(fm_survey_open(&survey, &options));
    return survey;
}

/* A real job. Each of its processes runs the functions sent to its pid, and answers with what they
 * return. They end when the test closes the job or dies. */
typedef int (*order)(void);

static struct {
    int alive[2], root;
    volatile struct {
        int pid, answer;
        order run;
    } *box;
} job;

static inline _Noreturn void obey(void)
{
    for (char byte; read(job.alive[0], &byte, 1) != 0; usleep(1000)) {
        if (__atomic_load_n(&job.box->pid, __ATOMIC_ACQUIRE) != getpid())
            continue;
        job.box->answer = job.box->run();
        __atomic_store_n(&job.box->pid, 0, __ATOMIC_RELEASE);
    }
    _exit(0);
}

static inline int ask(int pid, order run)
{
    job.box->run = run;
    __atomic_store_n(&job.box->pid, pid, __ATOMIC_RELEASE);
    for (int64_t end = fm_clock_steady() + 60 * FM_SECOND;
         __atomic_load_n(&job.box->pid, __ATOMIC_ACQUIRE); usleep(500))
        assert_true(fm_clock_steady() < end);
    return job.box->answer;
}

static inline int order_fork(void)
{
    int pid = fork();
    if (pid == 0)
        obey();
    return pid;
}

static inline fm_survey *start_job(fm_survey_options options)
{
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    assert_int_equal(pipe2(job.alive, O_NONBLOCK | O_CLOEXEC), 0);
    job.box = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if ((job.root = fork()) == 0) {
        close(job.alive[1]);
        obey();
    }
    fm_survey *survey = NULL;
    options.root_pid = job.root;
    options.no_gpus = true;
    assert_ok(fm_survey_open(&survey, &options));
    return survey;
}

static inline void end_job(fm_survey *survey)
{
    fm_survey_free(survey);
    close(job.alive[0]);
    close(job.alive[1]);
    while (wait(NULL) > 0)
        ;
    munmap((void *)job.box, 4096);
}

/* Waits until a child of ours is a zombie, and leaves it one. */
static inline void kill_child(int pid)
{
    siginfo_t info;
    assert_int_equal(kill(pid, SIGKILL), 0);
    assert_int_equal(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT), 0);
}
