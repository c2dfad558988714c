#include "probe/phase.h"

#include "probe/host.h"
#include "probe/tracer.h"

static int64_t ledger_of(const fm_tracer *tracer)
{
    return tracer->writer.header->process.created_ns;
}

/* A forked child learns its parent's open phases as a path only: the parent counts those stays. */
static uint32_t phase_of(fm_stay *stay, fm_tracer *tracer) /* NOLINT(misc-no-recursion): bounded */
{
    if (stay->ledger != ledger_of(tracer)) {
        uint32_t parent = stay->parent ? phase_of(stay->parent, tracer) : FM_NONE;
        stay->span.phase =
            fm_phase_find(&tracer->phases, &tracer->writer, parent, stay->name, stay->size);
        stay->ledger = ledger_of(tracer);
        stay->counted = false;
    }
    return stay->span.phase;
}

static void enter(fm_stay *stay)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return;
    if (phase_of(stay, visit.tracer) != FM_NONE) {
        stay->span.thread = stay->thread;
        stay->counted = true;
        fm_phase_enter(&stay->span, &visit.tracer->phases, &visit.tracer->writer);
    }
    fm_tracer_leave(&visit);
}

static void leave(fm_stay *stay)
{
    fm_visit visit;
    if (!stay->counted || !fm_tracer_enter(&visit))
        return;
    if (stay->ledger == ledger_of(visit.tracer))
        fm_phase_leave(&stay->span, &visit.tracer->phases, &visit.tracer->writer);
    stay->counted = false;
    fm_tracer_leave(&visit);
}

/* NULL unless this process is being recorded. */
FM_EXPORT const fm_phase_hooks *floodmark_probe_phases_1(void)
{
    static const fm_phase_hooks hooks = {enter, leave};
    return fm_tracer_is_ours() ? &hooks : NULL;
}
