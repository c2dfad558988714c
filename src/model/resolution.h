/* The most points in a series of which a session has many; 0 for no limit. */
#pragma once

#include "model/session.h"

static inline size_t fm_share_resolution(const fm_session *session)
{
    return (session->resolution + 3) / 4;
}

static inline size_t fm_site_resolution(const fm_session *session)
{
    return (session->resolution + 15) / 16;
}
