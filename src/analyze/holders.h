/* Which of the holders that the censuses saw explains a finding. */
#pragma once

#include "analyze/findings.h"

/* The holder of a good part of `bytes`, which `place` allocated (NULL or no line if unknown) and
 * which were there by `time`, having grown evenly since `since`. NULL if none fits. A holder of
 * graphs fits only a line that rose along with it. A known `rank` rules out other ranks' holders.
 */
const fm_holder *fm_holder_find(const fm_session *session, uint32_t space, int rank,
                                const fm_frame *place, int64_t bytes, int64_t since, int64_t time);

/* Whether a collection has gained items and bytes since a census first saw it. */
bool fm_holder_grew(const fm_session *session, const fm_holder *holder);

/* All that it had from its line in that census, which may be through several stacks. */
int64_t fm_holder_bytes(const fm_session *session, const fm_holder *holder);

/* How many processes were seen to have such a variable while this one did. */
int64_t fm_holder_processes(const fm_session *session, const fm_holder *holder);

/* Whether the `bytes` of arenas charged to `place` are likely to be the items of a holder with
 * FM_HOLDER_FILLED. An arena goes to whichever line needs one next, often for a temporary. */
bool fm_holder_is_fed_by(const fm_session *session, const fm_holder *holder, const fm_frame *place,
                         int64_t bytes);

/* Whether the holder is one array that `place` makes anew each time, without joining anything: it
 * then grows only as the input does. */
bool fm_holder_is_replaced(const fm_holder *holder, const fm_frame *place);

/* Appends ", kept by self.outputs (list of 412 tensors)". A count from before `fresh` is given with
 * its time. */
void fm_holder_describe(fm_buf *out, const fm_holder *holder, int64_t fresh);

/* What to change so that it lets go of `bytes`. */
const char *fm_holder_advice(const fm_holder *holder, int64_t bytes);
