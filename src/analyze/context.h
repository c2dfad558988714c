/* What several analyses ask of a session. */
#pragma once

#include "analyze/findings.h"
#include "analyze/work.h"

/* From this share of its limit on, a space is nearly full. */
#define FM_NEARLY_FULL 0.9

/* The first space of a kind, or FM_NONE. */
uint32_t fm_space_of_kind(const fm_session *session, fm_space_kind kind);

/* "the host", or the space's name. */
const char *fm_space_title(const fm_space *space);

bool fm_space_has_sites(const fm_session *session, uint32_t space);

/* The level nearest to what the program holds: allocated, else reserved, used, or everyone's. */
fm_level fm_space_own_level(const fm_space *space);

/* The most that counted against the limit from one time to another, or FM_UNKNOWN. */
int64_t fm_space_fill(const fm_space *space, int64_t from, int64_t to);

/* Whether the job is what nearly filled the space then. A pool's idle cache does not count. */
bool fm_space_is_tight(const fm_space *space, int64_t from, int64_t to);

/* The latest event of a kind in a space (FM_NONE for any), or NULL. */
const fm_event *fm_event_latest(const fm_session *session, fm_event_kind kind, uint32_t space);

/* Whether the job went on after a refused request. */
bool fm_refusal_was_caught(const fm_session *session, const fm_event *refusal);

/* How long a launcher may take to end the other workers, and itself, once one has failed. */
#define FM_WINDING_UP (60 * FM_SECOND)

/* A space's last refusal, unless another process's is likelier to have ended the job. Or NULL. */
const fm_event *fm_gravest_refusal(const fm_session *session, uint32_t space);

/* Whether the job, or a process of it, died for want of this space. */
bool fm_space_ran_out(const fm_session *session, uint32_t space);

/* A setting's value, or NULL. */
const char *fm_setting_of(const fm_session *session, const char *name);

/* Whether PyTorch's allocator was given an option such as "expandable_segments:True". */
bool fm_allocator_has(const fm_session *session, const char *option);

/* Whether both are the same numbered line. */
bool fm_place_same(const fm_frame *a, const fm_frame *b);

/* False for an OOM kill that the job outlived whole, which was of a neighbour in its cgroup. */
bool fm_kill_struck_job(const fm_session *session, const fm_event *kill);
