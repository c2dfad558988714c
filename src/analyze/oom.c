/* `oom`: an allocator refused a request. */
#include <inttypes.h>

#include "analyze/findings.h"

static void describe_request(fm_buf *out, const fm_finding *finding, const fm_event *event,
                             const fm_space *space)
{
    if (finding->place.file)
        fm_place_describe(out, &finding->place);
    else
        fm_buf_text(out, "The job");
    fm_buf_printf(out, " asked for %s on %s", fm_bytes_label(event->bytes).text,
                  space->kind == FM_SPACE_HOST ? "the host" : space->name);
    if (fm_known(event->levels[FM_ALLOCATED]))
        fm_buf_printf(out, " with %s allocated", fm_bytes_label(event->levels[FM_ALLOCATED]).text);
    int64_t everyone = event->levels[FM_EVERYONE];
    if (space->kind == FM_SPACE_GPU && fm_known(everyone) && everyone <= space->limit)
        fm_buf_printf(out, " and about %s free", fm_bytes_label(space->limit - everyone).text);
    fm_buf_text(out, ".");
}

static int report(fm_findings *findings, const fm_session *session, const fm_event *event,
                  int64_t count)
{
    const fm_space *space = &session->spaces.items[event->space];
    bool caught = fm_session_succeeded(session) || (event->flags & FM_EVENT_SURVIVED);
    fm_finding finding = fm_finding_blank("oom", "out of memory", session, event->space);
    finding.severity = caught ? FM_WARNING : FM_CRITICAL;
    finding.rank = fm_event_rank(session, event);
    finding.time = event->time;
    finding.bytes = event->bytes;
    const fm_frame *place = fm_stacks_user_frame(&session->stacks, event->stack);
    if (place && !(event->flags & FM_EVENT_INFERRED))
        finding.place = *place;

    fm_buf message = {0};
    describe_request(&message, &finding, event, space);
    if (count > 1)
        fm_buf_printf(&message, " It was the last of %" PRId64 " refused requests.", count);
    if (caught)
        fm_buf_text(&message, " The job caught it and went on.");
    bool oversized = fm_known(space->limit) && event->bytes > space->limit;
    finding.advice = oversized
                         ? "That alone is more than there is: check the shape, or work in pieces."
                         : "Hold less at once: shrink the batch, or free what the largest "
                           "lines keep.";
    return fm_findings_add(findings, finding, &message);
}

int fm_find_oom(fm_findings *findings, const fm_session *session)
{
    for (uint32_t space = 0; space < session->spaces.count; space++) {
        const fm_event *last = NULL;
        int64_t count = 0;
        FM_EACH (event, &session->events) {
            if (event->kind != FM_EVENT_REFUSAL || event->space != space)
                continue;
            count = fm_add_known(count, event->count);
            if (!last || event->time >= last->time)
                last = event;
        }
        if (last)
            FM_TRY(report(findings, session, last, count));
    }
    return 0;
}
