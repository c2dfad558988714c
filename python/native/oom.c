/* What the flight recorder needs of the core. _native.pyi describes the functions. */
#include "telemetry.h"

#include "base/oom_message.h"
#include "record/retention.h"
#include "refusal.h"

static PyObject *parse_message(PyObject *module, PyObject *text)
{
    (void)module;
    const char *bytes = PyBytes_AsString(text);
    fm_oom_message message;
    if (!bytes)
        return NULL;
    if (!fm_oom_message_parse(&message, bytes))
        Py_RETURN_NONE;
    return Py_BuildValue("{ss sN sN sN}", "backend", fm_oom_backend_name(message.backend), "fatal",
                         PyBool_FromLong(message.fatal), "device", fm_py_known(message.device),
                         "tried", fm_py_known(message.tried));
}

static PyObject *describe_line(const fm_line *line)
{
    const fm_frame *frame = &line->frame;
    return Py_BuildValue("{sN sN sN sN sL sN sN}", "file", fm_py_text(frame->file), "line",
                         fm_py_known(frame->line), "function", fm_py_text(frame->function),
                         "source", fm_py_text(frame->source), "bytes", (long long)line->bytes,
                         "inferred", PyBool_FromLong(line->inferred), "estimated",
                         PyBool_FromLong(fm_line_is_estimate(line)));
}

static PyObject *describe_refusal(const fm_refusal *refusal)
{
    PyObject *lines = PyList_New(0);
    FM_EACH (line, &refusal->lines)
        if (lines && fm_py_push(lines, describe_line(line)) < 0)
            Py_CLEAR(lines);
    if (!lines)
        return NULL;
    return Py_BuildValue("{sN sN sN sN}", "allocated_bytes", fm_py_known(refusal->totals.allocated),
                         "reserved_bytes", fm_py_known(refusal->totals.reserved), "request",
                         describe_line(&refusal->request), "lines", lines);
}

static PyObject *last_refusal(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    fm_refusal refusal;
    int rc = fm_refusal_read(&refusal, device);
    PyObject *result = rc < 0 && rc != FM_EABSENT ? fm_py_raise(rc)
                       : refusal.count            ? describe_refusal(&refusal)
                                                  : Py_NewRef(Py_None);
    fm_refusal_free(&refusal);
    return result;
}

static PyObject *excess(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *list;
    long long max_bytes, max_files;
    if (!PyArg_ParseTuple(arguments, "O!LL", &PyList_Type, &list, &max_bytes, &max_files))
        return NULL;
    size_t count = (size_t)PyList_Size(list);
    int64_t *sizes = calloc(count + 1, sizeof *sizes);
    if (!sizes)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++)
        sizes[i] = PyLong_AsLongLong(PyList_GetItem(list, (Py_ssize_t)i));
    size_t gone = fm_retention_excess((fm_retention){max_bytes, max_files}, sizes, count, 1);
    free(sizes);
    return PyErr_Occurred() ? NULL : PyLong_FromSize_t(gone);
}

static PyObject *json_text(PyObject *module, PyObject *value)
{
    (void)module;
    fm_buf text = {0};
    PyObject *result = fm_py_json_dump(&text, value) < 0 ? NULL : fm_py_text(text.data);
    fm_buf_free(&text);
    return result;
}

int fm_py_add_oom(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"json_text", json_text, METH_O, NULL},
        {"oom_message", parse_message, METH_O, NULL},
        {"last_refusal", last_refusal, METH_VARARGS, NULL},
        {"retention_excess", excess, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
