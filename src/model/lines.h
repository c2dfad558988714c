/* Sites summed by user line: what people read. */
#pragma once

#include "model/session.h"

typedef struct fm_line {
    /* The user line, or with no line number a library's path or one of the groups "<imports>",
     * "<other>" (overflow) and "<unknown>". The strings last as long as the session. */
    fm_frame frame;
    int64_t bytes;
    int64_t estimated; /* the part of `bytes` that comes from sampling */
    bool inferred;
    uint32_t site; /* its largest */
} fm_line;

typedef FM_VEC(fm_line) fm_lines;

/* What a site is charged to. */
fm_frame fm_site_frame(const fm_session *session, const fm_site *site);

/* Equal for sites that are summed into one line. */
uint64_t fm_site_line_key(const fm_session *session, const fm_site *site);

/* Replaces `out` with a space's lines, largest first, by what `weigh` gives for each site. Sites
 * that weigh 0 are left out. */
typedef int64_t fm_site_weight(const fm_site *site, const void *context);
int fm_lines_by(fm_lines *out, const fm_session *session, uint32_t space, fm_site_weight *weigh,
                const void *context);

/* The allocated bytes at a moment. */
int fm_lines_at(fm_lines *out, const fm_session *session, uint32_t space, fm_moment moment);

/* The same for one rank's processes alone. */
int fm_lines_of_rank(fm_lines *out, const fm_session *session, uint32_t space, fm_moment moment,
                     int rank);

/* The direct mappings, at their own peak. */
int fm_lines_mapped(fm_lines *out, const fm_session *session, uint32_t space);

/* Lines that held much at some time but little at the peak, each with the most that one of its
 * stacks held. */
int fm_lines_off_peak(fm_lines *out, const fm_session *session, uint32_t space);

/* Whether enough of a line is sampled for its figure to be labelled an estimate. */
bool fm_line_is_estimate(const fm_line *line);

/* The largest line that may stand in a finding: one with a number, and not inferred. Or NULL. */
const fm_line *fm_lines_culprit(const fm_lines *lines);
