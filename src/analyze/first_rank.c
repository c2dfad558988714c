/* `first_rank`: which rank's memory rose first, once all had settled. */
#include "analyze/across.h"
#include "analyze/onset.h"

#define LEAST_CALM (750 * FM_MILLISECOND)

typedef struct rise {
    const fm_rank *rank;
    uint32_t space;
    const fm_gauge *gauge;
    int64_t offset;      /* to the common clock */
    int64_t onset;       /* in its session's time; FM_UNKNOWN if it never rose */
    int64_t base, least; /* the level before, and the smallest rise that counts */
    int64_t grain;       /* how closely the onset is known */
    bool unsettled;      /* as in fm_onset */
    fm_line line;        /* that grew most; its file is NULL if none did */
} rise;

typedef FM_VEC(rise) rises;

static int64_t growth(const fm_site *site, const void *context)
{
    const rise *risen = context;
    if ((fm_known(site->rank) && site->rank != risen->rank->rank) || (site->flags & FM_SITE_MAPPED))
        return 0;
    /* Sites are written about once a second, and more coarsely in a long run. */
    int64_t early = risen->onset - risen->grain - site->series.step;
    fm_point before, after;
    fm_series_resample(&before, 1, &site->series, early - 3 * FM_SECOND, early);
    fm_series_resample(&after, 1, &site->series, early + 1,
                       risen->gauge->peak_time + 2 * FM_SECOND);
    return after.high - FM_MAX(before.high, 0);
}

/* Finds the line, and drops a rise that is only a late import. */
static int explain(rise *risen)
{
    fm_lines lines = {0};
    const fm_session *session = risen->rank->session;
    int rc = fm_lines_by(&lines, session, risen->space, growth, risen);
    const fm_line *culprit = fm_lines_culprit(&lines);
    if (lines.count && (session->sites.items[lines.items[0].site].flags & FM_SITE_IMPORT) &&
        (!culprit || culprit->bytes < risen->least))
        risen->onset = FM_UNKNOWN;
    else if (culprit && culprit->bytes >= risen->least / 2)
        risen->line = *culprit;
    FM_RELEASE(&lines);
    return rc;
}

static int by_onset(const void *left, const void *right)
{
    const rise *a = left, *b = right;
    int64_t first = fm_known(a->onset) ? a->onset + a->offset : INT64_MAX;
    int64_t second = fm_known(b->onset) ? b->onset + b->offset : INT64_MAX;
    return first != second ? (first > second) - (first < second) : a->rank->rank - b->rank->rank;
}

static uint32_t space_of_kind(const fm_rank *rank, fm_space_kind kind)
{
    const fm_session *session = rank->session;
    if (rank->space != FM_NONE && session->spaces.items[rank->space].kind == kind)
        return rank->space;
    for (uint32_t i = 0; kind == FM_SPACE_HOST && i < session->spaces.count; i++)
        if (session->spaces.items[i].kind == kind)
            return i;
    return FM_NONE;
}

/* How long a rank must have been steady. A tracker inside the job starts after the imports, so
 * even a short file of one has little start-up to outlast. */
static int64_t least_calm(const fm_session *session)
{
    return session->origin ? FM_MIN(LEAST_CALM, session->duration / 6) : LEAST_CALM;
}

static int gather(rises *out, const fm_findings *findings, const fm_across *across,
                  fm_space_kind kind)
{
    int64_t settled = INT64_MIN;
    FM_EACH (rank, &across->ranks.list) {
        rise risen = {rank, space_of_kind(rank, kind), .onset = FM_UNKNOWN};
        const fm_gauge *used = fm_rank_gauge(rank, risen.space, FM_USED);
        risen.gauge = fm_rank_gauge(rank, risen.space, FM_ALLOCATED);
        /* Another tool's file may have the rise in what the driver charges alone. */
        if (!risen.gauge || (used && rank->session->origin))
            risen.gauge = used;
        if (!risen.gauge || !risen.gauge->series.points.count)
            continue;
        int64_t start = risen.gauge->series.points.items[0].time;
        risen.offset = fm_across_offset(across, rank);
        const fm_series *series = &risen.gauge->series;
        int64_t end = rank->session->duration;
        fm_onset onset = fm_onset_of(
            series, risen.gauge->peak, end,
            FM_MAX(least_calm(rank->session), FM_MIN((end - start) / 20, 60 * FM_SECOND)));
        /* Imports and loading grow from the start too, and only `leak` can tell them apart. */
        if (onset.unsettled && !fm_findings_about(findings, "leak", rank->session, risen.space))
            onset.time = FM_UNKNOWN;
        risen.onset = onset.time;
        risen.base = onset.base;
        risen.unsettled = onset.unsettled;
        risen.least = fm_onset_least(risen.gauge->peak);
        risen.grain = FM_MAX(FM_MAX(series->step, rank->session->interval), onset.blur);
        /* Pages that were never touched are no rise. */
        if (kind == FM_SPACE_HOST && used && fm_known(risen.onset) &&
            used->peak - fm_series_at(&used->series, risen.onset - risen.grain) < risen.least / 2)
            risen.onset = FM_UNKNOWN;
        if (fm_known(risen.onset))
            FM_TRY(explain(&risen));
        settled = FM_MAX(settled, start + risen.offset + least_calm(rank->session));
        FM_TRY(FM_PUSH(out, risen));
    }
    /* While some rank had yet to start, it was all start-up. */
    FM_EACH (risen, out)
        if (risen->onset + risen->offset < settled && !risen->unsettled)
            risen->onset = FM_UNKNOWN;
    FM_SORT(out, by_onset);
    return 0;
}

/* A rank that only caught up with the others was late, not first. */
static bool passes_the_others(const rises *all)
{
    const rise *first = all->items;
    size_t passed = 0;
    for (size_t i = 1; i < all->count; i++) {
        const rise *other = &all->items[i];
        fm_point before;
        fm_series_resample(&before, 1, &other->gauge->series, 0,
                           first->onset + first->offset - other->offset);
        passed += first->gauge->peak - before.high >= first->least;
    }
    return 2 * passed >= all->count - 1;
}

static bool in_trouble(const fm_findings *findings, const rise *first)
{
    FM_EACH (finding, &findings->list)
        if (finding->severity > FM_INFO && finding->session == first->rank->session &&
            finding->space == first->space)
            return true;
    return false;
}

static int report(fm_findings *findings, const fm_across *across, const rises *all)
{
    const rise *first = &all->items[0], *second = &all->items[1];
    const fm_session *session = first->rank->session;
    size_t followers = 0;
    while (followers + 1 < all->count && fm_known(all->items[followers + 1].onset))
        followers++;
    int64_t lead =
        followers ? second->onset + second->offset - first->onset - first->offset : FM_UNKNOWN;
    if (followers && lead < 2 * FM_MAX(first->grain, second->grain))
        return 0;

    fm_finding finding = fm_finding_blank("first_rank", "first to rise", session, first->space);
    finding.severity = in_trouble(findings, first) ? FM_WARNING : FM_INFO;
    finding.rank = first->rank->rank;
    finding.time = first->onset;
    finding.bytes = first->gauge->peak - first->base;
    if (first->line.frame.file)
        finding.place = first->line.frame;
    fm_finding_cite(&finding, "lead_seconds", lead);
    fm_finding_cite(&finding, "followers", (int64_t)followers);
    fm_finding_cite(&finding, "ranks_compared", (int64_t)all->count);

    fm_buf message = {0};
    if (finding.place.file)
        fm_place_describe(&message, &finding.place);
    fm_buf_printf(&message, "%s a rise of %s on %s after %s",
                  finding.place.file ? " began" : "It began", fm_bytes_label(finding.bytes).text,
                  session->spaces.items[first->space].name, fm_duration_label(first->onset).text);
    if (!followers) {
        fm_buf_text(&message, ", and no other rank rose.");
    } else {
        fm_buf_printf(&message, ", %s before rank %d.", fm_duration_label(lead).text,
                      second->rank->rank);
        const fm_alignment *a = fm_alignment_of(across->clocks, across->job, session);
        const fm_alignment *b = fm_alignment_of(across->clocks, across->job, second->rank->session);
        if (a->skew != b->skew && lead <= a->doubt + b->doubt)
            fm_buf_text(&message, " Their clocks are too uncertain to be sure of the order.");
    }
    finding.advice = "Look at what this rank alone does then: logging, evaluation, a larger batch.";
    return fm_findings_add(findings, finding, &message);
}

int fm_find_first_rank(fm_findings *findings, const fm_across *across)
{
    static const fm_space_kind kinds[] = {FM_SPACE_GPU, FM_SPACE_HOST};
    size_t before = findings->list.count;
    int rc = 0;
    for (size_t i = 0; i < FM_COUNT(kinds) && rc == 0 && findings->list.count == before; i++) {
        rises all = {0};
        rc = gather(&all, findings, across, kinds[i]);
        if (rc == 0 && all.count > 1 && fm_known(all.items[0].onset) && passes_the_others(&all))
            rc = report(findings, across, &all);
        FM_RELEASE(&all);
    }
    return rc;
}
