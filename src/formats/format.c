#include "formats/format.h"

#include <inttypes.h>

#define LONGEST ((int64_t)1 << 60) /* 36 years: a few such times can still be added */

int fm_format_session(fm_session **out, fm_job *job, size_t resolution)
{
    FM_TRY(fm_session_create(out, resolution));
    (*out)->status = FM_COMPLETED;
    if (FM_PUSH(&job->sessions, *out) == 0)
        return 0;
    fm_session_free(*out);
    return FM_ENOMEM;
}

fm_label fm_format_gpu_name(int64_t index)
{
    fm_label name = {FM_UNTOLD_GPU};
    if (fm_known(index))
        snprintf(name.text, sizeof name.text, "gpu%" PRId64, index);
    return name;
}

int fm_format_sample(fm_session *session, uint32_t space, int64_t time, int64_t bytes)
{
    return fm_format_sample_after(session, space, session->duration, time, bytes);
}

int fm_format_sample_after(fm_session *session, uint32_t space, int64_t latest, int64_t time,
                           int64_t bytes)
{
    latest = FM_MAX(latest, 0);
    if (time < latest - FM_SECOND)
        FM_TRY(fm_session_note(session, true,
                               "The times run backwards in places, because rows were sorted or the "
                               "clock was set back. Peaks are right, but the timeline is not."));
    return fm_space_sample(session, space, FM_USED, FM_MIN(FM_MAX(time, latest), LONGEST), bytes,
                           bytes);
}
