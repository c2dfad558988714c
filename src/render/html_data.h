/* The parts of the HTML report's data. Only the page reads them, so their shape may change.
 *
 * Times are nanoseconds. Null stands for unknown, and for no index.
 */
#pragma once

#include "analyze/diff.h"
#include "formats/json_writer.h"

/* The most of each thing that one space may spend. Totals and peaks never depend on it. */
typedef struct fm_html_detail {
    size_t points;  /* in a level's series */
    size_t samples; /* moments at which sites are read */
    size_t stacks, lines;
    size_t spans, events, processes;
    size_t rows; /* in each of the lesser tables */
} fm_html_detail;

static inline int64_t fm_html_index(uint32_t index)
{
    return index == FM_NONE ? FM_UNKNOWN : (int64_t)index;
}

/* The gauge that best says how much a share or a space holds. */
static inline const fm_gauge *fm_html_main_gauge(const fm_gauge *levels)
{
    fm_level level = FM_USED;
    while (level > FM_ALLOCATED && !fm_known(levels[level].peak))
        level--;
    return &levels[level];
}

int64_t fm_html_session_index(const fm_job *job, const fm_session *session);

/* The members `place`, `file`, `line`, `function` and `source`. */
void fm_html_put_frame(fm_json *json, const fm_session *session, const fm_frame *frame);

/* One character for each of `columns` (at most FM_HTML_COLUMNS) parts of from..to: the highest
 * value, from '?' for 0 to '~' for `top`, rounded up; or ' ' where nothing is known. */
#define FM_HTML_COLUMNS 128
void fm_html_put_sketch(fm_json *json, const char *key, const fm_series *series, int64_t from,
                        int64_t to, size_t columns, int64_t top);

/* Each puts members into the open object. */
void fm_html_put_space(fm_json *json, const fm_session *session, uint32_t space,
                       const fm_html_detail *detail);
void fm_html_put_sites(fm_json *json, const fm_session *session, uint32_t space,
                       const fm_html_detail *detail);
void fm_html_put_phases(fm_json *json, const fm_session *session, uint32_t space,
                        const fm_html_detail *detail);
void fm_html_put_ranks(fm_json *json, const fm_job *job);
void fm_html_put_changes(fm_json *json, const fm_diff *diff);
