/* `fragmentation`: free bytes that the allocator can neither give back nor join.
 *
 * Reserved less allocated is mostly cache that the next step reuses. Only a snapshot, the
 * allocator's own count or a refusal, which empties the cache first, shows what is stranded.
 */
#include "analyze/context.h"
#include "analyze/shortage.h"

#define LEAST_STRANDED (64 * FM_MIB)

typedef struct pool_state {
    int64_t time;
    int64_t reserved, stranded, cached, largest_free;
    fm_moment moment; /* at which sites say what they pin, or FM_MOMENTS */
    int rank;
    const fm_cache_state *seen; /* that has the pins instead, or NULL */
    bool changed;               /* between this state and that one */
} pool_state;

static int64_t pinned_at(const fm_site *site, const void *moment)
{
    return site->pinned[*(const fm_moment *)moment];
}

static fm_line snapshot_pinner(fm_buf *message, const fm_finding *finding, fm_moment moment)
{
    fm_lines lines = {0};
    message->failed |=
        fm_lines_by(&lines, finding->session, finding->space, pinned_at, &moment) < 0;
    const fm_line *culprit = fm_lines_culprit(&lines);
    fm_line line = culprit ? *culprit : (fm_line){0};
    FM_RELEASE(&lines);
    return line;
}

/* Only the largest stacks are listed, so `*whole` says whether the line may have others. */
static fm_line listed_pinner(bool *whole, const fm_session *session, const fm_cache_state *state)
{
    const fm_frame *frames[FM_PINS];
    int64_t listed = 0;
    for (size_t i = 0; i < FM_PINS; i++) {
        const fm_pin *pin = &state->pins[i];
        frames[i] = pin->bytes > 0 ? fm_stacks_user_frame(&session->stacks, pin->stack) : NULL;
        listed = fm_add_known(listed, frames[i] ? pin->bytes : 0);
    }
    fm_line best = {0};
    for (size_t i = 0; i < FM_PINS; i++) {
        if (!frames[i] || !fm_known(frames[i]->line))
            continue;
        int64_t bytes = 0;
        for (size_t j = 0; j < FM_PINS; j++)
            if (frames[j] && frames[j]->file == frames[i]->file &&
                frames[j]->line == frames[i]->line)
                bytes = fm_add_known(bytes, state->pins[j].bytes);
        if (bytes > best.bytes)
            best = (fm_line){.frame = *frames[i], .bytes = bytes};
    }
    *whole = listed == state->stranded;
    /* More than all of it means that the pool moved between the two readings. */
    return listed <= state->stranded && best.bytes >= state->stranded / 4 ? best : (fm_line){0};
}

static void name_pinner(fm_buf *message, fm_finding *finding, const pool_state *pool)
{
    bool whole = true;
    fm_line line = {0};
    if (pool->seen)
        line = listed_pinner(&whole, finding->session, pool->seen);
    else if (pool->moment != FM_MOMENTS)
        line = snapshot_pinner(message, finding, pool->moment);
    if (!line.bytes)
        return;
    finding->place = line.frame;
    fm_buf_text(message, pool->changed ? " Afterwards, blocks from " : " Blocks from ");
    fm_place_describe(message, &line.frame);
    fm_buf_printf(message, " %s %s%s%s.", pool->changed ? "pinned" : "pin",
                  whole ? "" : "at least ", fm_bytes_label(line.bytes).text,
                  pool->changed ? "" : " of it");
}

static int report(fm_findings *findings, const fm_session *session, uint32_t index,
                  const pool_state *pool, fm_severity severity)
{
    const fm_space *space = &session->spaces.items[index];
    fm_finding finding = fm_finding_blank("fragmentation", "fragmentation", session, index);
    finding.severity = severity;
    finding.rank = pool->rank;
    finding.time = pool->time;
    finding.bytes = pool->stranded;
    finding.advice = fm_advice_to_defragment(session, space);
    fm_finding_cite(&finding, "reserved_bytes", pool->reserved);
    fm_finding_cite(&finding, "stranded_bytes", pool->stranded);
    fm_finding_cite(&finding, "reusable_bytes", pool->cached);
    fm_finding_cite(&finding, "largest_free_bytes", pool->largest_free);

    fm_buf message = {0};
    fm_buf_printf(&message, "%s of the %s reserved on %s is free but stranded between live blocks",
                  fm_bytes_label(pool->stranded).text, fm_bytes_label(pool->reserved).text,
                  space->name);
    if (pool->largest_free > 0)
        fm_buf_printf(&message, "; the largest free block is %s",
                      fm_bytes_label(pool->largest_free).text);
    fm_buf_text(&message, ".");
    name_pinner(&message, &finding, pool);
    return fm_findings_add(findings, finding, &message);
}

static pool_state at_refusal(const fm_session *session, const fm_event *refusal, int64_t stranded)
{
    const fm_layout *layout = &session->spaces.items[refusal->space].layouts[FM_AT_OOM];
    pool_state pool = {.time = refusal->time,
                       .reserved = refusal->levels[FM_RESERVED],
                       .stranded = stranded,
                       .cached = layout->cached,
                       .largest_free = layout->largest_free,
                       .moment = FM_AT_OOM,
                       .rank = fm_event_rank(session, refusal)};
    FM_EACH (state, &session->cache_states) {
        if (state->space != refusal->space || state->process != refusal->process ||
            state->reserved != pool.reserved)
            continue;
        int64_t moved = llabs(state->allocated - refusal->levels[FM_ALLOCATED]);
        if (!moved)
            pool.largest_free = FM_MAX(pool.largest_free, state->largest_free);
        /* Unwinding the step frees its temporaries before the agent can look. */
        bool alike = state->time >= refusal->time && moved <= stranded / 4 &&
                     llabs(state->stranded - stranded) <= stranded / 8;
        if (alike && (!pool.seen || (pool.changed && !moved))) {
            pool.seen = state;
            pool.changed = moved;
        }
    }
    return pool;
}

/* The most that was seen stranded. */
static pool_state at_worst(const fm_session *session, uint32_t index)
{
    const fm_space *space = &session->spaces.items[index];
    const fm_layout *layout = &space->layouts[FM_AT_END];
    pool_state pool = {.time = session->duration,
                       .reserved =
                           fm_series_at(&space->levels[FM_RESERVED].series, session->duration),
                       .stranded = layout->stranded,
                       .cached = layout->cached,
                       .largest_free = layout->largest_free,
                       .moment = FM_AT_END,
                       .rank = FM_UNKNOWN};
    FM_EACH (state, &session->cache_states) {
        if (state->space != index || state->stranded <= pool.stranded)
            continue;
        int rank =
            state->process == FM_NONE ? FM_UNKNOWN : session->processes.items[state->process].rank;
        int64_t cached = FM_MAX(state->reserved - state->allocated - state->stranded, 0);
        pool = (pool_state){.time = state->time,
                            .reserved = state->reserved,
                            .stranded = state->stranded,
                            .cached = cached,
                            .largest_free = state->largest_free,
                            .moment = FM_MOMENTS,
                            .rank = rank,
                            .seen = state};
    }
    return pool;
}

int fm_find_fragmentation(fm_findings *findings, const fm_session *session)
{
    for (uint32_t i = 0; i < session->spaces.count; i++) {
        const fm_space *space = &session->spaces.items[i];
        const fm_event *refusal = fm_event_latest(session, FM_EVENT_REFUSAL, i);
        /* What was freed after a refusal says nothing about its cause. */
        if (refusal) {
            fm_shortage shortage = fm_shortage_of(session, refusal);
            pool_state pool = at_refusal(session, refusal, shortage.idle);
            if (shortage.cause == FM_CAUSE_FRAGMENTED)
                FM_TRY(report(findings, session, i, &pool, FM_WARNING));
            continue;
        }
        /* Between steps much is stranded that the next step fills again. That is no waste. */
        pool_state pool = at_worst(session, i);
        int64_t never_used = space->levels[FM_RESERVED].peak - space->levels[FM_ALLOCATED].peak;
        if (!fm_known(pool.reserved) || fm_space_is_expandable(session, space) ||
            FM_MIN(pool.stranded, never_used) < FM_MAX(LEAST_STRANDED, pool.reserved / 5))
            continue;
        bool full = space->limit > 0 && (double)fm_space_fill(space, pool.time, pool.time) >=
                                            FM_NEARLY_FULL * (double)space->limit;
        FM_TRY(report(findings, session, i, &pool, full ? FM_WARNING : FM_INFO));
    }
    return 0;
}
