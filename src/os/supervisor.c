#include "os/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

/* Slurm and systemd signal a job's processes one at a time: this lets them reach the helper. */
#define SENDER_TIME (10 * FM_MILLISECOND)
#define ANSWER_TIME FM_SECOND
#define FINISH_TIME (20 * FM_SECOND)

typedef struct message {
    enum {
        ASK,
        ANSWER,
        END,
        RESULT
    } kind;
    unsigned serial;
    int signal, sender; /* ASK: did this reach you too? */
    int result;
    fm_job_end end;
    char text[512];
} message;

static void send_message(int channel, message sent)
{
    send(channel, &sent, sizeof sent, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Returns 1 with a message, 0 at the deadline or when `fd` is readable, -1 if the peer is gone. */
static int receive_message(message *out, int channel, int fd, int64_t deadline)
{
    struct pollfd watched[] = {{channel, POLLIN, 0}, {fd, POLLIN, 0}};
    int64_t left = deadline - fm_clock_steady();
    struct timespec timeout = fm_clock_timespec(FM_MAX(left, 0));
    if (channel < 0)
        return -1;
    if (ppoll(watched, 2, &timeout, NULL) <= 0 || !watched[0].revents)
        return 0;
    return recv(channel, out, sizeof *out, 0) == sizeof *out ? 1 : -1;
}

static _Noreturn void become_job(const fm_supervisor *supervisor, char *const *argv,
                                 char *const *environment, int report)
{
    sigaction(SIGCHLD, &supervisor->on_child, NULL);
    sigprocmask(SIG_SETMASK, &supervisor->mask, NULL);
    execvpe(argv[0], argv, environment);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) == sizeof cause ? 127 : 126);
}

static int spawn(fm_supervisor *supervisor, char *const *argv, char *const *environment)
{
    int report[2], cause = 0;
    if (pipe2(report, O_CLOEXEC) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot start %s", argv[0]);
    supervisor->job = fork();
    if (supervisor->job == 0)
        become_job(supervisor, argv, environment, report[1]);
    fm_file_close(&report[1]);
    bool failed = supervisor->job > 0 && read(report[0], &cause, sizeof cause) == sizeof cause;
    fm_file_close(&report[0]);
    if (supervisor->job < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot start %s", argv[0]);
    if (!failed)
        return 0;
    waitpid(supervisor->job, NULL, 0);
    if (cause == ENOENT && !strchr(argv[0], '/'))
        return fm_fail(FM_ENOTFOUND, "%s: command not found", argv[0]);
    errno = cause;
    return fm_fail_errno(cause == ENOENT ? FM_ENOTFOUND : FM_ENOEXEC, "cannot run %s", argv[0]);
}

int fm_supervisor_start(fm_supervisor *out, char *const *argv, char *const *environment)
{
    *out = (fm_supervisor){.channel = -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &out->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &out->on_child);
    prctl(PR_GET_CHILD_SUBREAPER, &out->was_subreaper);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int rc = spawn(out, argv, environment);
    if (rc < 0)
        fm_supervisor_release(out);
    else
        out->foreground = fm_foreground_open(out->job);
    return rc;
}

int fm_supervisor_fork(fm_supervisor *supervisor)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot start the recorder");
    int pid = fork();
    supervisor->channel = ends[pid == 0];
    fm_file_close(&ends[pid != 0]);
    if (pid < 0) {
        fm_file_close(&supervisor->channel);
        return fm_fail_errno(FM_ESYSTEM, "cannot start the recorder");
    }
    supervisor->helper = pid;
    if (pid > 0)
        return 0;
    /* A name of its own, or `pkill floodmark` would look like a signal to the whole group. */
    prctl(PR_SET_NAME, "fm-recorder");
    fm_file_close(&supervisor->foreground.terminal);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = FM_MIN(files.rlim_max, FM_MAX(files.rlim_cur, 65536));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return 1;
}

/* Whether a signal went to the whole process group, as Ctrl+C does, and not to us alone. Only the
 * helper can tell: it is in the group, and nobody signals it by its own pid. */
static bool reached_group(const fm_supervisor *supervisor, const siginfo_t *signal)
{
    static unsigned serial;
    struct timespec pause = fm_clock_timespec(SENDER_TIME);
    nanosleep(&pause, NULL);
    send_message(supervisor->channel, (message){.kind = ASK,
                                                .serial = ++serial,
                                                .signal = signal->si_signo,
                                                .sender = signal->si_pid});
    int64_t deadline = fm_clock_steady() + ANSWER_TIME;
    message answer;
    while (receive_message(&answer, supervisor->channel, -1, deadline) > 0)
        if (answer.kind == ANSWER && answer.serial == serial)
            return answer.result;
    int number = signal->si_signo;
    return signal->si_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH);
}

/* Who else would have had a signal to our group, were the job in our place: a target for kill(), or
 * 0 for nobody. */
static int beyond_group(int job, const siginfo_t *signal)
{
    int group = getpgid(job);
    if (group == getpgrp() || (signal->si_signo == SIGHUP && getsid(job) != getsid(0)))
        return 0;
    /* As the leader it could not have left, and its children would be in the group too. */
    if (getpgrp() == getpid())
        return group == job ? -job : job;
    /* The terminal means the group alone, but `timeout` and its like mean their child as well. */
    return signal->si_code == SI_KERNEL ? 0 : job;
}

static void relay(const fm_supervisor *supervisor, const siginfo_t *signal)
{
    int job = supervisor->job;
    int target = reached_group(supervisor, signal) ? beyond_group(job, signal) : job;
    if (!target || signal->si_pid == job)
        return;
    if (signal->si_code == SI_QUEUE)
        sigqueue(job, signal->si_signo, signal->si_value);
    else
        kill(target, signal->si_signo);
}

/* The shell watches us, so we stop when job control stops the job. */
static void stop_with_job(int number)
{
    sigset_t only, pending;
    sigpending(&pending);
    if (number == SIGSTOP || sigismember(&pending, SIGCONT))
        return;
    sigemptyset(&only);
    sigaddset(&only, number);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* A child's high-water mark includes the copy of us that it was until its exec. */
static int64_t job_resident_high(const struct rusage *usage)
{
    fm_buf status = {0};
    const char *field = fm_file_read(&status, "/proc/self/status", FM_MIB) == 0
                            ? strstr(fm_buf_string(&status), "VmHWM:")
                            : NULL;
    bool its_own = field && usage->ru_maxrss > strtol(field + strlen("VmHWM:"), NULL, 10) + 1024;
    fm_buf_free(&status);
    return its_own ? usage->ru_maxrss * FM_KIB : FM_UNKNOWN;
}

static int follow_job(fm_job_end *out, fm_supervisor *supervisor)
{
    sigset_t all;
    sigfillset(&all);
    for (int64_t start = fm_clock_steady();;) {
        int status, pid;
        struct rusage usage;
        while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED, &usage)) > 0) {
            if (pid == supervisor->helper && !WIFSTOPPED(status))
                supervisor->helper = 0;
            if (pid != supervisor->job)
                continue;
            if (WIFSTOPPED(status)) {
                stop_with_job(WSTOPSIG(status));
                continue;
            }
            *out = (fm_job_end){WIFEXITED(status) ? WEXITSTATUS(status) : FM_UNKNOWN,
                                WIFSIGNALED(status) ? WTERMSIG(status) : FM_UNKNOWN,
                                job_resident_high(&usage)};
            return 0;
        }
        if (pid < 0 && errno != EINTR)
            return fm_fail_errno(FM_ESYSTEM, "cannot wait for the job");
        siginfo_t signal;
        /* A job that makes a group does so as it starts, as a rule. */
        struct timespec pause =
            fm_clock_timespec(FM_MIN(FM_MILLISECOND + (fm_clock_steady() - start) / 2, FM_SECOND));
        bool watching = fm_foreground_follow(&supervisor->foreground);
        int number = sigtimedwait(&all, &signal, watching ? &pause : NULL);
        if (number == SIGCONT)
            fm_foreground_resume(&supervisor->foreground);
        if (number > 0 && number != SIGCHLD)
            relay(supervisor, &signal);
    }
}

int fm_supervisor_wait(fm_job_end *out, fm_supervisor *supervisor)
{
    int rc = follow_job(out, supervisor);
    fm_foreground_close(&supervisor->foreground);
    return rc;
}

int fm_supervisor_dismiss(fm_supervisor *supervisor, fm_job_end end)
{
    send_message(supervisor->channel, (message){.kind = END, .end = end});
    int64_t deadline = fm_clock_steady() + FINISH_TIME;
    message reply = {0};
    int got;
    do
        got = receive_message(&reply, supervisor->channel, -1, deadline);
    while (got >= 0 && reply.kind != RESULT && fm_clock_steady() < deadline);
    fm_file_close(&supervisor->channel);

    /* One that is stuck in a driver or on a disk may never die, so it gets only a moment. */
    deadline = fm_clock_steady() + FM_SECOND;
    if (supervisor->helper && reply.kind != RESULT)
        kill(supervisor->helper, SIGKILL);
    while (supervisor->helper && waitpid(supervisor->helper, NULL, WNOHANG) == 0 &&
           fm_clock_steady() < deadline)
        usleep(200);
    if (reply.kind != RESULT)
        return fm_fail(FM_ESYSTEM, "the recorder %s", got < 0 ? "died" : "is stuck");
    return reply.result < 0 ? fm_fail(reply.result, "%s", reply.text) : 0;
}

void fm_supervisor_release(fm_supervisor *supervisor)
{
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0) {
    }
    prctl(PR_SET_CHILD_SUBREAPER, supervisor->was_subreaper);
    sigaction(SIGCHLD, &supervisor->on_child, NULL);
    sigprocmask(SIG_SETMASK, &supervisor->mask, NULL);
}

int fm_supervisor_die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    kill(getpid(), number);
    return 128 + number; /* a container's first process cannot signal itself */
}

fm_helper_news fm_helper_wait(fm_job_end *end, fm_supervisor *supervisor, int fd, int64_t deadline)
{
    message request;
    int got;
    while ((got = receive_message(&request, supervisor->channel, fd, deadline)) > 0) {
        if (request.kind == END) {
            *end = request.end;
            return FM_HELPER_JOB_ENDED;
        }
        sigset_t only;
        siginfo_t signal;
        sigemptyset(&only);
        sigaddset(&only, request.signal);
        request.kind = ANSWER;
        request.result = sigtimedwait(&only, &signal, &(struct timespec){0}) > 0 &&
                         signal.si_pid == request.sender;
        send_message(supervisor->channel, request);
    }
    return got < 0 ? FM_HELPER_ORPHANED : FM_HELPER_NOTHING;
}

void fm_helper_exit(fm_supervisor *supervisor, int rc)
{
    message result = {.kind = RESULT, .result = rc};
    fm_text_printable(result.text, sizeof result.text, rc < 0 ? fm_error_message() : "");
    send_message(supervisor->channel, result);
    _exit(0);
}
