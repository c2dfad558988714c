/* `oom`: an allocator refused a request. */
#include <inttypes.h>
#include <string.h>

#include "analyze/context.h"
#include "analyze/holders.h"
#include "analyze/shortage.h"

/* Fewer tensors with graphs are a step's own outputs or losses. */
#define MANY_GRAPHS 8

static void describe_request(fm_buf *out, const fm_finding *finding, const fm_event *event,
                             const fm_shortage *shortage)
{
    const fm_space *space = &finding->session->spaces.items[event->space];
    if (finding->place.file && !shortage->late)
        fm_place_describe(out, &finding->place);
    else
        fm_buf_text(out, "The job");
    if (fm_known(event->bytes))
        fm_buf_printf(out, " asked for %s on %s", fm_bytes_label(event->bytes).text,
                      fm_space_title(space));
    else
        fm_buf_printf(out, " was refused memory on %s", fm_space_title(space));
    const char *joint = " with";
    if (fm_known(event->levels[FM_ALLOCATED])) {
        fm_buf_printf(out, " with %s%s allocated", shortage->late ? "at least " : "",
                      fm_bytes_label(event->levels[FM_ALLOCATED]).text);
        if (space->kind == FM_SPACE_HOST && finding->session->most_processes > 1)
            fm_buf_text(out, " in that process");
        joint = " and";
    }
    if (space->kind == FM_SPACE_GPU && fm_known(shortage->free))
        fm_buf_printf(out, "%s %s%s free", joint, fm_known(event->free) ? "" : "about ",
                      fm_bytes_label(shortage->free).text);
    /* An asynchronous runtime may raise the error some lines after the request. */
    if (finding->place.file && shortage->late) {
        fm_buf_text(out, ", and failed at ");
        fm_place_describe(out, &finding->place);
    }
    fm_buf_text(out, ".");
}

#define ADVICE_FOR_SHARED_CARD                                                                     \
    "See who shares the card (nvidia-smi), or pick another with CUDA_VISIBLE_DEVICES."

/* A process that was on no card passes on a worker's error, when that one's may be empty again. */
static const fm_space *card_once_full(const fm_session *session, uint32_t process)
{
    FM_EACH (share, &session->shares)
        if (share->process == process && session->spaces.items[share->space].kind == FM_SPACE_GPU)
            return NULL;
    const fm_space *found = NULL;
    FM_EACH (card, &session->spaces) {
        const fm_gauge *everyone = &card->levels[FM_EVERYONE];
        if (card->kind == FM_SPACE_GPU && fm_card_is_full(everyone->peak, card->limit) &&
            (!found || everyone->peak_time > found->levels[FM_EVERYONE].peak_time))
            found = card;
    }
    return found;
}

static const char *explain_once_full(fm_buf *out, const fm_space *card)
{
    int64_t time = card->levels[FM_EVERYONE].peak_time;
    fm_buf_printf(out, " The error names no card, but %s was full at %s.", card->name,
                  fm_duration_label(time).text);
    /* A process that had no room for a context never shows on the card. */
    return fm_others_at(card, time) > card->limit / 2 ? ADVICE_FOR_SHARED_CARD
                                                      : "Give each process its own card, or hold "
                                                        "less: a new one needs room for a context.";
}

/* The driver's bare error, where the card that it is put on does not explain it. */
static const char *explain_bare(fm_buf *out, const fm_session *session, const fm_event *event)
{
    const fm_space *space = &session->spaces.items[event->space];
    bool untold = strcmp(space->name, FM_UNTOLD_GPU) == 0;
    if (!event->text) {
        if (!untold && fm_card_may_have_refused(space->levels[FM_EVERYONE].peak, space->limit))
            return NULL;
        const fm_space *earlier = card_once_full(session, event->process);
        if (earlier)
            return explain_once_full(out, earlier);
        fm_buf_text(out,
                    " No card was seen to be full then: one filled in a moment, or the request was "
                    "very large, or for pinned host memory.");
        return "Check how much that line asks for, and where.";
    }
    fm_buf_printf(out, untold ? " The error names no card, but %s was full." : " %s was full.",
                  event->text);
    FM_EACH (card, &session->spaces) {
        if (strcmp(card->name, event->text) != 0 || card->levels[FM_USED].peak < card->limit / 2)
            continue;
        fm_event there = *event;
        there.space = (uint32_t)(card - session->spaces.items);
        int64_t kin = fm_shortage_of(session, &there).kin;
        return fm_advice_to_share(card, kin, kin, card->limit);
    }
    return ADVICE_FOR_SHARED_CARD;
}

/* Appends the cause, and returns its advice, or NULL if that is to hold less. */
static const char *explain(fm_buf *out, const fm_session *session, const fm_event *event,
                           const fm_shortage *shortage)
{
    const fm_space *space = &session->spaces.items[event->space];
    bool card = space->kind == FM_SPACE_GPU;
    switch (shortage->cause) {
    case FM_CAUSE_OVERSIZED:
        fm_buf_printf(out, " That alone is more than the %s there is.",
                      fm_bytes_label(space->limit).text);
        return "Check the shape, or work in pieces.";
    case FM_CAUSE_BEYOND_REACH:
        fm_buf_text(out,
                    " That alone is more than the process's pool and the free memory together.");
        return "Check the shape, work in pieces, or see who shares the card (nvidia-smi).";
    case FM_CAUSE_FRAGMENTED:
        fm_buf_text(out, " The cause was fragmentation.");
        return fm_advice_to_defragment(session, space);
    case FM_CAUSE_OTHERS:
        if (shortage->mingled && shortage->kin <= shortage->others / 2)
            fm_buf_printf(out, " Another process, or this one outside its allocator, held %s.",
                          fm_bytes_label(shortage->others).text);
        else
            fm_others_describe(out, shortage->mingled ? shortage->kin : shortage->others,
                               shortage->kin);
        if (shortage->kin > shortage->others / 2)
            return fm_advice_to_share(space, shortage->others, shortage->kin, shortage->others);
        return card ? ADVICE_FOR_SHARED_CARD
                    : "Stop the other processes, or run where there is more memory.";
    case FM_CAUSE_HIDDEN:
        fm_buf_printf(out, " The process held %s outside its allocator.",
                      fm_bytes_label(shortage->hidden).text);
        return "Look for a second framework or a library with a pool of its own, and cap it.";
    case FM_CAUSE_CAPPED:
        if (fm_known(shortage->cap))
            fm_buf_printf(out, " The process is capped at %s.", fm_bytes_label(shortage->cap).text);
        else
            fm_buf_text(out,
                        " There was room, so a limit on the process seems to have refused it.");
        if (shortage->late && fm_known(shortage->cap))
            return fm_advice_to_raise_pool(session);
        if (shortage->late || (card && fm_known(shortage->cap) && !fm_known(space->limit)))
            return "Raise the pool's limit, or hold less.";
        return card ? "Raise the process's share (set_per_process_memory_fraction), or hold less."
                    : "Raise the limit (see ulimit -v and -d), or hold less.";
    case FM_CAUSE_FULL:
        if (card && space->limit > 0 && event->bytes > space->limit / 4 * 3) {
            fm_buf_printf(out, " That alone would make the card %.0f%% full.",
                          100 * (double)event->bytes / (double)space->limit);
            return "Check the shape, shrink the batch, or work in pieces.";
        }
        if (card && shortage->free > FM_MAX(space->limit, event->levels[FM_RESERVED]) / 4)
            fm_buf_text(out, " It did not fit in what was left.");
        else if (card)
            fm_buf_text(out, fm_known(shortage->idle) ? " The card was full, not fragmented."
                                                      : " The card was full.");
        else
            fm_buf_printf(out, " The %s was full.",
                          space->flags & FM_SPACE_CGROUP_LIMIT ? "cgroup" : "machine");
        return NULL;
    default:
        return card && shortage->late && !fm_known(event->bytes) ? explain_bare(out, session, event)
                                                                 : NULL;
    }
}

/* The largest line at a refusal, and the sentence about it. */
typedef struct culprit {
    fm_finding blamed;
    int64_t bytes;
    fm_buf words;
} culprit;

/* The report lists the lines, and a leak names its own holder, so only another holder is news. */
static void name_holder(fm_buf *out, fm_finding *finding, const fm_finding *leak, culprit *largest)
{
    if (leak) {
        finding->holder = leak->holder;
    } else if (largest->blamed.holder && largest->bytes >= finding->bytes / 2) {
        fm_buf_text(out, fm_buf_string(&largest->words));
        finding->holder = largest->blamed.holder;
    }
}

/* Whether a collection of graphs kept most of the memory. A loop that evaluates without no_grad can
 * fill a card too quickly to show as a leak. */
static bool hoards_graphs(const culprit *largest, const fm_event *event)
{
    const fm_finding *blamed = &largest->blamed;
    if (!blamed->holder || largest->bytes < FM_MAX(event->levels[FM_ALLOCATED], event->bytes) / 2)
        return false;
    const fm_holder *holder = blamed->counted;
    /* Detaching would not free the collection's own tensors. */
    return (holder->flags & FM_HOLDER_GRAPH) && holder->items >= MANY_GRAPHS &&
           fm_holder_bytes(blamed->session, holder) < largest->bytes / 4;
}

/* A pipe, a script or a launcher that restarts its workers can succeed though one of them died. */
static bool may_have_died(const fm_session *session, const fm_event *event)
{
    if (event->process == FM_NONE || (event->flags & (FM_EVENT_RESUMED | FM_EVENT_SURVIVED)))
        return false;
    const fm_process *process = &session->processes.items[event->process];
    return fm_known(session->pid) && process->pid != session->pid &&
           fm_program_end(session, process) - event->time <= FM_SURVIVAL;
}

static int report(fm_findings *findings, const fm_session *session, const fm_event *event,
                  int64_t count)
{
    bool caught = fm_refusal_was_caught(session, event);
    fm_shortage shortage = fm_shortage_of(session, event);
    shortage.kin =
        fm_add_known(shortage.kin, fm_kin_at(&findings->kin, session, event->space, event->time));
    bool fatal = (event->flags & FM_EVENT_FATAL) && event->process != FM_NONE;
    bool doubtful = caught && !fatal && may_have_died(session, event);
    bool resumed = !caught && !fatal && (event->flags & FM_EVENT_RESUMED);
    fm_finding finding = fm_finding_blank("oom", "out of memory", session, event->space);
    finding.severity = caught ? FM_WARNING : FM_CRITICAL;
    finding.maybe_caught = resumed;
    finding.rank = fm_event_rank(session, event);
    finding.time = event->time;
    finding.bytes = event->bytes;
    const fm_frame *place = fm_stacks_user_frame(&session->stacks, event->stack);
    if (place && !(event->flags & FM_EVENT_INFERRED))
        finding.place = *place;
    fm_finding_cite(&finding, "refusals", count);
    fm_finding_cite(&finding, "caught", doubtful || resumed ? FM_UNKNOWN : caught && !fatal);
    fm_finding_cite(&finding, "allocated_bytes", event->levels[FM_ALLOCATED]);
    fm_finding_cite(&finding, "reserved_bytes", event->levels[FM_RESERVED]);
    fm_finding_cite(&finding, "free_bytes", shortage.free);
    fm_finding_cite(&finding, "hidden_bytes", shortage.hidden);
    fm_finding_cite(&finding, shortage.mingled ? "outside_pool_bytes" : "other_processes_bytes",
                    shortage.others);

    fm_buf message = {0};
    describe_request(&message, &finding, event, &shortage);
    const fm_finding *leak = fm_findings_about(findings, "leak", session, event->space);
    /* Only the last refusal's lines are kept. */
    bool last = event == fm_event_latest(session, FM_EVENT_REFUSAL, event->space);
    culprit largest = {.blamed = finding, .bytes = FM_UNKNOWN};
    if (last && !leak)
        largest.bytes = fm_blame_largest(&largest.words, &largest.blamed, FM_AT_OOM);
    bool hoarded = hoards_graphs(&largest, event);
    if (shortage.cause == FM_CAUSE_FRAGMENTED &&
        (leak ? leak->bytes > shortage.idle
              : hoarded && shortage.idle < event->levels[FM_ALLOCATED] / 4)) {
        shortage.cause = FM_CAUSE_FULL;
        fm_buf_printf(&message, " %s filled the card; only %s was stranded in its pool.",
                      leak ? "A leak" : "Kept graphs", fm_bytes_label(shortage.idle).text);
    } else {
        finding.advice = explain(&message, session, event, &shortage);
    }
    bool explained = shortage.cause == FM_CAUSE_UNKNOWN && finding.advice;
    if (hoarded && !finding.advice)
        finding.advice = "Use torch.no_grad() or .detach(). If backward() needs them, shrink the "
                         "batch or checkpoint.";
    if (last &&
        ((shortage.cause <= FM_CAUSE_FULL && !explained) || shortage.cause == FM_CAUSE_CAPPED))
        name_holder(&message, &finding, leak, &largest);
    message.failed |= largest.words.failed;
    fm_buf_free(&largest.words);
    bool kin_leaked = shortage.cause == FM_CAUSE_OTHERS && leak &&
                      leak->bytes > shortage.others / 2 && shortage.kin > shortage.others / 2;
    if (!finding.advice || kin_leaked || (shortage.cause == FM_CAUSE_CAPPED && leak))
        finding.advice = fm_advice_to_shrink(findings, &finding, FM_AT_OOM);
    if (count > 1)
        fm_buf_printf(&message, " It was %s of %" PRId64 " refused requests.",
                      last ? "the last" : "one", count);
    if (doubtful)
        fm_buf_printf(&message,
                      " Process %d then ended, and may have died of this, though the job exited "
                      "with 0.",
                      session->processes.items[event->process].pid);
    else if (fatal && fm_session_succeeded(session))
        fm_buf_printf(&message, " Process %d died of this, though the job exited with 0.",
                      session->processes.items[event->process].pid);
    else if (caught)
        fm_buf_text(&message, " The job caught it and went on.");
    else if (resumed)
        fm_buf_text(&message, " The job allocated again afterwards, so it may have caught this.");
    return fm_findings_add(findings, finding, &message);
}

/* Whether it is a worker's refusal that was heard, passed on in the job's own words. */
static bool is_echo(const fm_session *session, const fm_event *refusal)
{
    if (strcmp(session->spaces.items[refusal->space].name, FM_UNTOLD_GPU) != 0 ||
        fm_known(refusal->bytes))
        return false;
    FM_EACH (event, &session->events)
        if (event->kind == FM_EVENT_REFUSAL && event->space != refusal->space &&
            session->spaces.items[event->space].kind == FM_SPACE_GPU &&
            event->process != refusal->process && !(event->flags & FM_EVENT_RESUMED) &&
            event->time <= refusal->time && refusal->time - event->time <= FM_WINDING_UP)
            return true;
    return false;
}

int fm_find_oom(fm_findings *findings, const fm_session *session)
{
    for (uint32_t space = 0; space < session->spaces.count; space++) {
        const fm_event *gravest = fm_gravest_refusal(session, space);
        int64_t count = 0;
        FM_EACH (event, &session->events)
            if (event->kind == FM_EVENT_REFUSAL && event->space == space)
                count = fm_add_known(count, event->count);
        if (gravest && !is_echo(session, gravest))
            FM_TRY(report(findings, session, gravest, count));
    }
    return 0;
}
