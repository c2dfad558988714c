#include "analyze/shortage.h"

#include <string.h>

#include "analyze/context.h"
#include "analyze/holders.h"
#include "analyze/role_advice.h"

/* PyTorch asks the driver for up to this much more than the request, and a driver keeps some. */
#define ROUNDING (32 * FM_MIB)

static int64_t excess(int64_t whole, int64_t part)
{
    return fm_known(whole) && fm_known(part) ? FM_MAX(whole - part, 0) : FM_UNKNOWN;
}

int64_t fm_others_at(const fm_space *space, int64_t time)
{
    if (space->flags & FM_SPACE_WHOLE_DEVICE)
        return FM_UNKNOWN;
    int64_t own = fm_series_at(&space->levels[FM_USED].series, time);
    /* A new process may be on a card a moment before it is known as the job's. */
    if (space->kind == FM_SPACE_GPU && fm_known(own))
        own = FM_MAX(own, fm_series_at(&space->levels[FM_RESERVED].series, time));
    return excess(fm_series_at(&space->levels[FM_EVERYONE].series, time), own);
}

/* What the job's other processes held in the space. */
static int64_t siblings(const fm_session *session, const fm_event *refusal)
{
    int64_t sum = 0;
    FM_EACH (share, &session->shares)
        if (share->space == refusal->space && share->process != refusal->process &&
            refusal->process != FM_NONE)
            sum = fm_add_known(
                sum, FM_MAX(fm_series_at(&share->levels[FM_USED].series, refusal->time),
                            fm_series_at(&share->levels[FM_RESERVED].series, refusal->time)));
    return sum;
}

static int64_t cap_of(const fm_session *session, const fm_event *refusal)
{
    FM_EACH (pool, &session->cache_states)
        if (pool->cap > 0 && pool->space == refusal->space && pool->process == refusal->process)
            return pool->cap;
    return refusal->cap;
}

static fm_shortage measure_card(const fm_session *session, const fm_event *refusal)
{
    const fm_space *space = &session->spaces.items[refusal->space];
    const int64_t *levels = refusal->levels;
    int64_t everyone = levels[FM_EVERYONE], kin = siblings(session, refusal);
    int64_t used = space->flags & FM_SPACE_WHOLE_DEVICE ? FM_UNKNOWN : levels[FM_USED];
    fm_shortage out = {.free = refusal->free,
                       .idle = excess(levels[FM_RESERVED], levels[FM_ALLOCATED])};
    if (!fm_known(out.free))
        out.free = excess(space->limit, everyone);
    if (!fm_known(everyone))
        everyone = excess(space->limit, out.free);
    if (fm_known(space->layouts[FM_AT_OOM].stranded))
        out.idle = space->layouts[FM_AT_OOM].stranded;
    out.late = !session->origin && !fm_known(levels[FM_RESERVED]);
    /* The failed step may have given its memory back before the card was read. */
    int64_t taken = FM_MAX(levels[FM_ALLOCATED], fm_known(refusal->bytes) ? 0 : space->limit / 2);
    if (out.late && out.free > space->limit - taken)
        out.free = FM_UNKNOWN;
    out.hidden = excess(excess(used, kin), levels[FM_RESERVED]);
    if (out.late && !(space->flags & FM_SPACE_WHOLE_DEVICE)) {
        /* The pool's last figure is recorded a tick after the refusal. */
        fm_point pool;
        fm_series_resample(&pool, 1, &space->levels[FM_RESERVED].series,
                           FM_MAX(refusal->time - FM_SECOND, 0), session->duration);
        out.hidden = excess(fm_series_at(&space->levels[FM_USED].series, refusal->time), pool.high);
    }
    out.others = fm_known(used) ? excess(everyone, used) : fm_others_at(space, refusal->time);
    out.mingled = !fm_known(out.others);
    out.kin = kin;
    out.cap = cap_of(session, refusal);
    out.others =
        out.mingled ? excess(everyone, levels[FM_RESERVED]) : fm_add_known(out.others, kin);
    return out;
}

static fm_cause cause_on_card(const fm_session *session, const fm_event *refusal,
                              const fm_shortage *s)
{
    const fm_space *space = &session->spaces.items[refusal->space];
    int64_t request = refusal->bytes, reserved = refusal->levels[FM_RESERVED];
    int64_t size = FM_MAX(space->limit, reserved);
    int64_t ample = request + request / 16 + FM_MAX(ROUNDING, size / 50);
    bool capped =
        fm_known(s->cap)
            ? FM_MAX(reserved, refusal->levels[FM_ALLOCATED]) + request + ROUNDING > s->cap &&
                  (s->cap < space->limit || !fm_known(space->limit))
            : s->free > ample;
    /* The failed step's temporaries are gone by then, so a pool under its cap shows nothing. */
    if (s->late && fm_known(s->cap) && !capped)
        return FM_CAUSE_UNKNOWN;
    int64_t missing = request - (capped ? 0 : FM_MAX(s->free, 0));

    /* A cause must be enough to have met the request, and more than every healthy job has of it. */
    const struct {
        fm_cause cause;
        int64_t bytes, least;
    } suspects[] = {
        {FM_CAUSE_FRAGMENTED, fm_space_is_expandable(session, space) ? FM_UNKNOWN : s->idle,
         reserved / 25},
        {FM_CAUSE_OTHERS, capped ? FM_UNKNOWN : s->others, size / (s->mingled ? 4 : 10)},
        {FM_CAUSE_HIDDEN, capped ? FM_UNKNOWN : s->hidden, size / 5},
    };
    fm_cause cause = capped ? FM_CAUSE_CAPPED : FM_CAUSE_FULL;
    int64_t most = 0;
    for (size_t i = 0; i < FM_COUNT(suspects); i++) {
        if (suspects[i].bytes > most && suspects[i].bytes >= FM_MAX(missing, suspects[i].least)) {
            cause = suspects[i].cause;
            most = suspects[i].bytes;
        }
    }
    /* A process that ended at once left no reading, and the one before may show room. */
    int64_t taken = FM_MAX(fm_series_at(&space->levels[FM_EVERYONE].series, refusal->time),
                           fm_add_known(s->others, reserved));
    if (cause == FM_CAUSE_OTHERS && !fm_known(s->free) && !s->late && space->limit - taken > ample)
        return FM_CAUSE_UNKNOWN;
    bool shown =
        fm_known(s->free) || (space->limit > 0 && reserved + request > space->limit / 4 * 3);
    shown |= s->late && space->limit > 0 &&
             refusal->levels[FM_ALLOCATED] + request > space->limit - space->limit / 20;
    return cause == FM_CAUSE_FULL && !shown ? FM_CAUSE_UNKNOWN : cause;
}

fm_shortage fm_shortage_of(const fm_session *session, const fm_event *refusal)
{
    const fm_space *space = &session->spaces.items[refusal->space];
    bool card = space->kind == FM_SPACE_GPU;
    int64_t everyone = FM_MAX(refusal->levels[FM_EVERYONE],
                              fm_series_at(&space->levels[FM_EVERYONE].series, refusal->time));
    fm_shortage out = {.free = excess(space->limit, everyone),
                       .idle = FM_UNKNOWN,
                       .hidden = FM_UNKNOWN,
                       .cap = refusal->cap,
                       .others = fm_others_at(space, refusal->time)};
    if (card)
        out = measure_card(session, refusal);
    if (!fm_known(refusal->bytes)) {
        /* Whatever was asked for, what held half of the card is why it was not there. */
        if (out.late && space->limit > 0 && FM_MAX(out.hidden, out.others) > space->limit / 2)
            out.cause = out.hidden > out.others ? FM_CAUSE_HIDDEN : FM_CAUSE_OTHERS;
        return out;
    }
    if (space->limit > 0 && refusal->bytes > space->limit)
        out.cause = FM_CAUSE_OVERSIZED;
    else if (card && !fm_known(space->limit) && !fm_known(out.cap) && fm_known(out.free) &&
             fm_known(refusal->levels[FM_RESERVED]) &&
             refusal->bytes - out.free > refusal->levels[FM_RESERVED])
        out.cause = FM_CAUSE_BEYOND_REACH;
    else if (card)
        out.cause = cause_on_card(session, refusal, &out);
    else if (out.free >
             refusal->bytes) /* The host is read afterwards, when some may be free again. */
        out.cause = out.free - refusal->bytes > refusal->levels[FM_ALLOCATED] ? FM_CAUSE_CAPPED
                                                                              : FM_CAUSE_UNKNOWN;
    else if (fm_known(out.free))
        out.cause = out.others >= FM_MAX(refusal->bytes - out.free, space->limit / 4)
                        ? FM_CAUSE_OTHERS
                        : FM_CAUSE_FULL;
    return out;
}

void fm_others_describe(fm_buf *out, int64_t others, int64_t kin)
{
    bool ours = kin >= others - others / 8;
    fm_buf_printf(out, " %s processes held %s", ours ? "The job's other" : "Other",
                  fm_bytes_label(others).text);
    if (!ours && kin > others / 8)
        fm_buf_printf(out, ", and %s of that was this job's", fm_bytes_label(kin).text);
    fm_buf_text(out, ".");
}

static void describe_holder(fm_buf *out, const fm_holder *holder, int64_t held, int64_t bytes)
{
    bool part = held < bytes - bytes / 16;
    fm_holder_describe(out, holder, held < bytes - bytes / 64 ? INT64_MAX : 0);
    /* What a graph keeps is not among its holder's bytes. */
    if (part && !(holder->flags & FM_HOLDER_GRAPH))
        fm_buf_printf(out, ", which had %s%s of it",
                      holder->flags & (FM_HOLDER_ESTIMATED | FM_HOLDER_FILLED) ? "about " : "",
                      fm_bytes_label(held).text);
}

/* The ranks that a line's bytes are of. `rank` is unknown unless there is just one. */
typedef struct owners {
    int count, rank;
} owners;

static int owners_of(owners *out, const fm_finding *finding, const fm_line *line, fm_moment moment)
{
    const fm_session *session = finding->session;
    uint64_t key = fm_site_line_key(session, &session->sites.items[line->site]);
    fm_map seen = {0};
    int rc = 0;
    *out = (owners){0, FM_UNKNOWN};
    FM_EACH (site, &session->sites) {
        if (rc < 0 || site->space != finding->space || !fm_known(site->rank) ||
            site->at[moment] <= 0 || fm_map_get(&seen, (uint64_t)site->rank) != FM_NONE ||
            fm_site_line_key(session, site) != key)
            continue;
        rc = fm_map_put(&seen, (uint64_t)site->rank, 0);
        out->rank = out->count++ ? FM_UNKNOWN : site->rank;
    }
    fm_map_free(&seen);
    return rc;
}

static void blame(fm_buf *message, fm_finding *finding, const fm_frame *place, int64_t bytes,
                  bool estimated, owners whose)
{
    finding->place = *place;
    fm_buf_text(message, " ");
    fm_place_describe(message, place);
    fm_buf_printf(message, " held %s%s", estimated ? "about " : "", fm_bytes_label(bytes).text);
    if (whose.count > 1)
        fm_buf_printf(message, " across %d ranks", whose.count);
    else if (whose.count && whose.rank != finding->rank)
        fm_buf_printf(message, " in rank %d", whose.rank);
    const fm_session *session = finding->session;
    const fm_holder *holder =
        fm_holder_find(session, finding->space, whose.rank, place, bytes, 0, 0);
    int64_t held = holder ? fm_holder_bytes(session, holder) : 0;
    /* A later run of the same program has the same lines, but may hold something else. */
    bool later = holder && holder->process != FM_NONE && fm_known(finding->time) &&
                 session->processes.items[holder->process].start > finding->time;
    if (holder && !(later && llabs(held - bytes) > bytes / 8)) {
        describe_holder(message, holder, held, bytes);
        finding->holder = holder->name;
        finding->counted = holder;
    }
    fm_buf_text(message, ".");
}

void fm_blame(fm_buf *message, fm_finding *finding, const fm_frame *place, int64_t bytes,
              bool estimated)
{
    blame(message, finding, place, bytes, estimated, (owners){1, finding->rank});
}

/* Leaves out lines far larger than the host's use if the rest explain that. Else the job was
 * filling one of them. */
static fm_lines touched_of(fm_lines lines, int64_t used)
{
    size_t first = 0;
    int64_t rest = 0;
    FM_EACH (line, &lines) {
        if (line->bytes / 2 > used)
            first++;
        else
            rest = fm_add_known(rest, line->bytes);
    }
    if (first && used > 0 && rest >= used / 4 * 3) {
        lines.items += first;
        lines.count -= first;
    }
    return lines;
}

int64_t fm_blame_largest(fm_buf *message, fm_finding *finding, fm_moment moment)
{
    const fm_session *session = finding->session;
    const fm_space *space = &session->spaces.items[finding->space];
    fm_lines lines = {0};
    /* Any rank's memory may have filled a space, but at a rank's end only its own tells of it. */
    bool own = fm_known(finding->rank) && moment == FM_AT_END;
    message->failed |=
        (own ? fm_lines_of_rank(&lines, session, finding->space, moment, finding->rank)
             : fm_lines_at(&lines, session, finding->space, moment)) < 0;
    /* Pages that were never touched fill nothing, though a request may be refused for them. */
    bool resident = space->kind == FM_SPACE_HOST && strcmp(finding->kind, "oom") != 0;
    fm_lines suspects = resident ? touched_of(lines, space->levels[FM_USED].peak) : lines;
    const fm_line *culprit = fm_lines_culprit(&suspects);
    int64_t bytes = culprit ? culprit->bytes : FM_UNKNOWN;
    owners whose = {1, finding->rank};
    if (culprit && fm_known(finding->rank) && !own)
        message->failed |= owners_of(&whose, finding, culprit, moment) < 0;
    if (culprit)
        blame(message, finding, &culprit->frame, bytes, fm_line_is_estimate(culprit), whose);
    FM_RELEASE(&lines);
    return bytes;
}

static bool has_lines(const fm_session *session, uint32_t space, fm_moment moment)
{
    FM_EACH (site, &session->sites)
        if (site->space == space && site->at[moment] > 0)
            return true;
    return false;
}

const char *fm_advice_to_shrink(const fm_findings *findings, const fm_finding *finding,
                                fm_moment moment)
{
    const fm_session *session = finding->session;
    if (fm_findings_about(findings, "copy_on_write", session, finding->space))
        return "Stop the workers' copying first, or run fewer of them.";
    const fm_finding *leak = fm_findings_about(findings, "leak", session, finding->space);
    /* A request far larger than the leak would be refused without it too. */
    int64_t request = strcmp(finding->kind, "oom") == 0 ? finding->bytes : 0;
    int64_t peak = session->spaces.items[finding->space].levels[FM_ALLOCATED].peak;
    if (leak && leak->bytes >= FM_MAX(peak / 10, request / 4))
        return "Fix the leak first: a smaller batch would only put this off.";
    const char *by_role = fm_advice_by_role(session, finding->space, moment);
    if (by_role)
        return by_role;
    if (!has_lines(session, finding->space, moment))
        return session->spaces.items[finding->space].kind == FM_SPACE_GPU
                   ? "Hold less at once: shrink the batch or the inputs, or use a lower precision."
                   : "Work in pieces, run fewer workers, or ask for more memory.";
    if (session->spaces.items[finding->space].kind == FM_SPACE_GPU)
        return "Hold less at once: shrink the batch, or free what the largest lines keep.";
    return session->most_processes > 2
               ? "Run fewer workers, hold less in each, or ask for more memory."
               : "Work in pieces, free what the largest lines keep, or ask for more memory.";
}

const char *fm_advice_to_share(const fm_space *space, int64_t others, int64_t kin, int64_t fill)
{
    if (fill <= 0 || others <= fill / 2)
        return NULL;
    if (kin <= others / 2)
        return "Most of it was not this job's: run it where it has more room.";
    return space->kind == FM_SPACE_GPU
               ? "Give each process its own card (torch.cuda.set_device), or run fewer."
               : "Run fewer tasks on each host, or hold less in each.";
}

/* JAX refuses to start with both of the variable's names set. */
const char *fm_advice_to_raise_pool(const fm_session *session)
{
    return fm_setting_of(session, "XLA_CLIENT_MEM_FRACTION")
               ? "Raise XLA_CLIENT_MEM_FRACTION if the card has room, or hold less."
               : "Raise XLA_PYTHON_CLIENT_MEM_FRACTION if the card has room, or hold less.";
}

bool fm_space_is_expandable(const fm_session *session, const fm_space *space)
{
    return (space->flags & FM_SPACE_EXPANDABLE) ||
           fm_allocator_has(session, "expandable_segments:True");
}

const char *fm_advice_to_defragment(const fm_session *session, const fm_space *space)
{
    if (fm_space_is_expandable(session, space) ||
        fm_allocator_has(session, "backend:cudaMallocAsync"))
        return "Allocate what lives long before what passes, and keep shapes the same.";
    if (fm_allocator_has(session, "expandable_segments:False"))
        return "Change expandable_segments to True in the allocator's settings.";
    if (fm_setting_of(session, "PYTORCH_CUDA_ALLOC_CONF"))
        return "Add expandable_segments:True to PYTORCH_CUDA_ALLOC_CONF.";
    if (fm_setting_of(session, "PYTORCH_HIP_ALLOC_CONF"))
        return "Add expandable_segments:True to PYTORCH_HIP_ALLOC_CONF.";
    if (fm_setting_of(session, "PYTORCH_ALLOC_CONF"))
        return "Add expandable_segments:True to PYTORCH_ALLOC_CONF.";
    return "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
}
