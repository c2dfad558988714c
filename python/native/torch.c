/* torch_totals.h, for Python. */
#include "module.h"
#include "torch_totals.h"

static PyObject *pair(fm_totals totals)
{
    return Py_BuildValue("(NN)", fm_py_known(totals.allocated), fm_py_known(totals.reserved));
}

static PyObject *attach(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return fm_py_text(fm_torch_attach() < 0 ? fm_error_message() : NULL);
}

static PyObject *totals(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    return PyArg_ParseTuple(arguments, "i", &device) ? pair(fm_torch_totals(device)) : NULL;
}

static PyObject *mark(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    return PyLong_FromUnsignedLongLong(fm_torch_mark(device));
}

static PyObject *correct(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    unsigned long long at;
    long long allocated, reserved;
    if (!PyArg_ParseTuple(arguments, "iKLL", &device, &at, &allocated, &reserved))
        return NULL;
    fm_torch_correct(device, at, (fm_totals){allocated, reserved});
    Py_RETURN_NONE;
}

static PyObject *describe_line(const fm_frame *frame, int64_t bytes, bool inferred)
{
    return Py_BuildValue("{sN sN sN sN sL sO}", "file", fm_py_text(frame->file), "line",
                         fm_py_known(frame->line), "function", fm_py_text(frame->function),
                         "source", fm_py_text(frame->source), "bytes", (long long)bytes, "inferred",
                         inferred ? Py_True : Py_False);
}

static PyObject *describe_refusal(const fm_torch_refusal *refusal)
{
    PyObject *lines = PyList_New((Py_ssize_t)refusal->lines.count);
    for (size_t i = 0; lines && i < refusal->lines.count; i++) {
        const fm_line *line = &refusal->lines.items[i];
        PyObject *entry = describe_line(&line->frame, line->bytes, line->inferred);
        if (!entry || PyList_SetItem(lines, (Py_ssize_t)i, entry) < 0)
            Py_CLEAR(lines);
    }
    if (!lines)
        return NULL;
    return Py_BuildValue(
        "{sI sL sN sN sN sN}", "count", refusal->count, "monotonic_ns", (long long)refusal->time_ns,
        "allocated_bytes", fm_py_known(refusal->totals.allocated), "reserved_bytes",
        fm_py_known(refusal->totals.reserved), "request",
        describe_line(&refusal->asker, refusal->bytes, refusal->asker_inferred), "lines", lines);
}

static PyObject *last_refusal(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    fm_torch_refusal refusal;
    int rc = fm_torch_refusal_read(&refusal, device);
    PyObject *result = rc < 0 && rc != FM_EABSENT ? fm_py_raise(rc)
                       : refusal.count            ? describe_refusal(&refusal)
                                                  : Py_NewRef(Py_None);
    fm_torch_refusal_free(&refusal);
    return result;
}

int fm_py_add_torch(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"torch_attach", attach, METH_NOARGS, NULL},
        {"torch_totals", totals, METH_VARARGS, NULL},
        {"torch_mark", mark, METH_VARARGS, NULL},
        {"torch_correct", correct, METH_VARARGS, NULL},
        {"torch_refusal", last_refusal, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
