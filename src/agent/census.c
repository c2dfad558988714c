#include "agent/census.h"

/* When each stage must be over. With the naming, they add up to well under 50 ms. */
#define VARIABLES_END (12 * FM_MILLISECOND)
#define CYCLES_END (18 * FM_MILLISECOND)
#define ARRAYS_END (27 * FM_MILLISECOND)
#define GRAPHS_END (32 * FM_MILLISECOND)

enum {
    MOST_NODES = 1 << 15,
    FEWEST_NODES = 1 << 9
};

/* A framework's getter could let go of the GIL, and then the job could free what was walked. */
static void hold_objects(fm_census *census, void (*change)(fm_object *object))
{
    for (uint32_t i = 0; i < census->count; i++) {
        const fm_node *node = &census->nodes[i];
        if (node->kind >= FM_KIND_NUMPY)
            change(node->object);
        change(node->name);
        change(node->module);
    }
}

/* After a refusal there may be little address space. The nodes take at most half, leaving the rest
 * for the tables, and the answer's place comes first. */
static bool make_room(fm_census *census)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return false;
    bool answerable = fm_writer_annex(&visit.tracer->writer);
    fm_tracer_leave(&visit);
    for (uint32_t count = MOST_NODES; answerable && count >= FEWEST_NODES; count /= 2) {
        size_t size = count * sizeof(fm_node);
        void *trial = fm_pages_new(2 * size);
        fm_pages_free(trial, 2 * size);
        if (trial && (census->nodes = fm_pages_new_unforked(size))) {
            census->limit = census->capacity = count;
            return true;
        }
    }
    return false;
}

void fm_census_take(void)
{
    fm_census census = {0};
    if (!make_room(&census))
        return;
    bool collecting = fm_py.PyGC_Disable(); /* a collection would run the job's finalisers */
    int64_t start = fm_agent_clock();
    census.deadline = start + VARIABLES_END;
    fm_census_from_variables(&census);
    census.deadline = start + CYCLES_END;
    fm_census_from_cycles(&census);

    hold_objects(&census, fm_py.Py_IncRef);
    census.deadline = start + ARRAYS_END;
    fm_census_size_arrays(&census);
    census.deadline = start + GRAPHS_END;
    fm_census_report(&census);
    fm_py.PyErr_Clear();
    hold_objects(&census, fm_py.Py_DecRef);

    if (collecting)
        fm_py.PyGC_Enable();
    fm_table_free(&census.seen);
    fm_table_free(&census.kinds);
    fm_table_free(&census.garbage);
    fm_pages_free(census.nodes, census.capacity * sizeof(fm_node));
}
