/* Loads agent.py, which is built into the library, and takes what it finds to the ledger. */
#include <unistd.h>

#include "agent/agent.h"
#include "probe/device.h"

static const char source[] = {
#include "agent_source.inc"
    0};

enum {
    FILE_INPUT = 257,
    LAZY_ANNOTATIONS = 0x1000000, /* as `from __future__`, which would be an import */
    POOL_DEVICE = 0x7f00          /* in place of a c10 device type */
};

static uint32_t find_space(const fm_tracer *tracer, int ordinal, bool pooled)
{
    for (uint32_t i = FM_LEDGER_FIRST_GPU; i < FM_LEDGER_SPACES && tracer->devices[i]; i++)
        if ((tracer->devices[i] & 0xff) == ordinal &&
            ((tracer->devices[i] & 0xff00) == POOL_DEVICE) == pooled)
            return i;
    return FM_NONE;
}

uint32_t fm_agent_gpu_space(const fm_tracer *tracer, int ordinal, bool pooled)
{
    uint32_t space = pooled ? FM_NONE : find_space(tracer, ordinal, false);
    return space != FM_NONE ? space : find_space(tracer, ordinal, true);
}

/* The space that pool counters feed, or FM_NONE without having entered the tracer. */
static uint32_t enter_pool(fm_visit *visit, int ordinal)
{
    if (ordinal < 0 || ordinal > INT8_MAX || !fm_tracer_enter(visit))
        return FM_NONE;
    uint32_t space = find_space(visit->tracer, ordinal, true);
    if (space != FM_NONE)
        return space;
    fm_tracer_leave(visit);
    fm_device_identity identity;
    fm_device_identify(&identity, ordinal);
    if (!fm_tracer_enter(visit))
        return FM_NONE;
    space = fm_writer_gpu(&visit->tracer->writer, ordinal, identity.uuid, identity.pci);
    if (space == FM_NONE) {
        fm_tracer_leave(visit);
        return FM_NONE;
    }
    visit->tracer->devices[space] = (uint16_t)(POOL_DEVICE | ordinal);
    fm_writer_flag(&visit->tracer->writer, FM_LEDGER_POOLED);
    return space;
}

static fm_object *put_pool(fm_object *self, fm_object *arguments)
{
    (void)self;
    int ordinal;
    long long allocated, reserved;
    if (!fm_py.PyArg_ParseTuple(arguments, "iLL", &ordinal, &allocated, &reserved))
        return NULL;
    fm_visit visit;
    uint32_t space = enter_pool(&visit, ordinal);
    if (space != FM_NONE) {
        fm_writer_report(&visit.tracer->writer, space, FM_NONE, 0, 0,
                         (fm_totals){allocated, reserved});
        fm_tracer_leave(&visit);
    }
    return fm_py.Py_BuildValue("");
}

static fm_object *is_heard(fm_object *self, fm_object *arguments)
{
    (void)self;
    int ordinal;
    if (!fm_py.PyArg_ParseTuple(arguments, "i", &ordinal))
        return NULL;
    fm_visit visit;
    bool heard = true;
    if (fm_tracer_enter(&visit)) {
        heard = find_space(visit.tracer, ordinal, false) != FM_NONE;
        fm_tracer_leave(&visit);
    }
    return fm_py.Py_BuildValue("i", heard);
}

static fm_object *put_cache_state(fm_object *self, fm_object *arguments)
{
    (void)self;
    int ordinal;
    fm_object *segments = NULL;
    fm_shared_cache_state state = {.time_ns = fm_clock_steady()};
    if (!fm_py.PyArg_ParseTuple(arguments, "illlll|O", &ordinal, &state.allocated, &state.reserved,
                                &state.stranded, &state.largest_free, &state.cap, &segments))
        return NULL;
    fm_visit visit;
    if (fm_tracer_enter(&visit)) {
        fm_annex *annex = fm_writer_annex(&visit.tracer->writer);
        state.space = fm_agent_gpu_space(visit.tracer, ordinal, false);
        if (annex && state.space != FM_NONE) {
            fm_pins_find(&state, visit.tracer, segments);
            annex->cache_states[annex->cache_state_count % FM_ANNEX_CACHE_STATES] = state;
            FM_SHARED_STORE(annex->cache_state_count, annex->cache_state_count + 1);
        }
        fm_tracer_leave(&visit);
    }
    return fm_py.Py_BuildValue("");
}

static fm_object *list_contexts(fm_object *self, fm_object *arguments)
{
    (void)self, (void)arguments;
    int count;
    return fm_py.Py_BuildValue("K", (unsigned long long)fm_device_contexts(&count));
}

static fm_object *read_clock(fm_object *self, fm_object *arguments)
{
    (void)self, (void)arguments;
    return fm_py.Py_BuildValue("d", (double)fm_clock_steady() / 1e9);
}

static fm_object *read_cpu_clock(fm_object *self, fm_object *arguments)
{
    (void)self, (void)arguments;
    return fm_py.Py_BuildValue("d", (double)fm_agent_clock() / 1e9);
}

static fm_object *load(void)
{
    static const fm_method methods[] = {
        {"put_pool", put_pool, FM_TAKES_TUPLE, NULL},
        {"is_heard", is_heard, FM_TAKES_TUPLE, NULL},
        {"put_cache_state", put_cache_state, FM_TAKES_TUPLE, NULL},
        {"list_contexts", list_contexts, FM_TAKES_TUPLE, NULL},
        {"read_clock", read_clock, FM_TAKES_TUPLE, NULL},
        {"read_cpu_clock", read_cpu_clock, FM_TAKES_TUPLE, NULL},
        {"charge_arrays", fm_jax_charge, FM_TAKES_TUPLE, NULL},
        {"place_device", fm_jax_place, FM_TAKES_TUPLE, NULL},
    };
    fm_object *builtins = fm_module_globals("builtins");
    fm_object *globals =
        builtins ? fm_py.Py_BuildValue("{sssOsO}", "__name__", "floodmark-agent", "__builtins__",
                                       builtins, "modules", fm_py.PyImport_GetModuleDict())
                 : NULL;
    bool whole = globals != NULL;
    for (size_t i = 0; whole && i < FM_COUNT(methods); i++) {
        fm_object *function = fm_py.PyCFunction_NewEx(&methods[i], NULL, NULL);
        whole = function && fm_py.PyDict_SetItemString(globals, methods[i].name, function) == 0;
        fm_py.Py_DecRef(function);
    }
    int flags[2] = {LAZY_ANNOTATIONS, fm_python.layout.minor};
    fm_object *code =
        whole ? fm_py.Py_CompileStringExFlags(source, "<floodmark-agent>", FILE_INPUT, flags, 2)
              : NULL;
    fm_object *result = code ? fm_py.PyEval_EvalCode(code, globals, globals) : NULL;
    fm_py.Py_DecRef(code);
    fm_py.Py_DecRef(result ? result : globals);
    return result ? globals : NULL;
}

bool fm_script_call(const char *function)
{
    static fm_object *globals;
    static int64_t owner; /* a forked child must not take its parent's readings for its own */
    if (!globals || owner != getpid()) {
        owner = getpid();
        globals = load();
    }
    fm_object *callable = globals ? fm_py.PyDict_GetItemString(globals, function) : NULL;
    return fm_object_take_number(callable ? fm_py.PyObject_CallNoArgs(callable) : NULL) > 0;
}
