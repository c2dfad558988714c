/* `first_rank`: which rank's memory rose first, once all had settled. */
#include "analyze/across.h"
#include "analyze/rises.h"
#include "analyze/roles.h"

/* Another tool's file may have the rise in what the driver charges alone. */
static const fm_gauge *gauge_of(const fm_rank *rank, uint32_t space)
{
    const fm_gauge *used = fm_rank_gauge(rank, space, FM_USED);
    const fm_gauge *allocated = fm_rank_gauge(rank, space, FM_ALLOCATED);
    return !allocated || (used && rank->session->origin) ? used : allocated;
}

typedef struct stretch {
    int rank;
    int64_t from, to;
} stretch;

static int64_t growth(const fm_site *site, const void *context)
{
    const stretch *rise = context;
    if ((fm_known(site->rank) && site->rank != rise->rank) || (site->flags & FM_SITE_MAPPED))
        return 0;
    /* Sites are written about once a second, and more coarsely in a long run. */
    int64_t early = rise->from - site->series.step;
    fm_point before, after;
    fm_series_resample(&before, 1, &site->series, early - 3 * FM_SECOND, early);
    fm_series_resample(&after, 1, &site->series, early + 1, rise->to + 2 * FM_SECOND);
    return after.high - FM_MAX(before.high, 0);
}

/* Sets `place` if one line made the rise, and drops a rise that is only a late import. */
static int explain(fm_frame *place, fm_rise *rise, uint32_t space)
{
    const fm_rank *rank = rise->owner;
    const fm_session *session = rank->session;
    stretch when = {rank->rank, rise->time - rise->grain, gauge_of(rank, space)->peak_time};
    fm_lines lines = {0};
    int rc = fm_lines_by(&lines, session, space, growth, &when);
    const fm_line *culprit = fm_lines_culprit(&lines);
    if (lines.count && (session->sites.items[lines.items[0].site].flags & FM_SITE_IMPORT) &&
        (!culprit || culprit->bytes < rise->least))
        rise->time = FM_UNKNOWN;
    else if (culprit && culprit->bytes >= rise->least / 2)
        *place = culprit->frame;
    FM_RELEASE(&lines);
    return rc;
}

/* Drops a rise that what else was recorded explains away. */
static int vet(fm_rise *rise, const fm_findings *findings, fm_space_kind kind)
{
    const fm_rank *rank = rise->owner;
    uint32_t space = fm_rank_space(rank, kind);
    const fm_gauge *used = fm_rank_gauge(rank, space, FM_USED);
    if (rise->tracked || !fm_known(rise->time))
        return 0;
    /* Imports grow from the start too, and only `leak` can tell them apart. */
    bool imports =
        rise->onset.unsettled && !fm_findings_about(findings, "leak", rank->session, space);
    bool untouched =
        kind == FM_SPACE_HOST && used &&
        used->peak - fm_series_at(&used->series, rise->time - rise->grain) < rise->least / 2;
    if (!imports && !untouched)
        return explain(&(fm_frame){0}, rise, space);
    rise->time = FM_UNKNOWN;
    return 0;
}

/* A model may long stand ready before its first step. Where only a few ranks ever take one, that
 * is not their start-up but what sets them apart. */
static void mark_first_steps(fm_rises *rises)
{
    size_t stepped = 0;
    FM_EACH (rise, rises) {
        const fm_rank *rank = rise->owner;
        int64_t start = rank->session->processes.items[rank->process].start;
        rise->ready = FM_MAX(fm_first_step(rank->session, rank->rank, start), 0);
        stepped += rise->ready > 0;
    }
    FM_EACH (rise, rises)
        rise->ready = 2 * stepped > rises->count ? rise->ready : 0;
}

static int gather(fm_rises *out, const fm_findings *findings, const fm_across *across,
                  fm_space_kind kind)
{
    FM_EACH (rank, &across->ranks.list) {
        const fm_session *session = rank->session;
        const fm_gauge *gauge = gauge_of(rank, fm_rank_space(rank, kind));
        if (gauge && gauge->series.points.count)
            FM_TRY(FM_PUSH(out, (fm_rise){rank, rank->rank, &gauge->series, gauge->peak,
                                          session->duration, session->interval,
                                          across->clocks[rank->session_index],
                                          .tracked = session->origin != NULL}));
    }
    mark_first_steps(out);
    FM_TRY(fm_rises_find(out));
    FM_EACH (rise, out)
        FM_TRY(vet(rise, findings, kind));
    return 0;
}

static bool in_trouble(const fm_findings *findings, const fm_session *session, uint32_t space)
{
    FM_EACH (finding, &findings->list)
        if (finding->severity > FM_INFO && finding->session == session && finding->space == space)
            return true;
    return false;
}

static int report(fm_findings *findings, const fm_rises *all, fm_lead lead, fm_space_kind kind)
{
    fm_rise *first = all->items;
    const fm_rank *rank = first->owner;
    const fm_session *session = rank->session;
    uint32_t space = fm_rank_space(rank, kind);
    fm_finding finding = fm_finding_blank("first_rank", "first to rise", session, space);
    finding.severity = in_trouble(findings, session, space) ? FM_WARNING : FM_INFO;
    finding.rank = rank->rank;
    finding.time = first->time;
    finding.bytes = first->size;
    FM_TRY(explain(&finding.place, first, space));
    fm_finding_cite(&finding, "lead_seconds", lead.time);
    fm_finding_cite(&finding, "followers", (int64_t)lead.risen - 1);
    fm_finding_cite(&finding, "ranks_compared", (int64_t)all->count);

    fm_buf message = {0};
    if (finding.place.file)
        fm_place_describe(&message, &finding.place);
    fm_buf_printf(&message, "%s a rise of %s on %s after %s",
                  finding.place.file ? " began" : "It began", fm_bytes_label(finding.bytes).text,
                  session->spaces.items[space].name, fm_duration_label(finding.time).text);
    if (lead.risen == 1)
        fm_buf_text(&message, ", and no other rank rose.");
    else
        fm_buf_printf(&message, ", %s before rank %d.", fm_duration_label(lead.time).text,
                      (int)first[1].rank);
    if (lead.doubtful)
        fm_buf_text(&message, " Their clocks are too uncertain to be sure of the order.");
    finding.advice = "Look at what this rank alone does then: logging, evaluation, a larger batch.";
    return fm_findings_add(findings, finding, &message);
}

int fm_find_first_rank(fm_findings *findings, const fm_across *across)
{
    static const fm_space_kind kinds[] = {FM_SPACE_GPU, FM_SPACE_HOST};
    size_t before = findings->list.count;
    int rc = 0;
    for (size_t i = 0; i < FM_COUNT(kinds) && rc == 0 && findings->list.count == before; i++) {
        fm_rises all = {0};
        fm_lead lead = {0};
        rc = gather(&all, findings, across, kinds[i]);
        rc = rc < 0 ? rc : fm_rises_order(&lead, &all);
        if (rc == 0 && all.count > 1 && lead.clear)
            rc = report(findings, &all, lead, kinds[i]);
        FM_RELEASE(&all);
    }
    return rc;
}
