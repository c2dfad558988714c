/* The views of a job. Each appends to its output, which keeps any failure. */
#pragma once

#include "analyze/findings.h"
#include "render/screen.h"

/* `lines` is how many to show for each space, or 0 for as many as fit one screen. */
void fm_render_text(fm_screen *screen, const fm_job *job, const fm_findings *findings, int lines);
void fm_render_json(fm_buf *out, const fm_job *job, const fm_findings *findings);

void fm_render_sessions_text(fm_screen *screen, const fm_job *job);
void fm_render_sessions_json(fm_buf *out, const fm_job *job);

/* Its command, else the name of the file that it was read from, else "the job". */
const char *fm_session_title(const fm_session *session);

/* "exit 1", "SIGKILL", or the status of a session whose end is unknown. */
fm_label fm_outcome_label(const fm_session *session);

/* Appends what follows the command in a headline, " failed after 4 s (exit 1)", and returns the
 * session that it is about. */
const fm_session *fm_job_outcome(fm_buf *out, const fm_job *job, const fm_findings *findings);

/* How full a space got, from 0 to 1, and more for each finding about it. */
double fm_space_urgency(const fm_session *session, uint32_t index, const fm_findings *findings);

/* A size for a table's cell, as ">1.5 GiB" if it is only a lower bound. */
fm_label fm_bound_label(int64_t bytes, bool bound);

/* The highest peak among a session's spaces of one kind, or "-". */
fm_label fm_highest_label(const fm_session *session, fm_space_kind kind);
