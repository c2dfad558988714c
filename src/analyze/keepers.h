/* Libraries that keep memory in native tables of their own, which no census can size. */
#pragma once

#include "model/session.h"

typedef struct fm_keeper {
    const char *advice;      /* how to have it let go; NULL if no such library made the memory */
    const fm_holder *holder; /* of the library's objects, if a census saw them pile up */
    bool collectable;        /* without a holder, they only wait for the garbage collector */
} fm_keeper;

/* What keeps a line's memory, as far as censuses from `since` on tell. */
fm_keeper fm_keeper_of(const fm_session *session, uint32_t space, const fm_frame *place,
                       int64_t since);
