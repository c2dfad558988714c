#include "os/python.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"

static const char *locate(char *beside)
{
    char self[PATH_MAX];
    bool found =
        realpath("/proc/self/exe", self) &&
        fm_path_format(beside, "%.*spython3", (int)(fm_text_basename(self) - self), self) == 0 &&
        access(beside, X_OK) == 0;
    return found ? beside : "python3";
}

static int start(pid_t *out, char *const *arguments, int input)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return fm_fail_memory();
    int error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    error = error ? error : posix_spawnp(out, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error ? fm_fail_errno(FM_EABSENT, "cannot start %s", arguments[0]) : 0;
}

int fm_python_run(int *status, const char *code, const char *argument, const fm_buf *input)
{
    char beside[PATH_MAX];
    const char *arguments[] = {locate(beside), "-c", code, argument, NULL};
    /* Not a pipe: a Python that ends without reading must not cost us a SIGPIPE. */
    int fd = memfd_create("floodmark-input", MFD_CLOEXEC);
    if (fd < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot prepare Python's input");
    /* Were it inherited as ignored, the exit status would be lost. */
    signal(SIGCHLD, SIG_DFL);
    pid_t child = 0;
    int rc = fm_file_write(fd, input->data, input->size, "Python's input");
    lseek(fd, 0, SEEK_SET);
    rc = rc < 0 ? rc : start(&child, (char *const *)arguments, fd);
    fm_file_close(&fd);
    FM_TRY(rc);
    int ending;
    while (waitpid(child, &ending, 0) < 0)
        if (errno != EINTR)
            return fm_fail_errno(FM_EOUTPUT, "cannot wait for Python");
    *status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
    return 0;
}
