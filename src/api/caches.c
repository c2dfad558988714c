#include "api/caches.h"

#include <string.h>

#include "api/plan.h"
#include "os/preload.h"
#include "os/presence.h"

int fm_session_free_caches(const fm_session *session)
{
    if (session->status != FM_RUNNING || !session->path || !fm_known(session->pid))
        return fm_fail(FM_EABSENT, "the job is not running");
    if (session->host && strcmp(session->host, fm_host_name().text) != 0)
        return fm_fail(FM_EABSENT, "the job runs on %s", session->host);
    /* Only its own user can read a process's variables, and they prove that the pid is the job. */
    fm_buf environment = {0};
    fm_process_environment(&environment, session->pid);
    const char *directory = fm_environment_find(&environment, FM_SESSION_VARIABLE);
    const char *port = fm_environment_find(&environment, FM_LEDGER_SOCKET_VARIABLE);
    int rc = directory && port && fm_path_same(directory, session->path)
                 ? fm_ledger_port_ask(port)
                 : fm_fail(FM_EABSENT, "the job is another user's, or runs without the probe");
    fm_buf_free(&environment);
    return rc;
}
