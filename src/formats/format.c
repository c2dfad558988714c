#include "formats/format.h"

int fm_format_session(fm_session **out, fm_job *job, size_t resolution)
{
    FM_TRY(fm_session_create(out, resolution));
    (*out)->status = FM_COMPLETED;
    if (FM_PUSH(&job->sessions, *out) == 0)
        return 0;
    fm_session_free(*out);
    return FM_ENOMEM;
}
