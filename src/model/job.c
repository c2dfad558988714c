#include "model/job.h"

int fm_job_add(fm_job *job, fm_session *session)
{
    if (FM_PUSH(&job->sessions, session) < 0) {
        fm_session_free(session);
        return FM_ENOMEM;
    }
    fm_session **all = job->sessions.items;
    size_t i = job->sessions.count - 1;
    for (; i > 0 && all[i - 1]->start_unix_ns > session->start_unix_ns; i--)
        all[i] = all[i - 1];
    all[i] = session;
    return 0;
}

int fm_job_warn(fm_job *job, const char *text)
{
    FM_TRY(fm_pool_keep(&text, &job->pool, text));
    return FM_PUSH(&job->warnings, text);
}

void fm_job_free(fm_job *job)
{
    FM_EACH (session, &job->sessions)
        fm_session_free(*session);
    FM_RELEASE(&job->sessions);
    FM_RELEASE(&job->warnings);
    fm_pool_free(&job->pool);
}
