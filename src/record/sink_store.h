/* The files of one session of a sink. One thread uses it at a time.
 *
 * A writer appends only to segments that it created, and changes the manifest only under the
 * directory's lock. While its session runs it holds a lock of that session's, by which others tell
 * that it is alive.
 */
#pragma once

#include "formats/sink_manifest.h"
#include "record/sink.h"

typedef struct fm_sink_store {
    const fm_sink_config *config;
    fm_telemetry_session session; /* with a NULL id, the store only recovers the directory */
    int mark;                     /* the session's lock, or -1 */

    char filename[40]; /* of the segment being written; empty for none */
    int64_t event_count, size_bytes;
    bool full, unsynced;
    bool damaged; /* a sync failed, so lines may be lost */

    bool stale;             /* the manifest lags behind */
    int64_t published;      /* when it was last written, on the steady clock */
    fm_sink_diagnostics of; /* only the counts of segments and bytes */
} fm_sink_store;

/* Syncs, brings the manifest up to date, applies retention, and ends the sessions of dead writers.
 */
int fm_sink_store_recover(fm_sink_store *store);
/* The same without looking for dead writers. */
int fm_sink_store_publish(fm_sink_store *store);

/* Appends whole lines. Even on failure, `*done` is how many bytes of them are kept. */
int fm_sink_store_write(size_t *done, fm_sink_store *store, const char *lines, size_t size);

/* Ends the session, and rebuilds the rollups unless another writer is still at work. */
int fm_sink_store_end(fm_sink_store *store, fm_status status);

/* From sink_recovery.c. */

int fm_sink_mark_path(char *out, const char *directory, const char *session_id);
/* Whether some writer holds the session's lock. If none does, its file is removed. */
bool fm_sink_session_alive(const char *directory, const char *session_id);
/* Marks the sessions of dead writers interrupted, and closes and counts their segments. */
int fm_sink_recover_sessions(fm_sink_manifest *manifest, const char *directory);
/* Counts the events of the closed segments whose count is unknown. */
int fm_sink_count_adopted(fm_sink_manifest *manifest, const char *directory);
