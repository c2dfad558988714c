/* Stacks that Python objects remember, as JAX's arrays and exceptions do. */
#include "agent/agent.h"

uint32_t fm_agent_stack(fm_object *const *codes, const int *lines, int count)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return FM_NONE;
    fm_writer *writer = &visit.tracer->writer;
    uint32_t node = FM_NONE;
    for (int i = count; i--;) {
        fm_code code = fm_code_get(&visit.tracer->stacks.codes, writer, (uintptr_t)codes[i], false);
        if (code.kind != FM_CODE_HIDDEN && lines[i] > 0)
            node =
                fm_writer_node(writer, (fm_shared_node){node, code.file, code.function, lines[i]});
    }
    fm_tracer_leave(&visit);
    return node == FM_NO_ROOM ? FM_NONE : node;
}
