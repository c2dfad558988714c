#include "analyze/kin.h"

#include <string.h>

#include "model/ranks.h"

static bool key_of(uint64_t *out, const fm_session *session)
{
    if (!session->job_id || !session->host || !fm_known(session->start_unix_ns))
        return false;
    *out = fm_map_hash(session->host, strlen(session->host),
                       fm_map_hash(session->job_id, strlen(session->job_id), 0));
    return true;
}

int fm_kin_index(fm_kin *out, const fm_job *job)
{
    out->job = job;
    for (uint32_t i = 0; i < job->sessions.count; i++) {
        uint64_t key;
        bool keyed = key_of(&key, job->sessions.items[i]);
        FM_TRY(FM_PUSH(&out->earlier, keyed ? fm_map_get(&out->last, key) : FM_NONE));
        if (keyed)
            FM_TRY(fm_map_put(&out->last, key, i));
    }
    return 0;
}

void fm_kin_free(fm_kin *kin)
{
    fm_map_free(&kin->last);
    FM_RELEASE(&kin->earlier);
}

int64_t fm_kin_at(const fm_kin *kin, const fm_session *session, uint32_t space, int64_t time)
{
    uint64_t key, identity = fm_space_identity(session, space);
    int64_t sum = 0;
    uint32_t at = key_of(&key, session) ? fm_map_get(&kin->last, key) : FM_NONE;
    for (; at != FM_NONE; at = kin->earlier.items[at]) {
        const fm_session *other = kin->job->sessions.items[at];
        int64_t then;
        if (other == session ||
            __builtin_add_overflow(time, session->start_unix_ns - other->start_unix_ns, &then) ||
            then > other->duration)
            continue;
        for (uint32_t i = 0; i < other->spaces.count; i++) {
            const fm_space *same = &other->spaces.items[i];
            if (!(same->flags & FM_SPACE_WHOLE_DEVICE) && fm_space_identity(other, i) == identity)
                sum = fm_add_known(sum, fm_series_at(&same->levels[FM_USED].series, then));
        }
    }
    return sum;
}
