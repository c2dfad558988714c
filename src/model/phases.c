#include "model/phases.h"

enum {
    PATH_DEPTH = 64
};

int fm_session_phase(uint32_t *out, fm_session *session, uint32_t parent, const char *name)
{
    FM_TRY(fm_pool_keep(&name, &session->pool, name));
    uint64_t key = fm_map_hash(&name, sizeof name, parent);
    *out = fm_map_get(&session->phase_index, key);
    if (*out != FM_NONE)
        return 0;
    *out = (uint32_t)session->phases.count;
    FM_TRY(
        FM_PUSH(&session->phases, (fm_phase){.name = name, .parent = parent, .time = FM_UNKNOWN}));
    return fm_map_put(&session->phase_index, key, *out);
}

void fm_phase_path(fm_buf *out, const fm_session *session, uint32_t phase)
{
    const char *names[PATH_DEPTH];
    size_t depth = 0;
    for (; phase != FM_NONE && depth < PATH_DEPTH; phase = session->phases.items[phase].parent)
        names[depth++] = session->phases.items[phase].name;
    fm_buf_text(out, phase == FM_NONE ? "" : "... / ");
    while (depth--)
        fm_buf_printf(out, "%s%s", names[depth], depth ? " / " : "");
}

/* A process that is killed never leaves its phase, and the job may take a moment to follow it. */
static int64_t end_of(const fm_span *span, const fm_session *session)
{
    if (fm_known(span->end))
        return span->end;
    int64_t died =
        span->process == FM_NONE ? FM_UNKNOWN : session->processes.items[span->process].end;
    return fm_known(died) ? died + FM_SECOND : INT64_MAX;
}

uint32_t fm_phase_at(const fm_session *session, int rank, int64_t time)
{
    uint32_t found = FM_NONE;
    FM_EACH (span, &session->spans) {
        if (span->start > time)
            break;
        bool ours = !fm_known(rank) || span->process == FM_NONE ||
                    session->processes.items[span->process].rank == rank;
        if (ours && end_of(span, session) >= time)
            found = span->phase;
    }
    return found;
}
