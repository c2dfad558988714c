/* analyzer/spans.h, for PhaseReplayIndex. */
#include "telemetry.h"

#include "analyzer/spans.h"

#define SPANS "floodmark.spans"

/* A converter for "O&". A time beyond an int64_t is as good as its limit. */
static int to_time(PyObject *value, void *out)
{
    int overflow;
    long long time = PyLong_AsLongLongAndOverflow(value, &overflow);
    *(int64_t *)out = !overflow ? time : overflow > 0 ? INT64_MAX : INT64_MIN;
    return time != -1 || !PyErr_Occurred();
}

/* Each row is a start and an end; or a boundary's time, sequence, scope and whether it enters. */
static int read_rows(fm_span_rows *out, PyObject *list, bool boundaries)
{
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *item = PyList_GetItem(list, i);
        fm_span_row row = {.source = (uint32_t)i};
        int entry = 0;
        if (!(boundaries ? PyArg_ParseTuple(item, "O&O&O&p", to_time, &row.start, to_time,
                                            &row.sequence, to_time, &row.thread, &entry)
                         : PyArg_ParseTuple(item, "O&O&", to_time, &row.start, to_time, &row.end)))
            return -1;
        row.entry = entry;
        if (FM_PUSH(out, row) < 0) {
            PyErr_NoMemory();
            return -1;
        }
    }
    return 0;
}

static PyObject *pair(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *list, *paired = NULL;
    int64_t last;
    fm_span_rows rows = {0};
    if (PyArg_ParseTuple(arguments, "O!O&", &PyList_Type, &list, to_time, &last) &&
        read_rows(&rows, list, true) == 0)
        paired = fm_span_rows_pair(&rows, last) < 0 ? PyErr_NoMemory() : PyList_New(0);
    FM_EACH (row, &rows)
        if (paired && fm_py_push(paired, Py_BuildValue("(ILN)", row->source, (long long)row->end,
                                                       PyBool_FromLong(row->entry))) < 0)
            Py_CLEAR(paired);
    FM_RELEASE(&rows);
    return paired;
}

static void free_rows(fm_span_rows *rows)
{
    FM_RELEASE(rows);
    free(rows);
}

static void free_capsule(PyObject *capsule)
{
    free_rows(PyCapsule_GetPointer(capsule, SPANS));
}

static PyObject *make_index(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *list, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &list))
        return NULL;
    fm_span_rows *rows = calloc(1, sizeof *rows);
    if (!rows)
        return PyErr_NoMemory();
    if (read_rows(rows, list, false) == 0) {
        fm_span_rows_link(rows);
        capsule = PyCapsule_New(rows, SPANS, free_capsule);
    }
    if (!capsule)
        free_rows(rows);
    return capsule;
}

static PyObject *find_open(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    int64_t time;
    if (!PyArg_ParseTuple(arguments, "OO&", &capsule, to_time, &time))
        return NULL;
    const fm_span_rows *rows = PyCapsule_GetPointer(capsule, SPANS);
    PyObject *found = rows ? PyList_New(0) : NULL;
    for (const fm_span_row *row = NULL; found && (row = fm_span_rows_open(rows, time, row));)
        if (fm_py_push(found, PyLong_FromUnsignedLong(row->source)) < 0)
            Py_CLEAR(found);
    return found;
}

int fm_py_add_replay(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"spans_pair", pair, METH_VARARGS, NULL},
        {"spans_index", make_index, METH_VARARGS, NULL},
        {"spans_open", find_open, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
