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

static const fm_rank *owner_of(const fm_ranks *ranks, const fm_rank *stray, uint32_t space)
{
    FM_EACH (owner, &ranks->list) {
        if (owner == stray || owner->space == FM_NONE ||
            !fm_same_space(owner->session, owner->space, stray->session, space))
            continue;
        /* A model that is split over cards holds much on each. */
        int64_t tensors = peak_of(stray, space, FM_ALLOCATED);
        if (tensors < FM_MAX(peak_of(stray, stray->space, FM_ALLOCATED) / 2, 1))
            return owner;
    }
    return NULL;
}

int fm_find_stray_context(fm_findings *findings, const fm_across *across)
{
    int found = 0;
    FM_EACH (rank, &across->ranks.list) {
        const fm_session *session = rank->session;
        for (uint32_t space = 0; space < session->spaces.count && found < MOST_STRAYS; space++) {
            if (space == rank->space || session->spaces.items[space].kind != FM_SPACE_GPU ||
                FM_MAX(peak_of(rank, space, FM_USED), peak_of(rank, space, FM_RESERVED)) <= 0)
                continue;
            const fm_rank *owner = owner_of(&across->ranks, rank, space);
            found += owner != NULL;
            if (owner)
                FM_TRY(report(findings, rank, space, owner));
        }
    }
    return 0;
}
