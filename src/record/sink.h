/* Stormlog's append-only sink: a directory of JSONL segments, a manifest and rollups.
 *
 * Any thread may make any call, and none needs the GIL. The sink's own thread writes the files,
 * so fm_sink_append() and fm_sink_diagnose() never wait for the disk. Several processes may share
 * one directory. After a fork the child's copy forgets the parent's session and unwritten events.
 */
#pragma once

#include "formats/telemetry.h"
#include "record/retention.h"

typedef struct fm_sink fm_sink;

typedef struct fm_sink_config {
    const char *directory; /* copied */
    int64_t flush_events, flush_ns;
    int64_t rollover_bytes, rollover_events;
    fm_retention retention;
    bool write_rollups;
    int64_t rollup_window_ns;
    int64_t buffer_bytes;               /* unwritten events past this are dropped and counted */
    int64_t backoff_ns, backoff_max_ns; /* between tries after a failed write; it doubles */
} fm_sink_config;

fm_sink_config fm_sink_defaults(const char *directory);

/* Creates or recovers the directory. */
int fm_sink_open(fm_sink **out, const fm_sink_config *config);

/* Begins a session, with status `running`, and waits until the manifest lists it. A session that is
 * still open ends as `interrupted`, unless it has the same id. A failure to write is counted and
 * tried again later, not returned. */
int fm_sink_start(fm_sink *sink, const fm_telemetry_session *session);

/* Queues a copy of the event. With no session open, it begins one from the event. FM_EINVALID for
 * another session's id; NULL stands for the open one. An event that finds the buffer full is
 * dropped and counted, and the call still returns 0. */
int fm_sink_append(fm_sink *sink, const fm_telemetry_event *event);

/* The same for a JSON object that is already one line of text, without its line end. */
int fm_sink_append_line(fm_sink *sink, const char *session_id, const char *line);

/* Nothing will be written unasked before `events` more have come, or the steady clock reads
 * `until`. A caller loses nothing by keeping events back that long. */
typedef struct fm_sink_slack {
    int64_t events, until;
} fm_sink_slack;

fm_sink_slack fm_sink_slack_now(fm_sink *sink);

/* Waits until all that is queued is on disk. FM_EOUTPUT if it is not: it then stays queued. */
int fm_sink_flush(fm_sink *sink);

/* The same, but only if a limit on count or age has been reached, and no retry is pending. */
int fm_sink_flush_due(fm_sink *sink);

/* Writes what is queued, ends the session with `status` (`incomplete` if events were lost), and
 * rebuilds the rollups. It waits for all that. The sink can then start another session. FM_EOUTPUT
 * if something could not be written. Does nothing with no session open. */
int fm_sink_close(fm_sink *sink, fm_status status);

/* Copies the open session into `out`; its strings last as long as the sink. False if none is. */
bool fm_sink_session(fm_telemetry_session *out, fm_sink *sink);

typedef struct fm_sink_diagnostics {
    int64_t rollover_count, pruned_segment_count, pruned_bytes; /* by this writer */
    int64_t final_retained_files, final_retained_bytes;         /* in the directory */
    int64_t buffered_events, buffered_bytes;
    int64_t dropped_events, dropped_bytes;
    int64_t failure_count, consecutive_failures;
    char last_error[256]; /* empty if no write ever failed */
} fm_sink_diagnostics;

void fm_sink_diagnose(fm_sink_diagnostics *out, fm_sink *sink);

/* Ends an open session as `interrupted`. NULL is allowed. */
void fm_sink_free(fm_sink *sink);
