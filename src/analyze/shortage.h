/* Why a space had no room, and what would make some. */
#pragma once

#include "analyze/findings.h"

typedef enum fm_cause {
    FM_CAUSE_UNKNOWN,
    FM_CAUSE_FULL,
    FM_CAUSE_OVERSIZED,    /* the request alone is over the limit */
    FM_CAUSE_BEYOND_REACH, /* or, with no limit known, over the pool and the free memory */
    FM_CAUSE_FRAGMENTED,   /* the pool had the bytes, but not in one piece */
    FM_CAUSE_OTHERS,       /* other processes held them */
    FM_CAUSE_HIDDEN,       /* the process held them outside its allocator */
    FM_CAUSE_CAPPED,       /* there was room, so a limit on the process refused it */
} fm_cause;

/* A space at a refused request. Any figure may be unknown. */
typedef struct fm_shortage {
    fm_cause cause;
    int64_t free;
    int64_t idle;   /* reserved, not allocated, and not given back even then */
    int64_t hidden; /* the process's, outside its allocator */
    int64_t others; /* other processes', the job's own included */
    int64_t kin;    /* the part of `others` that is the session's own, on a card */
    int64_t cap;    /* that the allocator set itself */
    bool late;      /* it was read from the program's last exception, not heard as it happened */
    bool mingled;   /* `others` may include `hidden` */
} fm_shortage;

fm_shortage fm_shortage_of(const fm_session *session, const fm_event *refusal);

/* What other jobs held of a space at `time`, or FM_UNKNOWN. */
int64_t fm_others_at(const fm_space *space, int64_t time);

/* Appends " Other processes held 2.0 GiB.", and says so if `kin` of that is the job's own. */
void fm_others_describe(fm_buf *out, int64_t others, int64_t kin);

/* Makes a line the finding's place, and appends " a.py:3 held 2.0 GiB, kept by ...". */
void fm_blame(fm_buf *message, fm_finding *finding, const fm_frame *place, int64_t bytes,
              bool estimated);

/* The same for the largest line of a moment, if one stands out. Returns its bytes, or FM_UNKNOWN.
 * In a finding about a rank, the line is that rank's own at the end, and otherwise says whose it
 * is. */
int64_t fm_blame_largest(fm_buf *message, fm_finding *finding, fm_moment moment);

/* How to hold less, given what the space held at a moment. */
const char *fm_advice_to_shrink(const fm_findings *findings, const fm_finding *finding,
                                fm_moment moment);

/* What to do where other processes, the job's `kin` among them, held most of `fill`; else NULL. */
const char *fm_advice_to_share(const fm_space *space, int64_t others, int64_t kin, int64_t fill);

/* How to let JAX's pool grow further. */
const char *fm_advice_to_raise_pool(const fm_session *session);

/* How to strand less, given the allocator's settings. */
const char *fm_advice_to_defragment(const fm_session *session, const fm_space *space);

bool fm_space_is_expandable(const fm_session *session, const fm_space *space);
