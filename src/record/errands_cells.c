/* The text of the user's lines that no file holds, which only the job's agent can give. */
#include "base/text.h"
#include "ledger/annex.h"
#include "record/errands.h"

static int take_answer(fm_recording *recording, const fm_shared_query *query, uint32_t frame)
{
    fm_session *session = recording->session;
    char text[sizeof query->text];
    fm_shared_text(text, query->text, sizeof text);
    const char *line = fm_sources_trim(&recording->sources, text);
    if (!line)
        return 0;
    FM_TRY(fm_pool_keep(&session->stacks.frames.items[frame].source, &session->pool, line));
    return fm_encoder_touch(recording->encoder, FM_RECORD_FRAME, frame);
}

int fm_errands_quote_cells(fm_tenant *tenant, fm_recording *recording)
{
    fm_errands *errands = &tenant->errands;
    if (!errands->cell_frames.count && !errands->queries_out)
        return 0;
    fm_shared_desk *desk = &fm_ledger_header(tenant->ledger)->desk;
    for (size_t i = 0; i < FM_QUERIES; i++) {
        fm_shared_query *query = &desk->queries[i];
        uint32_t bit = 1U << i;
        if (errands->queries_out & bit && FM_SHARED_LOAD(query->state) == FM_QUERY_ANSWERED) {
            errands->queries_out &= ~bit;
            FM_TRY(take_answer(recording, query, errands->queried[i]));
        }
        if (errands->queries_out & bit || !errands->cell_frames.count)
            continue;
        errands->queried[i] = errands->cell_frames.items[--errands->cell_frames.count];
        errands->queries_out |= bit;
        const fm_frame *frame = &recording->session->stacks.frames.items[errands->queried[i]];
        snprintf(query->text, sizeof query->text, "%s", frame->file);
        query->line = frame->line;
        FM_SHARED_STORE(query->state, FM_QUERY_ASKED);
        if (FM_SHARED_LOAD(desk->allowed))
            __atomic_fetch_or(&desk->errands, FM_ERRAND_CELLS, __ATOMIC_RELEASE);
    }
    return 0;
}
