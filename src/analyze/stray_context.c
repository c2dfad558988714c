/* `stray_context`: a rank holds memory on a GPU that is another rank's. */
#include "analyze/across.h"

enum {
    MOST_STRAYS = 64
};

static int64_t peak_of(const fm_rank *rank, uint32_t space, fm_level level)
{
    const fm_gauge *gauge = fm_rank_gauge(rank, space, level);
    return gauge ? gauge->peak : FM_UNKNOWN;
}

static int64_t held_by(const fm_site *site, const void *rank)
{
    return site->rank == *(const int *)rank ? site->high : 0;
}

static int report(fm_findings *findings, const fm_rank *stray, uint32_t space, const fm_rank *owner)
{
    const fm_session *session = stray->session;
    fm_finding finding = fm_finding_blank("stray_context", "stray context", session, space);
    const fm_gauge *used = fm_rank_gauge(stray, space, FM_USED);
    const fm_gauge *gauge = used ? used : fm_rank_gauge(stray, space, FM_RESERVED);
    finding.severity = FM_WARNING;
    finding.rank = stray->rank;
    finding.bytes = gauge->peak;
    finding.time = gauge->peak_time;
    fm_finding_cite(&finding, "owner_rank", owner->rank);

    fm_buf message = {0};
    fm_buf_printf(&message, "It holds %s%s on %s, which is rank %d's; its own is %s.",
                  used ? "" : "a context and ", fm_bytes_label(gauge->peak).text,
                  session->spaces.items[space].name, owner->rank,
                  session->spaces.items[stray->space].name);
    fm_lines lines = {0};
    message.failed |= fm_lines_by(&lines, session, space, held_by, &stray->rank) < 0;
    const fm_line *culprit = fm_lines_culprit(&lines);
    if (culprit) {
        finding.place = culprit->frame;
        fm_buf_text(&message, " ");
        fm_place_describe(&message, &culprit->frame);
        fm_buf_text(&message, " put a tensor there.");
    }
    FM_RELEASE(&lines);
    finding.advice = "Call torch.cuda.set_device(local_rank) before any other CUDA call, and give "
                     "torch.load a map_location.";
    return fm_findings_add(findings, finding, &message);
}

static bool is_stray(const fm_rank *rank, uint32_t space)
{
    /* A model that is split over cards holds much on each. */
    return space != rank->space && rank->session->spaces.items[space].kind == FM_SPACE_GPU &&
           FM_MAX(peak_of(rank, space, FM_USED), peak_of(rank, space, FM_RESERVED)) > 0 &&
           peak_of(rank, space, FM_ALLOCATED) <
               FM_MAX(peak_of(rank, rank->space, FM_ALLOCATED) / 2, 1);
}

/* `owners` is empty, and gets the lowest rank that works in each space. */
static int find_strays(fm_findings *findings, const fm_ranks *ranks, fm_map *owners)
{
    const fm_rank *all = ranks->list.items;
    for (size_t i = ranks->list.count; i-- > 0;)
        if (all[i].space != FM_NONE)
            FM_TRY(
                fm_map_put(owners, fm_space_identity(all[i].session, all[i].space), (uint32_t)i));
    int found = 0;
    FM_EACH (rank, &ranks->list) {
        const fm_session *session = rank->session;
        for (uint32_t space = 0; space < session->spaces.count && found < MOST_STRAYS; space++) {
            uint32_t owner = fm_map_get(owners, fm_space_identity(session, space));
            if (owner == FM_NONE || &all[owner] == rank || !is_stray(rank, space))
                continue;
            found++;
            FM_TRY(report(findings, rank, space, &all[owner]));
        }
    }
    return 0;
}

int fm_find_stray_context(fm_findings *findings, const fm_across *across)
{
    fm_map owners = {0};
    int rc = find_strays(findings, &across->ranks, &owners);
    fm_map_free(&owners);
    return rc;
}
