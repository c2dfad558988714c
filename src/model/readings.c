#include "model/readings.h"

bool fm_session_has_gpu(const fm_session *session)
{
    FM_EACH (space, &session->spaces)
        if (space->kind == FM_SPACE_GPU)
            return true;
    return false;
}
