/* `collective`: brief rises of GPU memory outside the allocator that belong to communication. The
 * evidence is a phase named for a collective, or the same rise on most ranks at once. */
#include "analyze/collective.h"

#include <ctype.h>
#include <string.h>

#include "analyze/across.h"
#include "analyze/gap.h"
#include "analyze/together.h"
#include "model/phases.h"

#define WINDOW (150 * FM_MILLISECOND)
enum {
    BUCKETS = 512,
    /* Of many like spikes each rank has other ones for its largest, but the same for its first. */
    FIRST_SPIKES = 8,
    MOST_SPIKES = 24
};

typedef struct spike {
    int64_t from, to, bytes; /* in its session's time; the height above the usual */
} spike;

typedef struct history {
    const fm_rank *rank;
    int64_t window;
    spike spikes[MOST_SPIKES]; /* the first, and the largest of the rest */
    size_t count;
} history;

typedef struct sighting {
    fm_occasion at;
    const history *owner;
    const spike *found;
} sighting;

typedef FM_VEC(sighting) sightings;

bool fm_names_collective(const char *text)
{
    static const char *const words[] = {"nccl",      "collective", "communication",
                                        "allreduce", "allgather",  "reducescatter",
                                        "broadcast", "barrier",    "alltoall"};
    char plain[1024];
    size_t length = 0;
    for (; text && *text && length + 1 < sizeof plain; text++)
        if (*text != '-' && *text != '_')
            plain[length++] = (char)tolower((unsigned char)*text);
    plain[length] = '\0';
    for (size_t i = 0; i < FM_COUNT(words); i++)
        if (strstr(plain, words[i]))
            return true;
    return false;
}

static void keep_largest(history *out, spike found)
{
    size_t at = out->count;
    if (out->count < MOST_SPIKES) {
        out->count++;
    } else {
        at = FIRST_SPIKES;
        for (size_t i = at + 1; i < MOST_SPIKES; i++)
            at = out->spikes[i].bytes < out->spikes[at].bytes ? i : at;
        if (out->spikes[at].bytes >= found.bytes)
            return;
    }
    out->spikes[at] = found;
}

static int find_spikes(history *out, fm_gap *gap)
{
    const fm_rank *rank = out->rank;
    const fm_gauge *used = fm_rank_gauge(rank, rank->space, FM_USED);
    const fm_gauge *pool = fm_rank_gauge(rank, rank->space, FM_RESERVED);
    if (!used || !pool || rank->session->spaces.items[rank->space].kind != FM_SPACE_GPU)
        return 0;
    int64_t duration = rank->session->duration;
    out->window = FM_MAX(FM_MAX(WINDOW, rank->session->interval),
                         FM_MAX(duration / BUCKETS, used->series.step));
    FM_TRY(fm_gap_measure(gap, rank->session, &used->series, &pool->series, duration, BUCKETS));
    /* With a phase or other ranks to speak for it, a spike need not be a share of the card. */
    FM_TRY(fm_gap_find_spikes(gap, FM_SPIKE_RULES, 0));
    spike open = {0};
    FM_EACH (reading, &gap->readings) {
        if (open.bytes && (reading->height <= 0 || fm_gap_fell(reading - 1, reading - 1))) {
            open.to = reading->time;
            keep_largest(out, open);
            open.bytes = 0;
        }
        open.from = open.bytes ? open.from : reading->time;
        open.bytes = FM_MAX(open.bytes, (int64_t)reading->height);
    }
    return 0;
}

/* The phase, named for a collective, that is open during the spike; or FM_NONE. */
static uint32_t collective_phase(const history *owner, const spike *found)
{
    const fm_session *session = owner->rank->session;
    FM_EACH (span, &session->spans) {
        if (span->start > found->to)
            break;
        if ((fm_known(span->end) && span->end < found->from - owner->window) ||
            (span->process != FM_NONE && span->process != owner->rank->process))
            continue;
        if (span->phase != FM_NONE && fm_names_collective(session->phases.items[span->phase].name))
            return span->phase;
    }
    return FM_NONE;
}

static int report(fm_findings *findings, const sighting *seen, size_t ranks)
{
    const history *owner = seen->owner;
    const spike *found = seen->found;
    const fm_session *session = owner->rank->session;
    const fm_space *space = &session->spaces.items[owner->rank->space];
    fm_finding finding = fm_finding_blank("collective", "collective", session, owner->rank->space);
    bool tight = fm_known(owner->rank->headroom) && owner->rank->headroom < space->limit / 10;
    finding.severity = tight ? FM_WARNING : FM_INFO;
    finding.rank = owner->rank->rank;
    finding.time = finding.from = found->from;
    finding.to = found->to;
    finding.bytes = found->bytes;
    fm_finding_cite(&finding, "ranks_together", seen->at.ranks);

    fm_buf message = {0};
    uint32_t phase = collective_phase(owner, found);
    if (phase != FM_NONE) {
        fm_phase_path(&message, session, phase);
        int rc = fm_pool_keep(&finding.phase, &findings->pool, fm_buf_string(&message));
        fm_buf_free(&message);
        FM_TRY(rc);
    }
    fm_buf_printf(&message, "Memory outside the allocator jumped by %s on %s",
                  fm_bytes_label(found->bytes).text, space->name);
    if (seen->at.ranks > 1)
        fm_buf_printf(&message, ", on %zu of %zu ranks at once", (size_t)seen->at.ranks, ranks);
    fm_buf_text(&message, phase != FM_NONE ? ": the collective's buffers."
                                           : ": probably a collective's buffers.");
    finding.advice = "Leave that much free, or send less at once (smaller buckets, NCCL_BUFFSIZE).";
    return fm_findings_add(findings, finding, &message);
}

/* Reports the job's largest spike that is tied to a collective. */
static int judge(fm_findings *findings, sightings *all, size_t ranks)
{
    int64_t window = 0;
    FM_EACH (seen, all)
        window = FM_MAX(window, seen->owner->window);
    FM_TRY(fm_count_together(all->items, all->count, sizeof *all->items, ranks, window));
    const sighting *best = NULL;
    FM_EACH (seen, all) {
        size_t others = (size_t)seen->at.ranks - 1;
        if ((!best || seen->found->bytes > best->found->bytes) &&
            ((others && 2 * others >= ranks - 1) ||
             collective_phase(seen->owner, seen->found) != FM_NONE))
            best = seen;
    }
    return best ? report(findings, best, ranks) : 0;
}

int fm_find_collective(fm_findings *findings, const fm_across *across)
{
    size_t count = across->ranks.list.count;
    history *all = calloc(count + 1, sizeof *all);
    fm_gap gap = {0};
    sightings seen = {0};
    int rc = all ? 0 : fm_fail_memory();
    for (size_t i = 0; i < count && rc == 0; i++) {
        all[i].rank = &across->ranks.list.items[i];
        rc = find_spikes(&all[i], &gap);
        int64_t offset = across->clocks[all[i].rank->session_index].offset;
        for (const spike *found = all[i].spikes; found < all[i].spikes + all[i].count && rc == 0;
             found++)
            rc = FM_PUSH(&seen, (sighting){{found->from + offset, i, 0}, &all[i], found});
    }
    rc = rc < 0 ? rc : judge(findings, &seen, count);
    FM_RELEASE(&seen);
    free(all);
    fm_gap_free(&gap);
    return rc;
}
