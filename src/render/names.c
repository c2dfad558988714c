#include "render/names.h"

#include "base/text.h"

fm_label fm_session_tag(const fm_session *session, const fm_job *job)
{
    fm_label tag = {""};
    if (!session->origin || session->host || job->sessions.count == 1)
        return tag;
    size_t place = 0, runs = 0;
    bool unique = true;
    FM_EACH (other, &job->sessions) {
        bool same = (*other)->path && strcmp((*other)->path, session->path) == 0;
        runs += same;
        place = *other == session ? runs : place;
        unique &= same || !(*other)->path ||
                  strcmp(fm_text_basename((*other)->path), fm_text_basename(session->path)) != 0;
    }
    const char *name = unique ? fm_text_basename(session->path) : session->path;
    name += strlen(name) > 28 ? strlen(name) - 28 : 0;
    if (runs == job->sessions.count)
        snprintf(tag.text, sizeof tag.text, "run %zu", place);
    else
        snprintf(tag.text, sizeof tag.text, runs > 1 ? "%s run %zu" : "%s", name, place);
    return tag;
}

static bool shares_host(const fm_session *session, const fm_job *job)
{
    FM_EACH (other, &job->sessions)
        if (*other != session && (*other)->host && strcmp((*other)->host, session->host) == 0)
            return true;
    return false;
}

fm_long_label fm_space_label(const fm_session *session, uint32_t space, const fm_job *job)
{
    const char *name = session->spaces.items[space].name;
    int rank = session->processes.count == 1 ? session->processes.items[0].rank : FM_UNKNOWN;
    rank = fm_known(session->first_rank) ? session->first_rank : rank;
    fm_label tag = fm_session_tag(session, job);
    fm_long_label label;
    if (job->sessions.count == 1)
        snprintf(label.text, sizeof label.text, "%s", name);
    else if (tag.text[0])
        snprintf(label.text, sizeof label.text, "%s %s", tag.text, name);
    else if (session->host && !shares_host(session, job))
        snprintf(label.text, sizeof label.text, "%.*s %s", (int)strcspn(session->host, "."),
                 session->host, name);
    else if (fm_known(rank))
        snprintf(label.text, sizeof label.text, "rank %d %s", rank, name);
    else
        snprintf(label.text, sizeof label.text, "%.8s %s", session->id, name);
    return label;
}
