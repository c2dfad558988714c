/* `near_limit`: the job got by, but nearly filled a space. */
#include "analyze/context.h"
#include "analyze/shortage.h"

/* The levels come from different sources, which see one moment at slightly different times. */
#define NEARBY FM_SECOND

/* No one task need be large for those of a host to fill it together. */
static bool filled_with_kin(const fm_findings *findings, const fm_session *session, uint32_t index,
                            int64_t time)
{
    const fm_space *space = &session->spaces.items[index];
    if (space->kind != FM_SPACE_HOST || space->limit <= 0 ||
        (double)fm_space_fill(space, time, time) < FM_NEARLY_FULL * (double)space->limit)
        return false;
    int64_t kin = fm_kin_at(&findings->kin, session, index, time);
    return fm_add_known(kin, fm_series_at(&space->levels[FM_USED].series, time)) >=
           space->limit / 5;
}

/* When the space was tight, or FM_UNKNOWN. */
static int64_t tight_time(const fm_findings *findings, const fm_session *session, uint32_t index)
{
    const fm_space *space = &session->spaces.items[index];
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        int64_t time = space->levels[level].peak_time;
        if (fm_known(time) && (fm_space_is_tight(space, FM_MAX(time - NEARBY, 0), time + NEARBY) ||
                               filled_with_kin(findings, session, index, time)))
            return time;
    }
    return FM_UNKNOWN;
}

/* What the job held of a card outside its allocator, if that was most of what it used; else 0. */
static int64_t mostly_hidden(const fm_space *space, int64_t time)
{
    fm_point used, pool;
    int64_t from = FM_MAX(time - NEARBY, 0);
    fm_series_resample(&used, 1, &space->levels[FM_USED].series, from, time + NEARBY);
    fm_series_resample(&pool, 1, &space->levels[FM_RESERVED].series, from, time + NEARBY);
    bool split = space->kind == FM_SPACE_GPU && !(space->flags & FM_SPACE_WHOLE_DEVICE) &&
                 fm_known(pool.high);
    return split && used.high / 2 > pool.high ? used.high - pool.high : 0;
}

static int report(fm_findings *findings, const fm_session *session, uint32_t index, int64_t time)
{
    const fm_space *space = &session->spaces.items[index];
    int64_t fill =
        FM_MIN(fm_space_fill(space, FM_MAX(time - NEARBY, 0), time + NEARBY), space->limit);
    int64_t others = fm_others_at(space, time);
    fm_finding finding = fm_finding_blank("near_limit", "near the limit", session, index);
    finding.severity = FM_WARNING;
    finding.time = time;
    finding.bytes = fill;
    fm_finding_cite(&finding, "limit_bytes", space->limit);
    fm_finding_cite(&finding, "headroom_bytes", space->limit - fill);
    fm_finding_cite(&finding, "other_processes_bytes", others);

    fm_buf message = {0};
    fm_buf_printf(&message, "%s reached %d%% of %s%s, with %s to spare.",
                  space->kind == FM_SPACE_HOST ? "The host" : space->name,
                  (int)(100 * ((double)fill / (double)space->limit)),
                  space->flags & FM_SPACE_CGROUP_LIMIT ? "the cgroup's " : "",
                  fm_bytes_label(space->limit).text, fm_bytes_label(space->limit - fill).text);
    int64_t kin = fm_kin_at(&findings->kin, session, index, time);
    if (others >= space->limit / 10)
        fm_others_describe(&message, others, kin);
    finding.advice = fm_advice_to_share(space, others, kin, fill);
    int64_t hidden = finding.advice ? 0 : mostly_hidden(space, time);
    if (hidden) {
        if (llabs(space->levels[FM_USED].peak_time - time) <= NEARBY)
            finding.time = space->levels[FM_USED].peak_time;
        fm_finding_cite(&finding, "hidden_bytes", hidden);
        fm_buf_printf(&message, " The job held %s outside its allocator.",
                      fm_bytes_label(hidden).text);
        finding.advice = "Look for a library that takes memory from the driver itself, and cap it.";
        return fm_findings_add(findings, finding, &message);
    }
    fm_finding_cite(&finding, "line_bytes", fm_blame_largest(&message, &finding, FM_AT_PEAK));
    if (!finding.advice)
        finding.advice = fm_findings_about(findings, "spike", session, index)
                             ? "Flatten the spike first."
                             : fm_advice_to_shrink(findings, &finding, FM_AT_PEAK);
    return fm_findings_add(findings, finding, &message);
}

/* What the process held of a capped pool, if that was nearly all; else NULL. */
static const fm_gauge *nearly_capped(const fm_session *session, const fm_cache_state *pool)
{
    FM_EACH (share, &session->shares) {
        const fm_gauge *held = &share->levels[FM_ALLOCATED];
        /* Past the cap, the figures are not that pool's alone. */
        if (share->process == pool->process && share->space == pool->space &&
            FM_MAX(held->peak, share->levels[FM_RESERVED].peak) <= pool->cap &&
            (double)held->peak >= FM_NEARLY_FULL * (double)pool->cap)
            return held;
    }
    return NULL;
}

/* JAX's pool stops short of the card, so the job can be refused with the card far from full. */
static int judge_pools(fm_findings *findings, const fm_session *session, uint32_t index)
{
    FM_EACH (pool, &session->cache_states) {
        const fm_gauge *held =
            pool->space == index && pool->cap > 0 ? nearly_capped(session, pool) : NULL;
        if (!held)
            continue;
        fm_finding finding = fm_finding_blank("near_limit", "near the limit", session, index);
        finding.severity = FM_WARNING;
        finding.time = held->peak_time;
        finding.bytes = held->peak;
        fm_finding_cite(&finding, "limit_bytes", pool->cap);
        fm_finding_cite(&finding, "headroom_bytes", pool->cap - held->peak);
        fm_buf message = {0};
        fm_buf_printf(&message, "JAX's pool on %s reached %d%% of its %s, with %s to spare.",
                      session->spaces.items[index].name,
                      (int)(100 * ((double)held->peak / (double)pool->cap)),
                      fm_bytes_label(pool->cap).text, fm_bytes_label(pool->cap - held->peak).text);
        fm_finding_cite(&finding, "line_bytes", fm_blame_largest(&message, &finding, FM_AT_PEAK));
        finding.advice = fm_findings_about(findings, "leak", session, index)
                             ? fm_advice_to_shrink(findings, &finding, FM_AT_PEAK)
                             : fm_advice_to_raise_pool(session);
        return fm_findings_add(findings, finding, &message);
    }
    return 0;
}

int fm_find_near_limit(fm_findings *findings, const fm_session *session)
{
    for (uint32_t i = 0; i < session->spaces.count; i++) {
        const fm_space *space = &session->spaces.items[i];
        if (space->kind == FM_SPACE_SHM || fm_findings_about(findings, "oom", session, i) ||
            fm_space_ran_out(session, i))
            continue;
        int64_t time = tight_time(findings, session, i);
        FM_TRY(fm_known(time) ? report(findings, session, i, time)
                              : judge_pools(findings, session, i));
    }
    return 0;
}
