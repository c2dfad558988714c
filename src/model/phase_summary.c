#include "model/phases.h"

/* The highest that a series shows from `start` to `end`. */
static int64_t highest_between(const fm_series *series, int64_t start, int64_t end)
{
    const fm_point *points = series->points.items;
    size_t first = 0;
    for (size_t last = series->points.count; first < last;) {
        size_t middle = first + (last - first) / 2;
        if (points[middle].time < start)
            first = middle + 1;
        else
            last = middle;
    }
    bool read_at_start = first < series->points.count && points[first].time == start;
    int64_t high = first && !read_at_start ? points[first - 1].last : FM_UNKNOWN;
    for (size_t i = first; i < series->points.count && points[i].time <= end; i++)
        high = FM_MAX(high, points[i].high);
    return high;
}

static int raise_peaks(fm_phase_summary *out, fm_map *index, const fm_session *session,
                       uint32_t phase, int64_t start, int64_t end)
{
    for (uint32_t space = 0; space < session->spaces.count; space++) {
        uint32_t at = fm_map_get(index, fm_map_pair(phase, space));
        for (fm_level level = 0; level <= FM_USED; level++) {
            int64_t high =
                highest_between(&session->spaces.items[space].levels[level].series, start, end);
            if (!fm_known(high))
                continue;
            if (at == FM_NONE) {
                at = (uint32_t)out->peaks.count;
                FM_TRY(FM_PUSH(&out->peaks, fm_phase_peak_blank(phase, space)));
                FM_TRY(fm_map_put(index, fm_map_pair(phase, space), at));
            }
            out->peaks.items[at].levels[level] = FM_MAX(out->peaks.items[at].levels[level], high);
        }
    }
    return 0;
}

/* For a session whose source has no sums of its own. */
static int sum_spans(fm_phase_summary *out, const fm_session *session)
{
    FM_VEC(int64_t) covered = {0}; /* by phase: overlapping stays are scanned once */
    fm_map index = {0};
    int rc = FM_EXTEND(&covered, session->phases.count);
    for (uint32_t i = 0; i < out->peaks.count && rc == 0; i++)
        rc = fm_map_put(&index, fm_map_pair(out->peaks.items[i].phase, out->peaks.items[i].space),
                        i);
    for (size_t i = 0; i < session->spans.count && rc == 0; i++) {
        const fm_span *span = &session->spans.items[i];
        fm_phase_total *total = &out->phases.items[span->phase];
        if (fm_known(session->phases.items[span->phase].time))
            continue;
        int64_t end = FM_MAX(fm_known(span->end) ? span->end : session->duration, span->start);
        int64_t start = FM_MAX(span->start, covered.items[span->phase]);
        total->open += !fm_known(span->end);
        total->time = fm_add_known(total->time, end - span->start);
        covered.items[span->phase] = FM_MAX(end, start);
        if (start <= end)
            rc = raise_peaks(out, &index, session, span->phase, start, end);
    }
    FM_RELEASE(&covered);
    fm_map_free(&index);
    return rc;
}

static int by_phase(const void *left, const void *right)
{
    const fm_phase_peak *a = left, *b = right;
    uint64_t first = fm_map_pair(a->phase, a->space), second = fm_map_pair(b->phase, b->space);
    return (first > second) - (first < second);
}

int fm_phases_summarise(fm_phase_summary *out, const fm_session *session)
{
    for (uint32_t i = 0; i < session->phases.count; i++) {
        const fm_phase *phase = &session->phases.items[i];
        FM_TRY(FM_PUSH(&out->phases,
                       (fm_phase_total){i, phase->count, phase->open, phase->time, 0, 0}));
    }
    FM_EACH (peak, &session->phase_peaks)
        FM_TRY(FM_PUSH(&out->peaks, *peak));
    FM_TRY(sum_spans(out, session));
    FM_SORT(&out->peaks, by_phase);
    for (size_t i = out->peaks.count; i--;) {
        fm_phase_total *total = &out->phases.items[out->peaks.items[i].phase];
        total->first_peak = i;
        total->peak_count++;
    }
    return 0;
}

void fm_phase_summary_free(fm_phase_summary *summary)
{
    FM_RELEASE(&summary->phases);
    FM_RELEASE(&summary->peaks);
}
