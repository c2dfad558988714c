/* A space over time, cut down to the columns of a picture without losing a peak. */
#pragma once

#include "model/lines.h"

/* What one line holds in each column. */
typedef struct fm_band {
    fm_line line;   /* its `bytes` is the most in any column */
    int64_t *bytes; /* one for each column */
} fm_band;

/* A zeroed one is empty. It must not outlive the session. */
typedef struct fm_chart {
    size_t columns;
    fm_point *levels[FM_LEVELS]; /* one for each column; draw `high` to keep every peak */
    FM_VEC(fm_band) bands;       /* largest first; empty if the space has no lines */
    int64_t *rest;               /* for each column, the lines that have no band */
} fm_chart;

/* Replaces `out` with from..to in equal columns, and at most `lines` bands. The bands of a column
 * all show one moment, so they may be stacked: the peak or the OOM if the column has it, else the
 * reading at which they sum highest. Sites are read less often than levels, so elsewhere the stack
 * may differ from `allocated`. Direct mappings are left out. */
int fm_chart_make(fm_chart *out, const fm_session *session, uint32_t space, int64_t from,
                  int64_t to, size_t columns, size_t lines);
void fm_chart_free(fm_chart *chart);

/* For each of `columns` equal parts of from..to, the time at which to read all of a space's sites
 * with fm_series_at(). The times never fall, and repeat where a column has no reading. They are
 * FM_UNKNOWN before the first. */
int fm_chart_times(int64_t *out, const fm_session *session, uint32_t space, int64_t from,
                   int64_t to, size_t columns);

/* Adds what a site held at each of `count` such times to `sums`. */
void fm_chart_add_site(int64_t *sums, const fm_site *site, const int64_t *times, size_t count);

/* When a space's moment was, or FM_UNKNOWN if it had none. */
int64_t fm_moment_time(const fm_session *session, uint32_t space, fm_moment moment);

/* Whether a level belongs in a picture of the space. The host's mappings and its other jobs would
 * only dwarf the job. */
bool fm_chart_shows(const fm_space *space, fm_level level);

/* Orders the bands for stacking: those that hold steady go first, so that the ones that move ride
 * on a flat base. */
void fm_chart_steady_first(fm_chart *chart);
