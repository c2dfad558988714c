/* Pools and buffers that take their room in ever larger steps, and fill it in between. */
#pragma once

#include "analyze/trend.h"
#include "model/session.h"

/* Whether such steps of a space's allocated bytes made the room for `used`, a trend in its used
 * bytes. `*taker` becomes the site that took the last, which need not be the one that fills it; or
 * NULL if none stands out. */
bool fm_grows_by_doubling(const fm_site **taker, const fm_session *session, uint32_t space,
                          const fm_trend *used);
