/* What the analyses conclude about a job. */
#pragma once

#include "analyze/kin.h"
#include "base/buf.h"
#include "model/job.h"
#include "model/lines.h"

typedef enum fm_severity {
    FM_INFO,
    FM_WARNING,
    FM_CRITICAL
} fm_severity;

/* A figure behind a finding. If its key ends in "_seconds", the value is in nanoseconds. */
typedef struct fm_evidence {
    const char *key;
    int64_t value;
} fm_evidence;

#define FM_EVIDENCE_MAX 12

typedef struct fm_finding {
    const char *kind;  /* as in the JSON report: "oom" */
    const char *title; /* for people: "out of memory" */
    fm_severity severity;
    const fm_session *session;
    uint32_t space; /* or FM_NONE */
    int rank;
    int64_t time;
    int64_t from, to;        /* the stretch that it is about, or FM_UNKNOWN */
    fm_frame place;          /* its `file` is NULL if there is none */
    const fm_series *growth; /* of the site whose rises it is about, or NULL */
    int64_t bytes;
    const char *phase, *holder; /* or NULL */
    const fm_holder *counted;   /* where fm_blame() found `holder`, or NULL */
    const char *message, *advice;
    fm_evidence evidence[FM_EVIDENCE_MAX]; /* until the first without a key */
    bool maybe_caught;                     /* a refusal that need not be why the job failed */
    bool repeat;    /* an earlier one says the same of another card or host */
    size_t repeats; /* how many later ones repeat this */
} fm_finding;

/* A zeroed one is empty. It must not outlive the job. */
typedef struct fm_findings {
    FM_VEC(fm_finding) list; /* the most severe first */
    fm_pool pool;
    fm_kin kin;
    fm_map gravest; /* indices, by kind, session and space */
    bool ranked;    /* the job has several ranks, so a finding's is worth telling */
    bool too_short; /* the session in hand gave too little data to judge its growth */
    bool unjudged;  /* some session did */
} fm_findings;

/* Also gives a note to each session that was too short to judge. */
int fm_analyze(fm_findings *out, const fm_job *job);
void fm_findings_free(fm_findings *findings);

const char *fm_severity_name(fm_severity severity);

/* For the analyses: */

/* A finding with everything else unknown. */
fm_finding fm_finding_blank(const char *kind, const char *title, const fm_session *session,
                            uint32_t space);

/* Adds a figure, if it is known. `key` is a literal. */
void fm_finding_cite(fm_finding *finding, const char *key, int64_t value);

/* Adds a finding with the text of `message`, which it frees. `advice` is copied. Without a phase,
 * it gets the one that its stretch, or else its moment, lies in. */
int fm_findings_add(fm_findings *findings, fm_finding finding, fm_buf *message);

/* The gravest finding of a kind about a space, or NULL. It lasts until another is added. */
const fm_finding *fm_findings_about(const fm_findings *findings, const char *kind,
                                    const fm_session *session, uint32_t space);

/* Appends "train.py:58", or a library's name. */
void fm_place_describe(fm_buf *out, const fm_frame *place);

/* Whether the job is known to have ended well, and known to have ended badly. */
bool fm_session_succeeded(const fm_session *session);
bool fm_session_failed(const fm_session *session);

/* The rank of an event's process, or FM_UNKNOWN. */
int fm_event_rank(const fm_session *session, const fm_event *event);

/* One analysis to a file. */
int fm_find_oom(fm_findings *findings, const fm_session *session);
int fm_find_killed(fm_findings *findings, const fm_session *session);
int fm_find_near_limit(fm_findings *findings, const fm_session *session);
int fm_find_shm_full(fm_findings *findings, const fm_session *session);
int fm_find_fragmentation(fm_findings *findings, const fm_session *session);
int fm_find_hidden_memory(fm_findings *findings, const fm_session *session);
int fm_find_copy_on_write(fm_findings *findings, const fm_session *session);
int fm_find_leak(fm_findings *findings, const fm_session *session);
int fm_find_spike(fm_findings *findings, const fm_session *session);
