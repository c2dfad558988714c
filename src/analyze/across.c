#include "analyze/across.h"

#include "analyze/context.h"

/* Appends "2, 5-7", as far as a sentence has room. */
static int list_missing(fm_buf *out, const fm_ranks *ranks)
{
    int next = 0, missing = 0;
    for (size_t i = 0; i <= ranks->list.count; i++) {
        int present = i < ranks->list.count ? ranks->list.items[i].rank : ranks->world_size;
        if (present > next && out->size < 60) {
            fm_buf_printf(out, "%s%d", missing ? ", " : "", next);
            if (present - 1 > next)
                fm_buf_printf(out, "-%d", present - 1);
            fm_buf_text(out, out->size < 60 ? "" : ", ...");
        }
        missing += present - next;
        next = present + (i < ranks->list.count);
    }
    return missing;
}

static int explain(const fm_across *across)
{
    fm_session *first = across->job->sessions.items[0];
    fm_buf list = {0};
    int missing = list_missing(&list, &across->ranks), rc = 0, restarts = 0;
    const char *absent = missing > 1 ? "have no recording here" : "has no recording here";
    if (across->job->left_out)
        absent = missing > 1 ? "are not shown" : "is not shown";
    /* A log names only the ranks that failed. */
    if (missing && first->timeline != FM_TIMELINE_NONE && !across->job->one_node)
        rc = fm_session_note(first, true, "%d of %d ranks %s: %s.", missing,
                             across->ranks.world_size, absent, fm_buf_string(&list));
    fm_buf_free(&list);
    FM_TRY(rc);
    FM_EACH (rank, &across->ranks.list)
        restarts = FM_MAX(restarts, rank->restarts);
    if (restarts)
        FM_TRY(fm_session_note(
            first, false, "Ranks were restarted %d time%s; their latest attempts are compared.",
            restarts, restarts > 1 ? "s" : ""));
    int64_t skew = 0;
    for (size_t i = 0; i < across->job->sessions.count; i++)
        skew = FM_MAX(skew, llabs(across->clocks[i].skew));
    if (skew < FM_SECOND)
        return 0;
    return fm_session_note(first, false,
                           "The hosts' clocks seem to differ by up to %s, which is allowed for.",
                           fm_duration_label(skew).text);
}

static uint64_t key_of(const fm_session *session, uint32_t space)
{
    return fm_map_hash(&space, sizeof space, (uintptr_t)session);
}

/* What is said of a space that only one rank works in is said of that rank. */
static int name_ranks(fm_findings *findings, const fm_ranks *ranks)
{
    const uint32_t several = FM_NONE - 1;
    fm_map owners = {0};
    int rc = 0;
    FM_EACH (rank, &ranks->list) {
        uint32_t spaces[] = {rank->space, fm_space_of_kind(rank->session, FM_SPACE_HOST)};
        for (int i = 0; i < 1 + (spaces[0] != spaces[1]) && rc == 0; i++) {
            uint64_t key = key_of(rank->session, spaces[i]);
            bool first = fm_map_get(&owners, key) == FM_NONE;
            rc = fm_map_put(&owners, key, first ? (uint32_t)rank->rank : several);
        }
    }
    FM_EACH (finding, &findings->list) {
        uint32_t owner = fm_map_get(&owners, key_of(finding->session, finding->space));
        if (!fm_known(finding->rank) && finding->space != FM_NONE && owner < several)
            finding->rank = (int)owner;
    }
    fm_map_free(&owners);
    return rc;
}

int fm_across_open(fm_across *out, const fm_job *job)
{
    out->job = job;
    FM_TRY(fm_ranks_gather(&out->ranks, job));
    out->clocks = calloc(job->sessions.count + 1, sizeof *out->clocks);
    if (!out->clocks)
        return fm_fail_memory();
    return out->ranks.list.count ? fm_clocks_align(out->clocks, job) : 0;
}

int fm_analyze_across(fm_findings *findings, const fm_job *job)
{
    fm_across across = {0};
    int rc = fm_across_open(&across, job);
    findings->ranked = across.ranks.world_size > 1;
    if (rc == 0 && across.ranks.list.count) {
        rc = findings->ranked ? name_ranks(findings, &across.ranks) : 0;
        rc = rc < 0 ? rc : explain(&across);
        rc = rc < 0 ? rc : fm_find_first_rank(findings, &across);
        rc = rc < 0 ? rc : fm_find_collective(findings, &across);
        rc = rc < 0 ? rc : fm_find_stray_context(findings, &across);
    }
    fm_ranks_free(&across.ranks);
    free(across.clocks);
    return rc;
}
