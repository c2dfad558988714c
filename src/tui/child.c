#include "tui/child.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/plan.h"
#include "base/text.h"
#include "os/preload.h"

typedef FM_VEC(const char *) words;

typedef struct launch {
    char program[PATH_MAX], pid[16];
    words arguments;
    fm_names environment;
    int log, channel;
} launch;

static int add_words(words *out, const char *const *more)
{
    for (; *more; more++)
        FM_TRY(FM_PUSH(out, *more));
    return 0;
}

static int prepare(launch *how, const char *directory, const char *const *flags,
                   char *const *command)
{
    if (readlink("/proc/self/exe", how->program, sizeof how->program - 1) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot find the floodmark command");
    words *list = &how->arguments;
    FM_TRY(add_words(list, (const char *[]){"floodmark", command ? "run" : "attach", "-o",
                                            directory, command ? NULL : "-q", NULL}));
    FM_TRY(add_words(list, flags));
    FM_TRY(FM_PUSH(list, "--"));
    FM_TRY(
        add_words(list, command ? (const char *const *)command : (const char *[]){how->pid, NULL}));
    FM_TRY(FM_PUSH(list, NULL));

    char number[16];
    snprintf(number, sizeof number, "%d", how->channel);
    FM_TRY(fm_environment_copy(&how->environment));
    /* Python would hold back what it prints, since its output is now a file. */
    if (!getenv("PYTHONUNBUFFERED"))
        FM_TRY(fm_environment_set(&how->environment, "PYTHONUNBUFFERED", "1"));
    return fm_environment_set(&how->environment, FM_ANNOUNCE_VARIABLE, number);
}

/* There may be threads, so only system calls from here to exec. */
static _Noreturn void become(const launch *how, bool runs, pid_t parent)
{
    setsid();
    if (!runs && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
        _exit(1);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 && dup2(how->log, STDOUT_FILENO) >= 0 &&
        dup2(how->log, STDERR_FILENO) >= 0 && fcntl(how->channel, F_SETFD, 0) == 0)
        execve(how->program, (char *const *)how->arguments.items, how->environment.items);
    _exit(1);
}

static int open_log(int *out, tui_child *child, const char *directory)
{
    FM_TRY(fm_path_format(child->log, "%s/.output-%.8s.log", directory, fm_unique_id().text));
    if (fm_directory_create(directory) == 0)
        *out = open(child->log, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    return *out < 0 ? fm_fail_errno(FM_EOUTPUT, "cannot write to %s", directory) : 0;
}

int tui_child_start(tui_child *out, const char *directory, const char *const *flags,
                    char *const *command, int pid)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return fm_fail_errno(FM_ESYSTEM, "cannot start a recorder");
    tui_child child = {.runs = command, .channel = pair[0], .awaited = true};
    launch how = {.log = -1, .channel = pair[1]};
    snprintf(how.pid, sizeof how.pid, "%d", pid);
    int rc = prepare(&how, directory, flags, command);
    rc = rc < 0 ? rc : open_log(&how.log, &child, directory);
    pid_t self = getpid();
    if (rc == 0 && (child.pid = fork()) == 0)
        become(&how, child.runs, self);
    if (child.pid < 0) {
        rc = fm_fail_errno(FM_ESYSTEM, "cannot start a recorder");
        unlink(child.log);
    }
    if (rc < 0)
        close(pair[0]);
    else
        *out = child;
    close(pair[1]);
    fm_file_close(&how.log);
    FM_RELEASE(&how.arguments);
    fm_names_free(&how.environment);
    return rc;
}

bool tui_child_poll(tui_child *child)
{
    /* With SIGCHLD ignored, a child that has ended is simply gone. */
    bool ended = child->pid && waitpid(child->pid, &child->status, WNOHANG) != 0;
    if (ended)
        child->pid = 0;
    if (child->awaited && child->channel >= 0 &&
        recv(child->channel, child->session, sizeof child->session - 1, 0) >= 0)
        fm_file_close(&child->channel);
    return ended;
}

static void stop_waiting(tui_child *child)
{
    if (child->awaited)
        fm_file_close(&child->channel);
    child->awaited = false;
}

static void drop_log(tui_child *child)
{
    unlink(child->log);
    child->log[0] = '\0';
}

void tui_child_settle(tui_child *child)
{
    char moved[PATH_MAX];
    stop_waiting(child);
    if (!child->runs)
        drop_log(child);
    else if (fm_path_format(moved, "%s/output.log", child->session) == 0 &&
             rename(child->log, moved) == 0)
        memcpy(child->log, moved, sizeof moved);
}

int tui_child_explain(tui_child *child)
{
    char said[512] = "";
    size_t size;
    stop_waiting(child);
    /* A job that did run keeps its output. */
    if (child->runs && fm_path_is_directory(child->session))
        return fm_fail(FM_EOUTPUT, "nothing was recorded; the output is in %s", child->log);
    fm_file_head(said, &size, sizeof said - 1, child->log);
    drop_log(child);
    said[strcspn(said, "\n")] = '\0';
    int code = WIFEXITED(child->status) ? WEXITSTATUS(child->status) : 0;
    const char *cause = fm_text_starts(said, "floodmark: ") ? strchr(said, ' ') + 1 : said;
    return fm_fail(code == 127   ? FM_ENOTFOUND
                   : code == 126 ? FM_ENOEXEC
                   : code == 2   ? FM_EINVALID
                                 : FM_ESYSTEM,
                   "%s", *cause ? cause : "nothing was recorded");
}

void tui_child_stop(tui_child *child)
{
    if (child->runs || !child->pid)
        return;
    kill(child->pid, SIGTERM);
    for (int i = 0; i < 200 && !tui_child_poll(child); i++)
        usleep(10000);
    if (child->awaited)
        tui_child_settle(child);
}
