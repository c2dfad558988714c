/* Recorded sessions to pick from. */
#pragma once

#include "tui/app.h"

/* A zeroed one is empty. */
typedef struct tui_catalog {
    fm_job job; /* every session, newest first, without its full series */
    uint64_t signature;
    int64_t due;
} tui_catalog;

/* Lists anew if it is due and something has changed, and returns whether it did. Paths that cannot
 * be read become the job's warnings. */
bool tui_catalog_update(tui_catalog *catalog, const fm_names *paths, bool thorough);

void tui_put_session_heads(tui_pen *pen);
void tui_put_session(tui_pen *pen, const tui_app *app, const fm_session *session);
